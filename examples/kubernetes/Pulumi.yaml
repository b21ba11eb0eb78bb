name: store
description: certshift beside pulumi-kubernetes.
runtime:
  name: python
  options:
    virtualenv: ../../.venv
