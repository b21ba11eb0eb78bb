"""The decision for each app of one Gateway: the table's next step, or the rollback that a hold calls for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from certshift.gateway.checks import at_rest
from certshift.gateway.checks.preconditions import not_what_it_was
from certshift.gateway.checks.writers import cannot_leave
from certshift.gateway.controllers.base import Controller
from certshift.gateway.cutover import back, preview
from certshift.gateway.cutover.outline import outline
from certshift.gateway.cutover.stage import Cutover, Goal
from certshift.gateway.cutover.table import next_step
from certshift.gateway.cutover.warnings import app_warnings
from certshift.gateway.from_ingress import exposure, objects, report
from certshift.gateway.from_ingress.comparison import Opened
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.schedule import held
from certshift.gateway.schedule.orders import Orders
from certshift.gateway.schedule.turns import goal_of, make_schedule
from certshift.gateway.steps import cleanup, curtain, setbacks, shim
from certshift.gateway.steps.committed import as_git_allows
from certshift.gateway.steps.edits import GatewayEdit
from certshift.gateway.steps.listener_set import undo_secret_change
from certshift.gateway.steps.routes import SAME_ROUTE, Attach, Claims
from certshift.planning import Commit, Decision, Done, Hold, Reason, Step, Wait
from certshift.planning.reasons import ASIDE, HARM


@dataclass(frozen=True)
class Plan:
    move: Move
    decision: Decision
    approaching: bool = False
    """It is on its way to a Gateway write that others may as well wait for."""
    together: bool = False
    """It switches in the write that admits its namespace."""
    whole: bool = False
    """One commit attaches all its routes, so other hosts may share their rewrites."""


def plan_apps(
    view: GatewayView, controller: Controller, moves: Sequence[Move], orders: Orders, *, dropped: bool = False
) -> list[Plan]:
    """`dropped` apps have left the stack, and go back."""
    faults = {move: hold for move in moves if (hold := not_what_it_was(move))}
    plans = [Plan(move, Decision(move.entry, hold)) for move, hold in faults.items()]
    moves = [move for move in moves if move not in faults]
    schedule, claimed = make_schedule(view, controller, moves, orders, dropped=dropped), Claims()
    for move in moves:
        cutover = Cutover(move, goal_of(move, dropped=dropped), controller, schedule, claimed)
        if move.phase is Phase.ON_INGRESS and not dropped:
            plan = _plan_conversion(cutover)
        elif move.plaintext and cutover.goal is Goal.GATEWAY and not (dropped or move.source_listener):
            plan = Plan(move, Decision(move.entry, _no_way_back(move)))
        elif cutover.goal is Goal.PLAINTEXT or move.phase is Phase.PLAINTEXT:
            plan = Plan(move, Decision(move.entry, _advance(cutover), preview=preview.words(cutover)))
        else:
            plan = _plan_return(cutover, dropped) if cutover.goal is Goal.GATEWAY else _plan_move(cutover)
        if move.phase is not Phase.ON_INGRESS:
            plan = _behind_curtain(cutover, plan)
        decision = as_git_allows(move, plan.decision) if move.by_commit else plan.decision
        if isinstance(attach := plan.decision.step, Attach):
            whole = isinstance(decision.step, Commit) and len(decision.step.changes) == len(attach.writes)
            claimed |= Claims(forms=attach.claims.forms) if whole else attach.claims
            plan = replace(plan, whole=whole)
        plans.append(replace(plan, decision=replace(decision, outline=partial(outline, cutover))))
    steps = (plan.decision.step for plan in plans)
    rewritten = {key for step in steps if isinstance(step, Attach) for key in step.claims.routes}
    return [_behind_rewrites(plan, rewritten) for plan in plans]


def _behind_rewrites(plan: Plan, rewritten: set[str]) -> Plan:
    """Another host's rewrite keeps only the parents that a route has now, so no listener may take over in its round."""
    edit = plan.decision.step
    switches = isinstance(edit, GatewayEdit) and (edit.remove or edit.restore) and not (edit.urgent or edit.by_commit)
    if not switches or rewritten.isdisjoint(route.key for route in plan.move.routes):
        return plan
    return replace(plan, decision=replace(plan.decision, step=SAME_ROUTE), approaching=False)


def _behind_curtain(cutover: Cutover, plan: Plan) -> Plan:
    decision = curtain.around(plan.move, cutover.controller, plan.decision)
    return replace(plan, decision=decision, approaching=plan.approaching and decision.step.reason != Reason.CURTAIN_UP)


def _advance(cutover: Cutover) -> Step:
    step = next_step(cutover, cutover.goal)
    assert step is not None
    return step


def _words(cutover: Cutover) -> str:
    """Only the first round's are shown."""
    last = cutover.move.world.last_decision(cutover.move.entry)
    return last.preview if last else preview.words(cutover)


def _plan_move(cutover: Cutover) -> Plan:
    move = cutover.move
    step = cutover.schedule.not_yet.get(move) or move.stop or _advance(cutover)
    if move.by_commit:
        step = held.end_conflict(move) or held.keep_guarded(move, cutover.controller) or held.with_failure(move, step)
    details = {"listenerSet": f"{move.namespace}/{move.intent.name}" if move.on_set else None}
    warnings = app_warnings(move, cutover.controller) if move.settled or not isinstance(step, Hold) else []
    decision = Decision(move.entry, step, isinstance(step, Done) and at_rest.was_probed(move), details, warnings)
    if move.by_commit:
        decision = replace(decision, overtaken=held.overtaken(move, cutover.controller))
    if isinstance(step, Hold):
        return Plan(move, _roll_back(move, decision, step, _undo(cutover, step)))
    decision = replace(decision, preview=_words(cutover), finishing=move.phase is Phase.SWITCHED)
    # An app from a shared listener still has the write that drains it ahead.
    ahead = not move.on_set or (move.shared and move.has_rewrites)
    return Plan(move, decision, ahead and step.reason not in ASIDE, cutover.together)


