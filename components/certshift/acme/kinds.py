"""cert-manager's kinds for ACME."""

from certshift.kube.kinds import Kind

ORDER = Kind("acme.cert-manager.io/v1", "Order", "orders")
CHALLENGE = Kind("acme.cert-manager.io/v1", "Challenge", "challenges")
