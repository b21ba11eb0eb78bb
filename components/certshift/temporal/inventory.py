"""The certificates that temporal-operator makes, for `certshift status`."""

from collections.abc import Iterator

from certshift.kube.objects import dig
from certshift.planning import World
from certshift.planning.inventory import Item, Kept
from certshift.probes.served import ServedAt
from certshift.temporal.kinds import TEMPORAL_CLIENT
from certshift.temporal.model import TemporalIntent
from certshift.temporal.rollout import server_endpoints
from certshift.temporal.view import View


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
