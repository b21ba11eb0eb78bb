description: Change TLS on a live Kubernetes cluster without failing a request.
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
