"""Gathering what apps ask of their Gateway into as few writes as possible."""

from collections.abc import Sequence
from dataclasses import replace

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.ownership import ADMISSION
from certshift.gateway.schedule.apps import Plan
from certshift.gateway.schedule.timing import is_stalled, misses_admission, still_arriving
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.steps.drain import finished_drains, needs_copies, renew_copies, spent_copies
from certshift.gateway.steps.edits import HEAD_START_SECONDS, GatewayEdit, gateway_writes
from certshift.kube.objects import describe
from certshift.planning import Act, Commit, Decision, Reason, Wait

_DOING = {
    Reason.LISTENER_RESTORED: "restored the listeners of",
    Reason.NAMESPACE_ADMITTED: "admitted the namespaces of",
    Reason.LISTENER_REMOVED: "removed the listeners of",
    Reason.LISTENER_DRAINED: "started to drain the shared listener of",
    Reason.RECORD_UPDATED: "updated its record of",
}


def gateway_step(
    view: GatewayView, controller: Controller, plans: Sequence[Plan], *, withdraw: bool = True
) -> Decision | None:
    entry = view.intent.entry
    for reason, doing in _DOING.items():
        shares = _shares(_due(view, plans, reason))[: view.world.memory.most_shares.get((entry, reason))]
        if due := [plan for share in shares for plan in share]:
            edits = [plan.decision.step for plan in due if isinstance(plan.decision.step, GatewayEdit)]
            names = ", ".join(plan.move.entry.name for plan in due)
            act = write_edits(view, controller, reason, f"{doing} {names} in one write", edits)
            if isinstance(act, Act) and act.reason == reason:
                act = replace(act, shares=[[plan.move.entry for plan in share] for share in shares])
            urgent = any(plan.decision.rollback or plan.decision.finishing for plan in due)
            return Decision(entry, act, preview=f"will be changed for {names}.", finishing=urgent)
    if edits := [edit for edit in leftover_edits(view, plans, withdraw=withdraw) if not edit.by_commit]:
        act = write_edits(view, controller, edits[0].reason, "; ".join(edit.message for edit in edits), edits)
        return Decision(entry, act, finishing=True)
    shared = [plan for plan in plans if plan.move.shared]
    copies = renew_copies(view) or (
        spent_copies(view)
        if shared and not any(plan.approaching or needs_copies(plan.move) for plan in shared)
        else None
    )
    return Decision(entry, copies, finishing=True) if copies else None


def leftover_edits(view: GatewayView, plans: Sequence[Plan], *, withdraw: bool) -> list[GatewayEdit]:
    """What no app asks for any more."""
    drains = finished_drains(view, [plan.move for plan in plans])
    direct = not all(edit.by_commit for edit in drains)
    return drains + (_unused_namespaces(view, plans) if withdraw and not direct else [])


def _shares(plans: Sequence[Plan]) -> list[list[Plan]]:
    """Apps that admit or withdraw one namespace cannot have a write each."""
    found: dict[str, list[Plan]] = {}
    for plan in plans:
        edit = plan.decision.step
        assert isinstance(edit, GatewayEdit)
        found.setdefault(edit.admit or edit.withdraw or str(plan.move.entry), []).append(plan)
    return list(found.values())


def write_edits(
    view: GatewayView, controller: Controller, reason: str, message: str, edits: Sequence[GatewayEdit]
) -> Act | Wait:
    """A listener is down until the controller has its Secret, and no status shows that it has seen an unused one."""
    *secrets, change = gateway_writes(view, controller, edits)
    if secrets:
        return Act(Reason.SECRET_COPIED, f"made {', '.join(describe(each.obj) for each in secrets)}", secrets)
    last = view.world.last_decision(view.intent.entry)
    if (
        last
        and last.step.reason == Reason.SECRET_COPIED
        and view.world.waited(last.entry, Reason.SECRET_COPIED) < HEAD_START_SECONDS
    ):
        return Wait(Reason.SECRET_COPIED, "a moment, for the controller to see the Secret before the Gateway names it")
    return Act(reason, message, [change])


