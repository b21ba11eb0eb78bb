"""The kinds of Cluster API and etcdadm, newest version first, and the names that they agree on."""

from certshift.kube.kinds import Kind

_VERSIONS = ("v1beta2", "v1beta1")
CLUSTERS = tuple(Kind(f"cluster.x-k8s.io/{version}", "Cluster", "clusters") for version in _VERSIONS)
CONTROL_PLANES = tuple(
    Kind(f"controlplane.cluster.x-k8s.io/{version}", "KubeadmControlPlane", "kubeadmcontrolplanes")
    for version in _VERSIONS
)
CONTROL_PLANE_MACHINES = tuple(
    Kind(f"cluster.x-k8s.io/{version}", "Machine", "machines", labels="cluster.x-k8s.io/control-plane")
    for version in _VERSIONS
)
ETCDADM_CLUSTER = Kind("etcdcluster.cluster.x-k8s.io/v1beta1", "EtcdadmCluster", "etcdadmclusters")

CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name"
SECRET_TYPE = "cluster.x-k8s.io/secret"
PAUSED = "cluster.x-k8s.io/paused"
TOPOLOGY_OWNED = "topology.cluster.x-k8s.io/owned"
SKIP_PAUSE = "cluster.x-k8s.io/skip-pause-cp-managed-etcd"
"""Without it, AWS's Cluster controller lifts anyone's pause as soon as etcd is ready."""
UPGRADING = "etcdcluster.cluster.x-k8s.io/upgrading"
