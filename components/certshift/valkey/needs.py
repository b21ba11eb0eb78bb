"""The CRDs and permissions that a `valkey` entry needs."""

from collections.abc import Iterable

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import CRD, DEPLOYMENT, POD, SECRET, STATEFUL_SET
from certshift.pki.certificates import reissue_need
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Need, World
from certshift.valkey.model import ValkeyIntent


def needs(intent: ValkeyIntent, world: World) -> Iterable[Need]:
    namespace = intent.namespace
    yield Need(intent.kind, (*READ, "patch") if intent.spec.spec is None else WRITE, namespace)
    yield Need(CRD, READ)
    yield Need(SECRET, WRITE, namespace)
    yield from (Need(kind, READ, namespace) for kind in (POD, STATEFUL_SET, DEPLOYMENT))
    yield from (Need(SECRET, READ, source.namespace) for source in intent.sources.values() if source.namespace)
    for issuer in intent.issuers.values():
        yield from (Need(CERTIFICATE, WRITE, namespace), *issuer_needs(issuer, namespace, world))
        if issuer.made_by:
            yield reissue_need(namespace)
