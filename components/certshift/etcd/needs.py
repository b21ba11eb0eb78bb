"""The CRDs and permissions that an `etcd` entry needs."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.etcd.find import is_eks_anywhere, served
from certshift.etcd.kinds import CLUSTERS, CONTROL_PLANES, ETCDADM_CLUSTER
from certshift.etcd.model import EtcdIntent
from certshift.kube.kinds import EVENT, SECRET
from certshift.pki.certificates import reissue_need
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Need, World


def needs(intent: EtcdIntent, world: World) -> Iterator[Need]:
    namespace = intent.spec.namespace
    clusters, control_planes = served(CLUSTERS, world), served(CONTROL_PLANES, world)
    yield from (Need(kind, READ, namespace) for kind in (clusters, control_planes, SECRET))
    if intent.spec.etcdadm or world.cluster.serves(ETCDADM_CLUSTER):
        yield Need(ETCDADM_CLUSTER, READ, namespace)
    readable = world.cluster.can_list(clusters, namespace)
    if is_eks_anywhere(namespace, world.cluster.get(clusters, namespace, intent.cluster) if readable else None):
        return
    yield Need(control_planes, ("patch",), namespace)
    yield Need(EVENT, ("create",), namespace)
    if intent.spec.etcdadm:
        yield Need(ETCDADM_CLUSTER, ("patch",), namespace)
    if intent.issuer:
        yield Need(CERTIFICATE, WRITE, namespace)
        yield reissue_need(namespace)
        yield from issuer_needs(intent.issuer, namespace, world)
    else:
        yield Need(SECRET, ("create", "patch"), namespace)
