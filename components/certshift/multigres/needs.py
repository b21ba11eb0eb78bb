"""The CRDs and permissions that a `multigres` entry needs."""

from collections.abc import Iterable

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER
from certshift.kube.kinds import CRD, DEPLOYMENT, POD, SECRET
from certshift.multigres.kinds import MULTIGRES_CLUSTER, SHARD
from certshift.multigres.model import MultigresIntent
from certshift.pki.certificates import reissue_need
from certshift.planning import READ, WRITE, Need, World


def needs(intent: MultigresIntent, world: World) -> Iterable[Need]:
    namespace = intent.spec.namespace
    alias = world.cluster.can_list(CRD, None, MULTIGRES_CLUSTER.resource) and intent.needs_alias(world)
    yield from (Need(CRD, READ), Need(CLUSTER_ISSUER, WRITE if alias else READ), reissue_need(namespace))
    yield Need(MULTIGRES_CLUSTER, (*READ, "patch") if intent.spec.spec is None else WRITE, namespace)
    yield from (Need(kind, READ, namespace) for kind in (SHARD, CERTIFICATE, SECRET))
    yield from (Need(POD, (*READ, "patch", "delete"), namespace), Need(DEPLOYMENT, (*READ, "patch"), namespace))
    if alias:
        yield Need(CERTIFICATE, READ)
