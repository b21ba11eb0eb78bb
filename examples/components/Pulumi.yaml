name: shop
description: certshift's components in a program of your own.
runtime:
  name: python
  options:
    virtualenv: ../../.venv
