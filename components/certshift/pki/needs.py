"""The CRDs and permissions that an `issuers` entry needs."""

from collections.abc import Iterable

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.pki.issuers import issuer_needs
from certshift.pki.leaves import reissue_need
from certshift.pki.model import IssuerIntent
from certshift.planning import READ, WRITE, Need, World


def needs(intent: IssuerIntent, world: World) -> Iterable[Need]:
    if intent.spec.existing:
        return issuer_needs(intent.ref, None, world)
    namespace = world.settings.cluster_resource_namespace
    return (
        Need(CLUSTER_ISSUER, WRITE),
        Need(CERTIFICATE, READ),
        Need(CERTIFICATE, WRITE, namespace),
        reissue_need(namespace),
        Need(ISSUER, WRITE, namespace),
        Need(CONFIG_MAP, WRITE, namespace),
        Need(SECRET, (*READ, "delete"), namespace),
    )
