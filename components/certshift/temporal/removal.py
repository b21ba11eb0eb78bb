"""When an entry leaves the stack. mTLS stays on: only `internode: false` turns it off."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import SECRET
from certshift.kube.objects import is_deleting
from certshift.kube.writes import Delete
from certshift.planning import Act, Decision, Pending, World
from certshift.planning.deletion import delete_first
from certshift.planning.records import is_ours
from certshift.temporal import clients, seeding
from certshift.temporal.hierarchy import BUILT_IN_CLIENTS
from certshift.temporal.kinds import TEMPORAL_CLUSTER
from certshift.temporal.model import TemporalIntent
from certshift.temporal.view import View


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(TemporalIntent):
        view = View(intent, world)
        yield Decision(intent.entry, _next_deletion(view) or view.removed)


def _next_deletion(view: View) -> Pending | None:
    world, live = view.world, view.live
    made = live is not None and is_ours(live, world.stack) and not is_deleting(live)
    hold = world.deletion_hold(view.intent.entry, f"{view} and its CA")
    if made and hold:
        return hold
    if step := clients.delete_clients(clients.own_clients(view), view) or seeding.remove_staging(view):
        return step
    if live and made:
        return Act("DeletingCluster", f"Deleting {view}", [Delete(TEMPORAL_CLUSTER, live)])
    return None if hold else _delete_unused_secrets(view)


def _delete_unused_secrets(view: View) -> Pending | None:
    hierarchy, features = view.present, ("internode", "frontend")
    everyone = [
        hierarchy.root,
        *map(hierarchy.intermediate, features),
        *map(hierarchy.server, features),
        *map(hierarchy.client, BUILT_IN_CLIENTS),
    ]
    unused = [
        member
        for member in everyone
        if (secret := view.secret(member.secret))
        and member not in hierarchy.members
        and is_ours(secret, view.world.stack)
    ]
    found = {
        CERTIFICATE: [view.certificate(member.certificate) for member in unused],
        SECRET: [view.secret(member.secret) for member in unused],
    }
    return delete_first("DeletingSecrets", found, lambda kind: list(filter(None, found[kind])), ", which nothing uses")
