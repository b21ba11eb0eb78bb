"""What happens next to a host.

Its phase picks a row, and where the stack wants it picks a column. A cell lists stages, for some by cutover order. The
first stage that has a step to take gives the next step. Stages are asked again every round, so nothing is remembered.
"""

from collections.abc import Mapping
from typing import NamedTuple

from certshift.gateway.cutover import back, by_commit, forward, ingress, plaintext, settled, verify
from certshift.gateway.cutover.stage import Cutover, CutoverOrder, Goal, Stages
from certshift.gateway.observe.move import Phase
from certshift.planning import Step

_READY = (forward.check_source, forward.take_baseline, forward.get_certificate, forward.copy_policies)
_OVERLAP = (
    forward.remove_again,
    forward.check_routes,
    forward.mend_conflict,
    *_READY,
    forward.admit,
    forward.attach_routes,
)
PREPARE: Mapping[CutoverOrder, Stages] = {
    CutoverOrder.DROP_HOSTNAMES: (*_OVERLAP, forward.make_set, forward.switch),
    CutoverOrder.MATCH_HOST: (*_OVERLAP, forward.make_set, forward.switch),
    CutoverOrder.MATCH_HOST_AND_DRAIN: (*_OVERLAP, forward.make_set),
    CutoverOrder.ADMIT_AT_SWITCH: (
        *(forward.check_routes, *_READY),
        *(forward.attach_routes, forward.make_refused_set, forward.switch),
    ),
    CutoverOrder.KEEP_HOSTNAMES: (*_OVERLAP, forward.make_waiting_set, forward.switch),
    CutoverOrder.END_CONFLICT: (
        *(forward.remove_again, forward.check_conflict, forward.get_certificate, forward.copy_policies),
        *(forward.make_conflicting_set, forward.switch),
    ),
    CutoverOrder.NO_CUTOVER: (forward.get_certificate, forward.admit, forward.make_route, forward.make_new_set),
}

_SWITCHED = (
    *(forward.update_policies, forward.admit, verify.keep_attached, verify.place_witness),
    *(verify.await_set, verify.compare, verify.await_proxy),
)
_FINISH = (verify.restore_routes, verify.confirm)
VERIFY: Mapping[CutoverOrder, Stages] = dict.fromkeys(CutoverOrder, (*_SWITCHED, *_FINISH)) | {
    CutoverOrder.MATCH_HOST_AND_DRAIN: (*_SWITCHED, verify.drain, *_FINISH)
}

RECONCILE = (
    *(settled.keep_policies, settled.keep_admitted, settled.keep_routes, forward.resume_shim),
    *(settled.keep_certificate, settled.check_policies, settled.clean_up, settled.report),
)

REMAKE_SET = (
    *(forward.get_certificate, forward.admit, forward.attach_to_lost_set),
    *(forward.copy_policies, forward.make_lost_set),
)

_LEAVE = (back.check_routes, back.update_policies, back.save_baseline, back.revive_certificate, back.attach_routes)
LEAVE_SET: Mapping[CutoverOrder, Stages] = dict.fromkeys(CutoverOrder, (*_LEAVE, back.restore_listener)) | {
    CutoverOrder.MATCH_HOST_AND_DRAIN: (*_LEAVE, back.compare_shared, back.delete_set),
    CutoverOrder.NO_CUTOVER: (back.undo_rewrites,),
}
DROP_SET = (back.mend_routes, back.mend_secret, back.compare, back.await_proxy, back.delete_set)
RESTORE_ROUTES = (back.restore_routes,)

_CONVERT = (ingress.open_routes, ingress.compare, ingress.publish, ingress.finish)
FROM_INGRESS = (
    *(ingress.check, forward.get_certificate, ingress.keep_certificate, forward.admit),
    *(ingress.make_policies, ingress.make_set, *_CONVERT),
)
FROM_INGRESS_WITHOUT_TLS = (ingress.check, ingress.make_policies, *_CONVERT)

DISABLE_TLS = (plaintext.find_listener, plaintext.disable)
ENABLE_TLS = (plaintext.enable,)


class Row(NamedTuple):
    listener_set: Stages | Mapping[CutoverOrder, Stages]
    gateway: Stages | Mapping[CutoverOrder, Stages]
    """Going back and a rollback take the same stages."""
    plaintext: Stages


TABLE: Mapping[Phase, Row] = {
    Phase.NEW: Row(PREPARE, (back.undo_rewrites,), DISABLE_TLS),
    Phase.ON_GATEWAY: Row(PREPARE, RESTORE_ROUTES, (plaintext.find_listener, plaintext.end_move, plaintext.disable)),
    Phase.PREPARED: Row(PREPARE, DROP_SET, (plaintext.find_listener, *DROP_SET)),
    Phase.SWITCHED: Row(VERIFY, LEAVE_SET, DISABLE_TLS),
    Phase.SETTLED: Row(RECONCILE, LEAVE_SET, DISABLE_TLS),
    Phase.SET_LOST: Row(REMAKE_SET, (back.replace_lost_set, *RESTORE_ROUTES), DISABLE_TLS),
    Phase.ON_INGRESS: Row(FROM_INGRESS, (back.undo_rewrites,), FROM_INGRESS_WITHOUT_TLS),
    Phase.PLAINTEXT: Row(ENABLE_TLS, ENABLE_TLS, DISABLE_TLS),
}


def stages(cutover: Cutover, towards: Goal, phase: Phase) -> Stages:
    row = TABLE[phase]
    cell = {Goal.LISTENER_SET: row.listener_set, Goal.GATEWAY: row.gateway, Goal.PLAINTEXT: row.plaintext}[towards]
    found = cell if isinstance(cell, tuple) else cell[cutover.order]
    return by_commit.reordered(cutover, found) if cutover.move.by_commit else found


def next_step(cutover: Cutover, towards: Goal) -> Step | None:
    """None once the Gateway serves the host as it first did. Every other way ends in `Done`."""
    return next(filter(None, (stage.step(cutover) for stage in stages(cutover, towards, cutover.move.phase))), None)
