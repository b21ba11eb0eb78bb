# An example to adapt. Nothing here accepts disruption or data loss, so a change that needs either is held.
# Its policy settings are in policy.prod.json.
config:
  kubernetes:context: prod
  certshift:timeout: 20m
  certshift:onHold: warn
  certshift:include: [stacks/apps/prod/*.yaml]
  certshift:issuers:
    letsencrypt: {existing: {kind: ClusterIssuer, name: letsencrypt-prod}}
    internal: {privateCA: {generation: 1}}
    orders-ca: {privateCA: {generation: 1}}
  certshift:gateways:
    public: {namespace: envoy-gateway-system, name: nebari-gateway, waveSize: 5}
  certshift:multigres:
    orders: {namespace: prod, issuer: orders-ca}
  certshift:temporal:
    flow: {namespace: prod, internode: true, frontend: true}
  certshift:valkey:
    cache: {namespace: prod, certificates: {server: {certManager: {issuer: internal}}}}
  certshift:etcd:
    edge: {namespace: clusters, rollControlPlane: false}
