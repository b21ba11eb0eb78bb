"""The writes to an app's own ListenerSet and route."""

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.spec import manifests
from certshift.gateway.spec.api import ListenerSpec, ParentRef, with_secrets
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.records import SetRecord
from certshift.kube.objects import describe, dig
from certshift.kube.writes import Delete, Patch, ensure
from certshift.planning import Act, Reason


def write_set(move: Move, record: SetRecord) -> Act | None:
    app = move.app
    wanted = manifests.listener_set(
        move.intent,
        _beside_added(move, move.target.spec),
        app.metadata | {"annotations": record.annotations(move.app.set)},
    )
    writes = ensure(LISTENER_SET, app.set, wanted)
    return Act("SetWritten", f"{'updated' if app.set else 'made'} {app.set_parent}", writes) if writes else None


def _beside_added(move: Move, own: ListenerSpec) -> list[ListenerSpec]:
    found = [each.spec for each in move.topology.listeners[move.app.set_parent]] if move.app.set else []
    live = move.live_target
    return [own if each is live.spec else each for each in found] if live else [own, *found]


def upkeep(move: Move, controller: Controller) -> Act | None:
    writes = controller.upkeep(move)
    names = ", ".join(describe(write.obj) for write in writes)
    did = "made" if move.app.set and not any(isinstance(write, Delete) for write in writes) else "deleted"
    message = f"{did} {names}, by which {controller.name} sees renewals"
    return Act("RenewalsWatched", message, writes) if writes else None


def write_record(move: Move, record: SetRecord, reason: str, message: str) -> Act | None:
    assert move.app.set is not None
    change = Patch(LISTENER_SET, move.app.set, {"metadata": {"annotations": record.annotations(move.app.set)}})
    return Act(reason, message, [change]) if record != move.record else None


def delete_set(move: Move) -> Act:
    assert move.app.set is not None
    return Act(Reason.SET_DELETED, f"deleted {move.app.set_parent}", [Delete(LISTENER_SET, move.app.set)])


def undo_secret_change(move: Move) -> Act | None:
    live, previous = move.live_target, move.record.previous_secret
    if move.app.set is None or live is None or previous is None:
        return None
    record = move.record.model_copy(update={"baseline": None, "previous_secret": None})
    listeners = _beside_added(move, with_secrets(live.spec, [previous]))
    change = Patch(
        LISTENER_SET,
        move.app.set,
        {"metadata": {"annotations": record.annotations(move.app.set)}, "spec": {"listeners": listeners}},
    )
    return Act("SecretRestored", f"went back to Secret {previous['name']}", [change])


def write_route(move: Move, parent: ParentRef) -> Act | None:
    """For a new app with a `service`."""
    service = move.intent.spec.service
    if move.source or not service:
        return None
    live = move.cluster.get(HTTP_ROUTE, move.namespace, move.intent.name)
    added = [
        ref
        for ref in dig(live, "spec", "parentRefs") or []
        if "sectionName" in ref and any(each.named_by(ref, move.namespace) for each in move.app.added_listeners)
    ]
    writes = ensure(HTTP_ROUTE, live, manifests.route(move.intent, [parent, *added], move.app.metadata))
    return Act("RouteMade", f"routed {move.hostname} to Service {service.name}", writes) if writes else None