def _due(view: GatewayView, plans: Sequence[Plan], reason: Reason) -> list[Plan]:
    steps = ((plan, plan.decision.step) for plan in plans)
    asking = [
        plan for plan, step in steps if isinstance(step, GatewayEdit) and step.reason == reason and not step.by_commit
    ]
    asking = [plan for plan in asking if not plan.move.was_refused(reason)]
    if not asking:
        return []
    asked = {plan.move.app.id for plan in asking}
    others = [plan for plan in plans if plan.move.app.id not in asked]
    asking = [plan for plan in asking if neighbours_allow(view, plan, others)]
    edits = [plan.decision.step for plan in asking if isinstance(plan.decision.step, GatewayEdit)]
    if not asking or any(plan.decision.rollback for plan in asking) or any(edit.urgent for edit in edits):
        return asking
    coming = [plan for plan in others if _will_ask(plan, reason)]
    prompt = not all(is_stalled(plan.move, plan.decision.step) for plan in coming)
    return [] if prompt or still_arriving([plan.move for plan in asking], len(coming), reason) else asking


def neighbours_allow(view: GatewayView, plan: Plan, others: Sequence[Plan]) -> bool:
    """Admitting or withdrawing a namespace acts on every set in it."""
    edit = plan.decision.step
    assert isinstance(edit, GatewayEdit)
    if not (edit.admit or edit.withdraw):
        return True
    nearby = [other for other in others if other.move.namespace == plan.move.namespace]
    if edit.withdraw:
        return not any(other.move.on_set for other in nearby)
    if edit.by_commit:
        # Once it is offered no set may join, so all that are on their way are waited for.
        return not any(other.move.app.set or (other.approaching and _joins(other)) for other in nearby)
    return not any(
        (other.move.app.set and other.move.old)
        or (other.approaching and other.together and not misses_admission(other.move, other.decision.step))
        for other in nearby
    )


def _joins(plan: Plan) -> bool:
    return (plan.together or plan.move.waits_for_admission) and not misses_admission(plan.move, plan.decision.step)


def _will_ask(plan: Plan, reason: Reason) -> bool:
    move, step = plan.move, plan.decision.step
    if not plan.approaching or isinstance(step, GatewayEdit | Commit):
        return False
    return {
        Reason.NAMESPACE_ADMITTED: not move.admitted and not plan.together,
        Reason.LISTENER_REMOVED: move.old is not None,
        Reason.LISTENER_RESTORED: move.on_set and not move.shared,
        Reason.LISTENER_DRAINED: move.shared,
    }.get(reason, False)


def _unused_namespaces(view: GatewayView, plans: Sequence[Plan]) -> list[GatewayEdit]:
    planned = {plan.move.intent.identity for plan in plans}
    busy = {plan.move.namespace for plan in plans if plan.decision.pending or plan.approaching}
    here = (app for app in view.world.wanted(AppIntent) if app.gateway == view.intent.identity)
    unplanned = (app.spec for app in here if app.identity not in planned)
    busy |= {spec.namespace for spec in unplanned if spec.attach == "listenerSet" and spec.tls == "enabled"}
    ours = {plan.move.namespace for plan in plans} & set(view.record.admitted)
    unused = [namespace for namespace in sorted(ours - busy) if not view.topology.sets_in[view.parent, namespace]]
    if any(plan.decision.pending and not is_stalled(plan.move, plan.decision.step) for plan in plans):
        return []
    theirs = {
        plan.move.namespace for plan in plans if plan.move.admitted and plan.move.git.tool(view.gateway, *ADMISSION)
    }
    return [
        GatewayEdit(Reason.NAMESPACE_WITHDRAWN, f"withdrew namespace {each}", withdraw=each, by_commit=each in theirs)
        for each in unused
    ]
