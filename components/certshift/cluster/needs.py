"""The CRDs and permissions that a `clusters` entry needs."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.cluster.intent import ClusterIntent
from certshift.cluster.leases import LEASE
from certshift.kube.kinds import CONFIG_MAP, CRD, POD, SECRET, SERVICE
from certshift.pki.issuers import issuer_needs
from certshift.pki.leaves import reissue_need
from certshift.planning import READ, WRITE, Need, World


def needs(intent: ClusterIntent, world: World) -> Iterator[Need]:
    namespace = intent.spec.namespace
    yield from issuer_needs(intent.issuer, namespace, world)
    yield from (Need(CERTIFICATE, WRITE, namespace), Need(CONFIG_MAP, WRITE, namespace))
    yield Need(SECRET, (*READ, "patch", "delete"), namespace)
    if intent.issuer.made_by:
        yield from (reissue_need(namespace), Need(LEASE, READ, namespace))
    if intent.spec.service:
        yield from (Need(SERVICE, READ, namespace), Need(POD, READ, namespace))
    if (kind := intent.resource_kind(world)) and (resource := intent.spec.resource):
        changes = resource.tls or resource.pod_annotations
        yield Need(kind, WRITE if resource.spec is not None else (*READ, "patch") if changes else READ, namespace)
        yield Need(CRD, READ if changes or resource.spec is not None else ())
