"""TemporalClusterClients: a certificate for each caller."""

from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, describe, dig, is_deleting, name_of, namespace_of
from certshift.kube.writes import Create
from certshift.planning import Act, Hold, Wait
from certshift.planning.records import deletion, is_ours, owned_labels
from certshift.temporal.hierarchy import BUILT_IN_CLIENTS, CORE_CERTIFICATES, TEMPORAL_CLIENT
from certshift.temporal.view import View


def live_clients(view: View) -> list[Obj]:
    """All that refer to the cluster, in every namespace that may be read."""
    cluster = view.world.cluster
    homes = [None] if cluster.can_list(TEMPORAL_CLIENT) else sorted({view.namespace, *view.intent.clients.values()})
    return [client for home in homes for client in cluster.list(TEMPORAL_CLIENT, home) if _refers_here(client, view)]


def client_clash(view: View) -> Hold | None:
    for name, home in view.intent.clients.items():
        found = view.world.cluster.get(TEMPORAL_CLIENT, home, name)
        if found and not _refers_here(found, view):
            return Hold("ClientNameTaken", f"{describe(found)} belongs to another cluster", "rename the client")
    for client in live_clients(view) if view.wanted.has("frontend") else ():
        name = name_of(client)
        if name in CORE_CERTIFICATES:
            cause = f"{describe(client)} makes the operator overwrite the Certificate {view.intent.name}-{name}"
            return Hold("ClientNameTaken", cause, "rename that client")
        moved = view.intent.clients.get(name, namespace_of(client)) != namespace_of(client)
        if moved and not is_ours(client, view.world.stack):
            cause = f"{describe(client)} exists, and clients of one name share one certificate and key"
            return Hold("ClientNameTaken", cause, "rename the client")
    return None


def make_clients(view: View) -> Act | None:
    world, intent = view.world, view.intent
    made = [
        intent.client_manifest(name, {"labels": owned_labels(world.stack)})
        for name, home in intent.clients.items()
        if world.cluster.get(TEMPORAL_CLIENT, home, name) is None
    ]
    writes = [Create(TEMPORAL_CLIENT, client) for client in made]
    return Act("MakingClients", f"Making {', '.join(map(describe, made))}", writes) if made else None


def own_clients(view: View) -> list[Obj]:
    return [client for client in live_clients(view) if is_ours(client, view.world.stack) and not is_deleting(client)]


def delete_clients(clients: list[Obj], view: View) -> Act | Hold | None:
    if not clients:
        return None
    names = ", ".join(map(describe, clients))
    hold = view.world.deletion_hold(view.intent.entry, f"{names}, which a caller may use")
    return hold or deletion("DeletingClients", TEMPORAL_CLIENT, clients)


def unlisted_clients(view: View) -> list[Obj]:
    return [each for each in own_clients(view) if view.intent.clients.get(name_of(each)) != namespace_of(each)]


def client_pending(view: View) -> Wait | None:
    """A client has no conditions. It is done when it names its Secret, and that holds what was last issued."""
    for name, home in view.intent.clients.items():
        named = dig(view.world.cluster.get(TEMPORAL_CLIENT, home, name), "status", "secretRef", "name")
        original = view.secret(view.wanted.client(name).secret)
        copy = view.world.cluster.get(SECRET, home, named) if named else None
        if copy is None or dig(copy, "data", "tls.crt") != dig(original, "data", "tls.crt"):
            return Wait("ClientPending", f"the operator has not given TemporalClusterClient {home}/{name} its Secret")
    return None


def client_warnings(view: View) -> list[str]:
    warnings = [
        f"{describe(client)} is no longer listed and is kept; list {view.intent.entry} in allowDelete to delete it."
        for client in unlisted_clients(view)
    ]
    return warnings + [
        f"{describe(client)} shares its certificate and key with the operator's own {name_of(client)} client."
        for client in live_clients(view)
        if name_of(client) in BUILT_IN_CLIENTS
    ]


def _refers_here(client: Obj, view: View) -> bool:
    reference = dig(client, "spec", "clusterRef") or {}
    namespace = reference.get("namespace") or namespace_of(client)
    return namespace == view.namespace and reference.get("name") == view.intent.name