def _plan_conversion(cutover: Cutover) -> Plan:
    move, source = cutover.move, cutover.move.ingresses
    step = move.stop or _advance(cutover)
    details = {"listenerSet": f"{move.namespace}/{move.intent.name}" if move.on_set else None}
    probed = isinstance(step, Done) and source.probed
    decision = Decision(move.entry, step, probed, details, list(report.warnings(move, cutover.controller)))
    if not isinstance(step, Hold):
        return Plan(move, replace(decision, preview=_words(cutover)), approaching=source.secure and not move.admitted)
    decision = replace(decision, critical=step.reason == Reason.DNS_ON_INGRESS)
    # Anyone can reach the Gateway by its address, so routes that may be open do not stay.
    refusal = step.record if isinstance(step, Opened) else None
    unproven = source.server and not source.was_compared and (refusal or move.stop)
    closing, hold = (objects.close_routes(move, refusal), step) if unproven else exposure.limit(move, step)
    return Plan(move, replace(decision, step=closing, rollback=hold) if closing else replace(decision, step=hold))


def _undo(cutover: Cutover, hold: Hold) -> Step | None:
    move = cutover.move
    if move.phase is Phase.SET_LOST:
        return None
    if move.phase is Phase.SETTLED:
        return undo_secret_change(move) if hold.reason in HARM or move.stop else None
    if held.stays(move):
        return None
    if move.phase is Phase.SWITCHED and (move.source_listener is None or not (move.stop or move.record.failure)):
        # A rollback depends on the neighbours, who learn of it in the next round.
        return Wait("GoingBack", hold.cause) if move.source_listener else None
    return cutover.schedule.no_return.get(move) or next_step(cutover, Goal.GATEWAY) or cleanup.attachments(move)


def _roll_back(move: Move, decision: Decision, hold: Hold, undo: Step | None) -> Decision:
    if isinstance(undo, Hold):
        stuck = replace(hold, cause=f"{hold.cause}. It cannot go back: {undo.cause}", fix=undo.fix)
        return replace(decision, step=stuck)
    step = undo or (setbacks.remember(move, hold) if move.settled or move.app.set is None else hold)
    return replace(decision, step=step, rollback=None if isinstance(step, Hold) else hold)


def _plan_return(cutover: Cutover, dropped: bool) -> Plan:
    move = cutover.move
    if dropped and move.source_listener is None:
        # A host that the app has lost goes now, so that the same run takes its name out of the certificate.
        gone = cleanup.new_app(move, cutover.controller) if cleanup.is_lost_host(move) else None
        gone = None if isinstance(gone, Wait) else gone  # What it waits for is deleted only in the run's last phase.
        return Plan(
            move, Decision(move.entry, next_step(cutover, Goal.GATEWAY) or gone or Done("New", "Nothing was moved."))
        )
    if dropped and move.set_lost and not move.routes:
        return Plan(move, Decision(move.entry, Done("Removed", f"Nothing serves {move.hostname} any more.")))
    if dropped and (hold := cannot_leave(move)):
        return Plan(move, Decision(move.entry, hold))
    restored = not move.on_set
    # Once the old listener serves again, only a worse answer or a broken listener is a reason to turn round.
    stop = move.stop if not restored or (move.stop and move.stop.reason in HARM) else None
    step = stop or cutover.schedule.no_return.get(move) or next_step(cutover, Goal.GATEWAY)
    step = step or setbacks.forget(move) or (None if dropped else cleanup.everything(move))
    decision = Decision(move.entry, step or _on_gateway(move, dropped), finishing=restored)
    if isinstance(step, Hold):
        undo = back.stay_on_set(move) if move.record.moved_at else None
        # A commit that restores the listener may be open, and counts on the host's name in the certificate.
        offered = move.git.has_gateway and step.reason != Reason.CERTIFICATE_FAILED
        return Plan(move, _roll_back(move, decision, step, undo or (None if offered else shim.resume(move))))
    if step is None:
        verdict = None if dropped else at_rest.on_gateway(move)
        return Plan(move, replace(decision, probed=isinstance(verdict, at_rest.Verdict) and verdict.probed))
    approaching = move.on_set and step.reason not in ASIDE
    return Plan(move, replace(decision, preview=_words(cutover)), approaching, cutover.together)


def _no_way_back(move: Move) -> Hold:
    cause = f"No listener of {move.view.parent} serves {move.hostname}"
    return Hold("NoWayBack", cause, "correct the hostname, or set `attach: listenerSet`")


def _on_gateway(move: Move, dropped: bool) -> Step:
    if move.source_listener is None:
        return _no_way_back(move)
    verdict = at_rest.BY_STATUS if dropped else at_rest.on_gateway(move)
    if isinstance(verdict, Wait):
        return verdict
    return Done("OnGateway", f"The {move.source_listener} serves {move.hostname}. {verdict.words}.", "onGateway")
