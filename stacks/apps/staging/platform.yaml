x-public: &public
  gateway: public
  certificate: {certManager: {issuer: letsencrypt}}

apps:
  grafana: {<<: *public, namespace: monitoring, hostname: grafana.staging.example.com}
  keycloak: {<<: *public, namespace: keycloak, hostname: auth.staging.example.com}
