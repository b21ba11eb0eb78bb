"""The writes to an app's own ListenerSet and route."""

from certshift.gateway.observe.move import Move
from certshift.gateway.spec import manifests
from certshift.gateway.spec.api import ParentRef, with_secrets
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.records import SetRecord
from certshift.kube.writes import Delete, Patch, ensure
from certshift.planning import Act, Reason


def write_set(move: Move, record: SetRecord) -> Act | None:
    app = move.app
    wanted = manifests.listener_set(
        move.intent, [move.target.spec], app.metadata | {"annotations": record.annotations(move.app.set)}
    )
    writes = ensure(LISTENER_SET, app.set, wanted)
    return Act("SetWritten", f"{'updated' if app.set else 'made'} {app.set_parent}", writes) if writes else None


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
    listeners = [with_secrets(live.spec, [previous])]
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
    writes = ensure(HTTP_ROUTE, live, manifests.route(move.intent, [parent], move.app.metadata))
    return Act("RouteMade", f"routed {move.hostname} to Service {service.name}", writes) if writes else None
