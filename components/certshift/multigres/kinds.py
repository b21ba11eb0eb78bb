"""multigres-operator's kinds, and the names that it gives things."""

from certshift.kube.kinds import Kind

_CLUSTER = "multigres.com/cluster"
CLUSTER_LABELS = (_CLUSTER, "app.kubernetes.io/instance")
"""Either names an object's cluster. The gateways have only the second."""
SELECTORS = (_CLUSTER, "app.kubernetes.io/part-of=multigres")
"""Each of the operator's objects matches at least one."""
POOL_LABEL = "multigres.com/pool"
MULTIGRES_CLUSTER = Kind("multigres.com/v1alpha1", "MultigresCluster", "multigresclusters")
SHARD = Kind("multigres.com/v1alpha1", "Shard", "shards")

DEFAULT_ISSUER = "supabase-issuer"
PUBLIC_SECRET = "generated-certs"
POOLER = "multipooler"
OPERATOR = "multigres-operator"
SERVERS = (POOLER, "multigateway", "multiorch", "multiadmin")
POOLER_PORT = 15270
CLIENT_UNAVAILABLE = "PoolerClientUnavailable"


def identity(component: str, cluster: str, namespace: str) -> str:
    """The name of a component's Certificate and Secret, and its SAN. Only the common name is ever cut short."""
    return f"{component}.{cluster}.{namespace}.multigres.internal"
