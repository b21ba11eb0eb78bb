"""The checks and steps for a host that comes from ingress-nginx. `certshift.ingress` has the conversion itself."""
