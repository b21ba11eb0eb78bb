"""The `clusters` section, as the loop sees it: what it needs and lists."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE
from certshift.cluster.identity import Cluster
from certshift.cluster.leases import LEASE
from certshift.cluster.model import ClusterIntent
from certshift.cluster.planner import converge, remove
from certshift.cluster.rotation import rotation_step
from certshift.cluster.servers import server_endpoints, server_pods
from certshift.kube.kinds import CONFIG_MAP, CRD, POD, SECRET, SERVICE
from certshift.pki.certificates import reissue_need
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Intent, Need, Subject, World
from certshift.planning.inventory import Item, Kept
from certshift.planning.marks import Marked, labelled
from certshift.probes.served import ServedAt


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


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(ClusterIntent):
        entry, namespace, name = intent.entry, intent.spec.namespace, intent.server_name
        cluster = Cluster(intent, world)
        found = server_endpoints(cluster, server_pods(cluster))
        servers = [ServedAt(endpoint, name) for endpoint, _ in found] if isinstance(found, list) else []
        unseen = "probe.statusOnly is set" if intent.spec.probe.status_only else "no ready server was found"
        server = Kept(entry, "server", namespace, intent.server_secret, in_use=False)
        yield replace(server, hostnames=[name], servers=servers, unseen=unseen)
        yield Kept(entry, "client", namespace, intent.client_secret, in_use=False)


def marked(intents: Sequence[Intent], world: World) -> Iterator[Marked]:
    for intent in (each for each in intents if isinstance(each, ClusterIntent)):
        cluster = Cluster(intent, world)
        if cluster.target and cluster.live:
            yield Marked(intent.entry, cluster.target.kind, cluster.live)
        yield from labelled(intent.entry, needs(intent, world), cluster.labels, world)
        yield from cluster.notes.marked(intent.entry)


SUBJECT = Subject(
    (ClusterIntent,), needs, inventory, converge, remove=remove, rotation_step=rotation_step, marked=marked
)
