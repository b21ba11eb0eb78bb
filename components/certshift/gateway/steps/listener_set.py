"""The writes to an app's own ListenerSet and route."""

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.spec import manifests
from certshift.gateway.spec.api import ListenerSpec, ParentRef, with_secrets
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.records import SetRecord
from certshift.kube.objects import describe, dig
from certshift.kube.writes import Delete, Patch, annotate, ensure
from certshift.planning import Act, Reason


def write_set(move: Move, record: SetRecord) -> Act | None:
    app = move.app
    metadata = app.metadata | {"labels": app.shared_labels, "annotations": app.note(record)}
    wanted = manifests.listener_set(move.intent, _beside_added(move, move.target.spec), metadata)
    writes = ensure(LISTENER_SET, app.holder, wanted)
    return Act("SetWritten", f"{'updated' if app.holder else 'made'} {app.set_parent}", writes) if writes else None


def _beside_added(move: Move, own: ListenerSpec) -> list[ListenerSpec]:
    found = [each.spec for each in move.topology.listeners[move.app.set_parent]] if move.app.holder else []
    live = move.live_target
    return [own if each is live.spec else each for each in found] if live else [*found, own]


def upkeep(move: Move, controller: Controller) -> Act | None:
    writes = controller.upkeep(move)
    names = ", ".join(describe(write.obj) for write in writes)
    did = "made" if move.app.set and not any(isinstance(write, Delete) for write in writes) else "deleted"
    message = f"{did} {names}, by which {controller.name} sees renewals"
    return Act("RenewalsWatched", message, writes) if writes else None


def write_record(move: Move, record: SetRecord, reason: str, message: str) -> Act | None:
    assert move.app.set is not None
    change = annotate(LISTENER_SET, move.app.set, move.app.note(record))
    return Act(reason, message, [change]) if record != move.record else None


def delete_set(move: Move) -> Act:
    """While it has other hosts of the app, only this one's listener goes."""
    app, own = move.app, move.live_target
    assert app.set is not None
    if not app.siblings:
        return Act(Reason.SET_DELETED, f"deleted {app.set_parent}", [Delete(LISTENER_SET, app.set)])
    rest = [each.spec for each in move.topology.listeners[app.set_parent] if each is not own]
    change = {"metadata": {"annotations": {app.record_key: None}}, "spec": {"listeners": rest}}
    return Act(Reason.SET_DELETED, f"took {move.hostname} off {app.set_parent}", [Patch(LISTENER_SET, app.set, change)])


def undo_secret_change(move: Move) -> Act | None:
    live, previous = move.live_target, move.record.previous_secrets
    if move.app.set is None or live is None or not previous:
        return None
    record = move.record.model_copy(update={"baseline": None, "previous_secret": None, "previous_others": None})
    listeners = _beside_added(move, with_secrets(live.spec, previous))
    change = Patch(
        LISTENER_SET,
        move.app.set,
        {"metadata": {"annotations": move.app.note(record)}, "spec": {"listeners": listeners}},
    )
    return Act("SecretRestored", f"went back to Secret {previous[0]['name']}", [change])


def write_route(move: Move, parent: ParentRef, *, keep_http: bool = False) -> Act | None:
    """For a new app with a `service`. One that began without TLS needs its HTTP listener until its set serves."""
    service = move.intent.spec.service
    if move.source or not service:
        return None
    live = move.cluster.get(HTTP_ROUTE, move.namespace, move.intent.host_name)
    http = [each for each in move.view.listeners if keep_http and each.protocol == "HTTP"]
    added = [
        ref
        for ref in dig(live, "spec", "parentRefs") or []
        if "sectionName" in ref and any(each.named_by(ref, move.namespace) for each in move.app.added_listeners + http)
    ]
    writes = ensure(HTTP_ROUTE, live, manifests.route(move.intent, [parent, *added], move.app.metadata))
    return Act("RouteMade", f"routed {move.hostname} to Service {service.name}", writes) if writes else None
