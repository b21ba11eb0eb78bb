"""The Valkey operator's kinds, and the objects that it makes."""

from certshift.kube.kinds import DEPLOYMENT, POD, STATEFUL_SET, Kind

GROUP = "valkey.io"
VALKEY_CLUSTER = Kind(f"{GROUP}/v1alpha1", "ValkeyCluster", "valkeyclusters")
VALKEY_NODE = Kind(f"{GROUP}/v1alpha1", "ValkeyNode", "valkeynodes")
KINDS = {kind.name: kind for kind in (VALKEY_CLUSTER, VALKEY_NODE)}

_OF_A_NODE = "app.kubernetes.io/managed-by=valkey-operator"
NODE_POD = POD.labelled(_OF_A_NODE)
NODE_WORKLOADS = (STATEFUL_SET.labelled(_OF_A_NODE), DEPLOYMENT.labelled(_OF_A_NODE))
OPERATOR = DEPLOYMENT.labelled("app.kubernetes.io/name=valkey-operator")

CLUSTER_LABEL = "valkey.io/cluster"
INSTANCE_LABEL = "app.kubernetes.io/instance"
TLS_VOLUME = "tls-certs"
PORT = 6379
