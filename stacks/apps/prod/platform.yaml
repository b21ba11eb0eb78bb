x-public: &public
  gateway: public
  certificate: {certManager: {issuer: letsencrypt}}

apps:
  grafana: {<<: *public, namespace: monitoring, hostname: grafana.example.com}
  keycloak: {<<: *public, namespace: keycloak, hostname: auth.example.com}
