"""The CRDs and permissions that a `temporal` entry needs."""

from collections.abc import Iterable

from certshift.certs.kinds import CERTIFICATE, ISSUER
from certshift.kube.kinds import CRD, SECRET
from certshift.pki.certificates import reissue_need
from certshift.planning import READ, WRITE, Need, World
from certshift.temporal.kinds import TEMPORAL_CLIENT, TEMPORAL_CLUSTER, TEMPORAL_DEPLOYMENT, TEMPORAL_POD
from certshift.temporal.model import TemporalIntent


def needs(intent: TemporalIntent, world: World) -> Iterable[Need]:
    namespace = intent.spec.namespace
    yield Need(CRD, READ)
    yield Need(TEMPORAL_CLUSTER, (*READ, "patch") if intent.spec.spec is None else WRITE, namespace)
    yield from (Need(kind, WRITE, namespace) for kind in (CERTIFICATE, ISSUER, SECRET))
    yield reissue_need(namespace)
    yield from (Need(kind, READ, namespace) for kind in (TEMPORAL_DEPLOYMENT, TEMPORAL_POD, TEMPORAL_CLIENT))
    for home in intent.clients.values():
        yield from (Need(TEMPORAL_CLIENT, WRITE, home), Need(SECRET, READ, home))
