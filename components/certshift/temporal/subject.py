"""The `temporal` section, as the loop and `certshift status` see it."""

from collections.abc import Iterable, Iterator, Sequence

from certshift.certs.kinds import CERTIFICATE, ISSUER
from certshift.kube.kinds import SECRET
from certshift.kube.objects import dig
from certshift.pki.certificates import reissue_need
from certshift.planning import READ, WRITE, Intent, Need, Subject, World
from certshift.planning.inventory import Item, Kept
from certshift.planning.marks import Marked
from certshift.planning.records import is_ours, made_for
from certshift.probes.served import ServedAt
from certshift.temporal.hierarchy import TEMPORAL_CLIENT, TEMPORAL_CLUSTER, TEMPORAL_DEPLOYMENT, TEMPORAL_POD
from certshift.temporal.model import TemporalIntent
from certshift.temporal.planner import converge, remove
from certshift.temporal.rollout import server_endpoints
from certshift.temporal.seeding import STAGING_LABEL
from certshift.temporal.view import View


def needs(intent: TemporalIntent, world: World) -> Iterable[Need]:
    namespace = intent.spec.namespace
    yield from (*intent.target.needs, *View(intent, world).disruption.needs)
    yield from (Need(kind, WRITE, namespace) for kind in (CERTIFICATE, ISSUER, SECRET))
    yield reissue_need(namespace)
    yield from (Need(kind, READ, namespace) for kind in (TEMPORAL_DEPLOYMENT, TEMPORAL_POD, TEMPORAL_CLIENT))
    for home in intent.clients.values():
        yield from (Need(TEMPORAL_CLIENT, WRITE, home), Need(SECRET, READ, home))


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(TemporalIntent):
        view = View(intent, world)
        hierarchy = view.present
        probed = hierarchy.features[-1:] if intent.spec.probe.address else hierarchy.features
        servers = {
            hierarchy.server(feature).secret: [
                ServedAt(endpoint, hierarchy.server_name(feature)) for endpoint in server_endpoints(feature, view)
            ]
            for feature in probed
        }
        for member in hierarchy.members:
            role = member.certificate.removeprefix(f"{intent.name}-").removesuffix("-certificate")
            unseen = "no ready server was found" if member.secret in servers else "no connection is made to its user"
            found = servers.get(member.secret, ())
            yield Kept(intent.entry, role, view.namespace, member.secret, servers=found, unseen=unseen)
        for name, home in intent.clients.items():
            if secret := dig(world.cluster.get(TEMPORAL_CLIENT, home, name), "status", "secretRef", "name"):
                yield Kept(intent.entry, f"client {name}", home, secret)


def marked(intents: Sequence[Intent], world: World) -> Iterator[Marked]:
    for intent in (each for each in intents if isinstance(each, TemporalIntent)):
        view = View(intent, world)
        secrets = filter(None, (view.secret(member.secret) for member in view.present.members))
        yield from (Marked(intent.entry, SECRET, each) for each in secrets if is_ours(each, world.stack))
        for kind in (CERTIFICATE, ISSUER, SECRET.labelled(STAGING_LABEL)):
            staged = made_for(STAGING_LABEL, intent.name, kind, view.namespace, world)
            yield from (Marked(intent.entry, kind, each, is_scratch=True) for each in staged)


SUBJECT = Subject(
    (TemporalIntent,), needs, inventory, converge, remove=remove, marked=marked, keeps_marks=(TEMPORAL_CLUSTER,)
)
