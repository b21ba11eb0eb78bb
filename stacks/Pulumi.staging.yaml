# An example to adapt. A hold fails the run here, so that it is seen before the change reaches prod.
config:
  kubernetes:context: staging
  certshift:onHold: fail
  certshift:include: [stacks/apps/staging/*.yaml]
  certshift:issuers:
    letsencrypt: {existing: {kind: ClusterIssuer, name: letsencrypt-prod}}
    internal: {privateCA: {generation: 1}}
    orders-ca: {privateCA: {generation: 1}}
  certshift:gateways:
    public: {namespace: envoy-gateway-system, name: nebari-gateway}
  certshift:multigres:
    orders: {namespace: staging, issuer: orders-ca, allowDisruption: always}
  certshift:temporal:
    flow: {namespace: staging, internode: true, frontend: true, allowDisruption: always}
  certshift:valkey:
    cache: {namespace: staging, certificates: {server: {certManager: {issuer: internal}}}, allowDataLoss: always}
