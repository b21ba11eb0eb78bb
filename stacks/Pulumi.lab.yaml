# Moves the apps that `certshift lab up` makes:
#   certshift lab run -- pulumi up --stack lab --policy-pack policies
config:
  certshift:timeout: 3m
  certshift:onHold: fail
  certshift:issuers:
    lab: {existing: {kind: ClusterIssuer, name: lab-ca}}
  certshift:gateways:
    public: {namespace: gateway, name: shared}
  certshift:apps:
    grafana:
      gateway: public
      namespace: grafana
      hostname: grafana.lab.test
      certificate: {certManager: {issuer: lab}}
    jupyter:
      gateway: public
      namespace: jupyter
      hostname: jupyter.lab.test
      certificate: {certManager: {issuer: lab}}
    keycloak:
      gateway: public
      namespace: keycloak
      hostname: keycloak.lab.test
      certificate: {certManager: {issuer: lab}}
    wiki:
      gateway: public
      namespace: wiki
      hostname: wiki.lab.test
      certificate: {certManager: {issuer: lab}}
