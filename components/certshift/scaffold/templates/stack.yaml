# yaml-language-server: $schema=.schema.json
# `certshift adopt --gateway NAMESPACE/NAME` prints these sections for a live Gateway.
config:
  certshift:timeout: 10m
  # kubernetes:context: dev
  # certshift:issuers:
  #   letsencrypt: {existing: {kind: ClusterIssuer, name: letsencrypt-prod}}
  # certshift:gateways:
  #   public: {namespace: envoy-gateway-system, name: shared}
  # certshift:apps:
  #   grafana:
  #     gateway: public
  #     namespace: monitoring
  #     hostname: grafana.example.com
  #     certificate: {certManager: {issuer: letsencrypt}}
