"""The stages from the switch until a move is proven and on record. `table` has their order."""

from dataclasses import replace

from certshift.gateway.checks import evidence, gates
from certshift.gateway.cutover.stage import Cutover, stage
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.records import SetRecord
from certshift.gateway.steps import policies, routes, witness
from certshift.gateway.steps.drain import drain_seconds, drain_source
from certshift.gateway.steps.listener_set import write_record
from certshift.planning import Act, Reason, Step


@stage("keep the routes attached")
def keep_attached(cutover: Cutover) -> Step | None:
    """The set has the host, so a route that another writer puts back gets no requests until it is mended."""
    move = cutover.move
    undone = [route for route in move.routes if parents.is_undone(move, route)] if move.source_listener else []
    if undone and move.shared and not cutover.needed.unsafe:
        return routes.attach_to_both(move, cutover.needed, cutover.claimed)
    return routes.restore(move, parents.on_set, "the ListenerSet", undone)


@stage("make a route that only the ListenerSet has")
def place_witness(cutover: Cutover) -> Step | None:
    return witness.place(cutover.move, cutover.move.live_target, cutover.lead)


@stage("wait for the proxy to switch")
def await_proxy(cutover: Cutover) -> Step | None:
    """Until then the answers may have been the old listener's, so they are compared again before a long drain."""
    move, listener = cutover.move, cutover.move.live_target
    seen = witness.told_apart(move, listener, cutover.lead) if listener else False
    if not isinstance(seen, bool):
        return seen
    draining = listener and move.shared and not parents.are_settled(move)
    return evidence.got_worse(move, move.record.baseline or (), listener, "switched") if listener and draining else None


@stage("wait for the ListenerSet to serve")
def await_set(cutover: Cutover) -> Step | None:
    return gates.gateway_unseen(cutover.move.view) or gates.set_not_serving(cutover.move)


@stage("compare the answers")
def compare(cutover: Cutover) -> Step | None:
    move, listener = cutover.move, cutover.move.live_target
    if listener is None or parents.are_settled(move):
        return None
    step = gates.routes_not_accepted(move, listener)
    return step or evidence.got_worse(move, move.record.baseline or (), listener, "after")


def is_drain_ahead(move: Move) -> bool:
    """Of the shared listener. One whose host has lost its set was drained when the host first moved."""
    return move.shared and not move.set_lost and (move.has_rewrites or not move.on_set)


def _drain_words(cutover: Cutover) -> str:
    if not is_drain_ahead(cutover.move):
        return ""
    seconds = drain_seconds(cutover.move.view, cutover.controller)
    others = ", ".join(evidence.neighbours(cutover.move)) or "none are known"
    return (
        f"That listener is shared: it points at a copy of its Secret for {seconds:g}s, which drains its other hosts' "
        f"connections too ({others})."
    )


@stage("drain the shared listener", _drain_words)
def drain(cutover: Cutover) -> Step | None:
    return drain_source(cutover.move, cutover.controller) if cutover.move.has_rewrites else None


@stage("leave the routes on the ListenerSet")
def restore_routes(cutover: Cutover) -> Step | None:
    move = cutover.move
    return None if parents.are_settled(move) else routes.restore(move, parents.on_set, "the ListenerSet alone")


def _confirm_words(cutover: Cutover) -> str:
    if not evidence.probes_wanted(cutover.move):
        return "It is checked by status alone."
    served = cutover.move.source and not cutover.move.set_lost
    return "Real requests are compared before and after." if served else "A real request checks it."


@stage("confirm the move", _confirm_words)
def confirm(cutover: Cutover) -> Step | None:
    move, listener, baseline = cutover.move, cutover.move.live_target, cutover.move.record.baseline or ()
    assert listener is not None
    probed = evidence.probes_wanted(move)
    alike = probed and witness.told_apart(move, listener, cutover.lead) is not True
    record = SetRecord(origin=move.origin, moved_at=move.world.now, probed=probed, alike=alike or None)
    return (
        gates.routes_not_accepted(move, listener)
        or policies.copies_refused(move, cutover.controller, must_be_judged=True)
        or evidence.got_worse(move, baseline, listener, evidence.SETTLED, passes=2)
        or (None if baseline else evidence.not_answering(move, listener, evidence.SETTLED))
        or _record_move(move, record)
    )


def _record_move(move: Move, record: SetRecord) -> Act | None:
    act = write_record(move, record, Reason.MOVED, f"{move.app.set_parent} serves {move.hostname}")
    return replace(act, writes=[*act.writes, *witness.leftovers(move)]) if act else None
