"""Gathering what apps ask of their Gateway into as few writes as possible."""

from collections.abc import Sequence

from certshift.gateway.observe.gateway import Site
from certshift.gateway.schedule.apps import Plan
from certshift.gateway.schedule.timing import lingers, misses_admission, still_arriving
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.steps.drain import finished_drains, spent_copies
from certshift.gateway.steps.edits import (
    ADMIT,
    DRAIN,
    HEAD_START_SECONDS,
    RECORD,
    RESTORE,
    SWITCH,
    WITHDRAW,
    Ask,
    gateway_writes,
)
from certshift.kube.objects import describe
from certshift.planning import Act, Decision, Wait

_DOING = {
    RESTORE: "restored the listeners of",
    ADMIT: "admitted the namespaces of",
    SWITCH: "removed the listeners of",
    DRAIN: "started to drain the shared listener of",
    RECORD: "updated its record of",
}


def gateway_step(site: Site, plans: Sequence[Plan], *, withdraw: bool = True) -> Decision | None:
    entry = site.intent.entry
    for reason, doing in _DOING.items():
        due = _due(site, plans, reason)
        if due:
            asks = [plan.decision.step for plan in due if isinstance(plan.decision.step, Ask)]
            names = ", ".join(plan.move.entry.name for plan in due)
            act = _write(site, reason, f"{doing} {names} in one write", asks)
            urgent = any(plan.decision.rollback or plan.decision.finishing for plan in due)
            return Decision(entry, act, preview=f"will be written to for {names}.", finishing=urgent)
    asks = finished_drains(site) or (_unused_namespaces(site, plans) if withdraw else [])
    if asks:
        act = _write(site, asks[0].reason, "; ".join(ask.message for ask in asks), asks)
        return Decision(entry, act, finishing=True)
    shared = [plan for plan in plans if plan.move.shared]
    copies = spent_copies(site) if shared and not any(plan.approaching for plan in shared) else None
    return Decision(entry, copies, finishing=True) if copies else None


def _write(site: Site, reason: str, message: str, asks: Sequence[Ask]) -> Act | Wait:
    """A listener is down until the controller has its Secret, and no status shows that it has seen an unused one."""
    *secrets, change = gateway_writes(site, asks)
    if secrets:
        return Act("SecretCopied", f"made {', '.join(describe(each.obj) for each in secrets)}", secrets)
    last = site.world.last_decision(site.intent.entry)
    if (
        last
        and last.step.reason == "SecretCopied"
        and site.world.waited(last.entry, "SecretCopied") < HEAD_START_SECONDS  # type: ignore[arg-type]
    ):
        return Wait("SecretCopied", "a moment, for the controller to see the Secret before the Gateway names it")
    return Act(reason, message, [change])


def _due(site: Site, plans: Sequence[Plan], reason: str) -> list[Plan]:
    asking = [plan for plan in plans if isinstance(plan.decision.step, Ask) and plan.decision.step.reason == reason]
    if not asking:
        return []
    asked = {plan.move.id for plan in asking}
    others = [plan for plan in plans if plan.move.id not in asked]
    asking = [plan for plan in asking if _neighbours_allow(site, plan, others)]
    urgent = any(plan.decision.rollback for plan in asking)
    if urgent or not asking:
        return asking
    coming = [plan for plan in others if _will_ask(plan, reason)]
    prompt = not all(lingers(plan.move, plan.decision.step.reason) for plan in coming)
    return [] if prompt or still_arriving([plan.move for plan in asking], len(coming), reason) else asking


def _neighbours_allow(site: Site, plan: Plan, others: Sequence[Plan]) -> bool:
    """Admitting or withdrawing a namespace acts on every set in it."""
    ask = plan.decision.step
    assert isinstance(ask, Ask)
    if not (ask.admit or ask.withdraw):
        return True
    nearby = [other for other in others if other.move.namespace == plan.move.namespace]
    if ask.withdraw:
        return not any(other.move.on_set for other in nearby)
    return not any(
        (other.move.set and other.move.old)
        or (other.approaching and other.move.together and not misses_admission(other.move, other.decision.step.reason))
        for other in nearby
    )


def _will_ask(plan: Plan, reason: str) -> bool:
    move, step = plan.move, plan.decision.step
    if not plan.approaching or isinstance(step, Ask):
        return False
    return {
        ADMIT: not move.admitted and not move.together,
        SWITCH: move.old is not None,
        RESTORE: move.on_set and not move.shared,
        DRAIN: move.shared,
    }.get(reason, False)


def _unused_namespaces(site: Site, plans: Sequence[Plan]) -> list[Ask]:
    planned = {plan.move.app.identity for plan in plans}
    busy = {plan.move.namespace for plan in plans if plan.decision.pending}
    here = (app for app in site.world.wanted(AppIntent) if app.gateway == site.intent.identity)
    busy |= {app.spec.namespace for app in here if app.identity not in planned}
    ours = {plan.move.namespace for plan in plans} & set(site.record.admitted)
    unused = [namespace for namespace in sorted(ours - busy) if not site.topology.sets_in[site.parent, namespace]]
    if any(plan.decision.pending and not lingers(plan.move, plan.decision.step.reason) for plan in plans):
        return []
    return [Ask(WITHDRAW, f"withdrew namespace {namespace}", withdraw=namespace) for namespace in unused]
