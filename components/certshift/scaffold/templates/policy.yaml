description: TLS rules for Certificates, Gateways, Multigres, Temporal, Valkey and etcd.
version: 0.1.0
runtime:
  name: python
  options:
    virtualenv: ../.venv
