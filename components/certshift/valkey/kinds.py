"""The Valkey operator's kinds, and the objects that it makes."""

from certshift.kube.kinds import DEPLOYMENT, POD, SECRET, Kind

GROUP = "valkey.io"
VALKEY_CLUSTER = Kind(f"{GROUP}/v1alpha1", "ValkeyCluster", "valkeyclusters")
VALKEY_NODE = Kind(f"{GROUP}/v1alpha1", "ValkeyNode", "valkeynodes")
KINDS = {kind.name: kind for kind in (VALKEY_CLUSTER, VALKEY_NODE)}

NODE_POD = POD.labelled("app.kubernetes.io/managed-by=valkey-operator")
OPERATOR = DEPLOYMENT.labelled("app.kubernetes.io/name=valkey-operator")

CLUSTER_LABEL = "valkey.io/cluster"
INSTANCE_LABEL = "app.kubernetes.io/instance"
TLS_VOLUME = "tls-certs"
PORT = 6379

MADE_FOR_LABEL = "certshift.io/valkey"
"""On the Certificates and Secrets that certshift makes. The value says for which cluster or node."""
MADE_SECRET = SECRET.labelled(MADE_FOR_LABEL)
