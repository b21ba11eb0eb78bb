"""What must outlive an app's namespace: the listener that its host had, and what guarded it."""

from certshift.gateway.controllers.base import Controller
from certshift.gateway.guards.copy import COPY_OF
from certshift.gateway.guards.guard import guards_of
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.kinds import OWN_CONFIG_MAP
from certshift.gateway.spec.records import HostRecord
from certshift.kube.objects import annotations_of, describe
from certshift.kube.writes import Delete, Write, ensure, manifest
from certshift.planning import Act


def keep_record(move: Move, controller: Controller) -> Act | None:
    home = move.view.parent.namespace
    if move.set_lost or move.app.is_being_deleted or not move.cluster.can_list(OWN_CONFIG_MAP, home):
        return None
    record, live = _record(move, controller), move.kept_in
    # A host that has moved without one, or is new, gets one once it has something to lose with its set.
    at_stake = (
        record.copied or record.own or (move.origin and any(each.namespace != move.namespace for each in move.routes))
    )
    if not (live or at_stake or (move.origin and not move.settled)) or (
        live and record == move.kept and move.app.owns(live)
    ):
        return None
    metadata = {"labels": move.app.labels, "annotations": record.annotations(live)}
    wanted = manifest(OWN_CONFIG_MAP, home, move.kept_name, metadata, data={"hostname": move.hostname})
    message = f"saved what {move.hostname} needs in {describe(wanted)}"
    return Act("OriginSaved", message, ensure(OWN_CONFIG_MAP, live, wanted), announced=False)


def forget(move: Move) -> list[Write]:
    return [Delete(OWN_CONFIG_MAP, move.kept_in)] if move.kept_in and move.app.owns(move.kept_in) else []


def _record(move: Move, controller: Controller) -> HostRecord:
    guards, read = guards_of(move, controller), {kind.resource for kind in move.view.survey.policy_kinds.read}
    copied = {kind: name for kind, name in move.kept.copied.items() if kind not in read}
    own = {kind: name for kind, name in move.kept.own.items() if kind not in read or not move.settled}
    for guard in guards:
        if move.settled and guard.own and guard.on_set is guard.own:
            own[guard.kind.resource] = describe(guard.own)
        elif guard.original:
            copied[guard.kind.resource] = describe(guard.original)
        elif guard.copy:
            copied[guard.kind.resource] = annotations_of(guard.copy).get(COPY_OF, describe(guard.copy))
    reused = move.name_reused and bool(guards)
    return HostRecord(origin=move.origin, copied=copied, own=own, name_reused=reused or None)
