"""The steps of one Gateway's apps that are Git's to take, and what waits behind them."""

from collections.abc import Sequence
from dataclasses import replace

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.schedule.apps import Plan
from certshift.gateway.schedule.batch import gateway_step, leftover_edits, neighbours_allow, write_edits
from certshift.gateway.schedule.held import loses_old_certificate
from certshift.gateway.schedule.shared_routes import commits_of
from certshift.gateway.spec.kinds import GATEWAY
from certshift.gateway.steps.committed import routes_as_they_are
from certshift.gateway.steps.edits import GatewayEdit, gateway_writes, record_before, record_change
from certshift.kube.writes import Patch
from certshift.planning import Act, Commit, Decision, Hold, Reason, Wait
from certshift.planning.commits import HOW
from certshift.planning.reasons import ASIDE
from certshift.planning.steps import Guarded
from certshift.planning.writers import tool_of

_BEHIND = ASIDE - {Reason.DRAINING}


def decide(
    view: GatewayView, controller: Controller, plans: Sequence[Plan], *, withdraw: bool = True
) -> tuple[list[Decision], Decision | None]:
    """The apps' decisions, and the Gateway's if it has a step."""
    own = gateway_step(view, controller, plans, withdraw=withdraw)
    if not any(plan.move.by_commit for plan in plans):
        return [plan.decision for plan in plans], own
    plans = _with_shared_routes(_revert_kept_safe(plans))
    if own is None:
        plans, own = _gateway_commit(view, controller, plans, withdraw=withdraw)
    decisions = [plan.decision for plan in plans]
    stuck = [_is_stuck(plan) for plan in plans]
    at_work = (own and own.pending) or any(each.pending != idle for each, idle in zip(decisions, stuck, strict=True))
    # An app that is held gives up its place in the wave in the next round.
    newly_held = any(
        isinstance(plan.decision.step, Hold) and plan.move.last_step != plan.decision.step for plan in plans
    )
    at_work = at_work or (newly_held and any(each.step.reason == Reason.NEXT_WAVE for each in decisions))
    if not at_work and any(isinstance(each.step, Commit) or _edit_of(each) for each in decisions):
        decisions = [_behind(each) if idle else each for each, idle in zip(decisions, stuck, strict=True)]
    return decisions, own


def _edit_of(decision: Decision) -> GatewayEdit | None:
    step = decision.step
    return step if isinstance(step, GatewayEdit) and step.by_commit else None


def _is_stuck(plan: Plan) -> bool:
    """Whether it waits only for other apps."""
    step = plan.decision.step
    aside = isinstance(step, GatewayEdit) or (isinstance(step, Wait) and step.reason in _BEHIND)
    return aside and (plan.move.stop is None or plan.decision.rollback is not None)


def _behind(decision: Decision, why: str = "") -> Decision:
    step = decision.step
    if isinstance(step, GatewayEdit):
        why = f"{step.message} must wait for the other apps of its namespace"
    return replace(
        decision, step=Commit("EarlierCommit", f"Its turn comes after another app's: {why or step.message}.")
    )


def _revert_kept_safe(plans: Sequence[Plan]) -> list[Plan]:
    """While a switch has done harm, no route drops its old parent, so that the whole commit can be reverted."""
    failed = next((plan.move for plan in plans if plan.move.on_set and plan.move.record.failure), None)
    return [
        replace(plan, decision=_behind(plan.decision, f"{failed.entry} has to go back first"))
        if failed and plan.move.settled and not plan.approaching and isinstance(plan.decision.step, Commit)
        else plan
        for plan in plans
    ]


def _with_shared_routes(plans: Sequence[Plan]) -> list[Plan]:
    def changed(plan: Plan, step: Commit | str) -> Plan:
        if isinstance(step, str):
            return Plan(plan.move, _behind(plan.decision, step))
        return replace(plan, decision=replace(plan.decision, step=step))

    steps = commits_of(plans)
    return [changed(plan, steps[plan.move]) if plan.move in steps else plan for plan in plans]


def _gateway_commit(
    view: GatewayView, controller: Controller, plans: Sequence[Plan], *, withdraw: bool
) -> tuple[list[Plan], Decision | None]:
    """One change for all. The Gateway's record stays out of Git, and is written before the change is offered."""
    others = [plan for plan in plans if not _edit_of(plan.decision)]
    due = {
        plan.move: edit for plan in plans if (edit := _edit_of(plan.decision)) and neighbours_allow(view, plan, others)
    }
    leftovers = [edit for edit in leftover_edits(view, plans, withdraw=withdraw) if edit.by_commit]
    if not (edits := [*due.values(), *leftovers]):
        return list(plans), None
    entry, (*secrets, whole) = view.intent.entry, gateway_writes(view, controller, edits)
    if secrets:
        return list(plans), Decision(entry, write_edits(view, controller, Reason.SECRET_COPIED, "", edits))
    if (record := record_before(view, controller, edits)) != view.record:
        note = Patch(GATEWAY, view.gateway, {"metadata": record_change(record)})
        act = Act(Reason.RECORD_UPDATED, "noted the commit that is due", [note])
        return list(plans), Decision(entry, act, preview="will note the commit that is due.")
    assert isinstance(whole, Patch)
    change = Patch(GATEWAY, view.gateway, {"spec": whole.changes["spec"]})
    plans = [
        replace(plan, decision=replace(plan.decision, step=_app_commit(plan.move, due[plan.move], change)))
        if plan.move in due
        else plan
        for plan in plans
    ]
    return plans, Decision(entry, _commit(view, leftovers, change)) if leftovers else None


def _app_commit(move: Move, edit: GatewayEdit, change: Patch) -> Commit:
    commit = replace(_commit(move.view, [edit], change), premises=routes_as_they_are(move, edit))
    if (source := move.source_listener) and not move.on_set:
        policies = [policy for _, policy in move.view.survey.policies_on(source.parent, source.name)]
        commit = replace(commit, guarded=Guarded(move.view.gateway, source.name, policies))
    if edit.remove and loses_old_certificate(move):
        why = f"cert-manager changes or deletes the old certificate of {move.hostname} once its listener is gone"
        return replace(commit, revert=f"Do not revert the Gateway's change: {why}. Go back with `attach: gateway`.")
    return commit


def _commit(view: GatewayView, edits: Sequence[GatewayEdit], change: Patch) -> Commit:
    words = ", ".join(words for edit in edits for words in edit.in_words())
    message = f"{HOW}: in {view.parent} ({tool_of(view.gateway)}), {words}."
    return Commit("GatewayCommit", message, [change], next(filter(None, map(_revert, edits)), ""))


def _revert(edit: GatewayEdit) -> str:
    if edit.restore:
        return "Reverting the Gateway's change is unsafe once `pulumi up` has run, as that deletes the ListenerSet."
    if edit.remove or edit.admit:
        return (
            "Unless another line here forbids it, the Gateway's change can be reverted whole, for as long as the "
            "routes name both parents and the rollback window has not passed."
        )
    if edit.repoint and edit.repoint[2] is None:
        return "Reverting the Gateway's change is unsafe after the rollback window, when the Secret's copy is gone."
    return ""
