"""One read of the cluster, the planners' own preview, and a look at every server."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Final

from certshift.engine.live import Live
from certshift.engine.preflight import require_kinds
from certshift.engine.run import Run
from certshift.engine.subjects import subjects_of
from certshift.kube.cache import Cache
from certshift.planning import Commit, Decision, Done, Entry, Hold, Reason, Step, Wait, World
from certshift.planning.inventory import Activity, Item, Kept
from certshift.planning.reasons import UNGUARDED
from certshift.status.causes import Issuance
from certshift.status.judging import judge
from certshift.status.report import ActivityStatus, CertificateStatus, EntryStatus, Finding, Status, Thresholds

_PROBES_AT_ONCE = 32
_NOT_IN_FORCE = "A policy on the host's old listener is not in force as it reads"


def gather(cache: Cache, name: str, thresholds: Thresholds, world: World) -> Status:
    """Only the right to read is needed."""
    require_kinds(world)
    decisions = Run(Live(cache), world.stack, world.settings, world.intents).preview().wanted
    world = replace(world, now=datetime.now(UTC))
    items = inventory(world)
    probes = list(dict.fromkeys(probe for item in items if isinstance(item, Kept) for probe in item.servers))
    with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
        for probe, result in zip(probes, pool.map(lambda probe: probe.run(cache.client), probes), strict=True):
            world.memory.results[probe] = [result]
    return assess(name, decisions, items, thresholds, world)


def inventory(world: World) -> list[Item]:
    return [item for subject in subjects_of(world.intents) for item in subject.inventory(world)]


def assess(
    name: str, decisions: Sequence[Decision], items: Sequence[Item], thresholds: Thresholds, world: World
) -> Status:
    kept: dict[Entry, dict[tuple[str, str], Kept]] = defaultdict(dict)
    activities: dict[Entry, list[Activity]] = defaultdict(list)
    for item in items:
        if isinstance(item, Kept):
            kept[item.entry].setdefault((item.namespace, item.secret), item)
        else:
            activities[item.entry].append(item)
    issuance, by_entry, entries = Issuance(world), {decision.entry: decision for decision in decisions}, []
    for entry in (intent.entry for intent in world.intents):
        decision = by_entry[entry]
        step = decision.rollback or decision.step
        certificates = tuple(filter(None, (judge(each, issuance, thresholds, world) for each in kept[entry].values())))
        entries.append(
            EntryStatus(
                section=entry.section,
                name=entry.name,
                state=_state(step),
                reason=step.reason,
                message=step.message if isinstance(step, Done | Commit | Hold) else _coming(decision),
                probed=decision.probed,
                notes=tuple(decision.warnings),
                activities=tuple(ActivityStatus(kind=each.kind, message=each.message) for each in activities[entry]),
                certificates=certificates,
                findings=tuple(_findings(decision, activities[entry], certificates)),
            )
        )
    return Status(stack=name, time=world.now.replace(microsecond=0), thresholds=thresholds, entries=tuple(entries))


def _state(step: Step) -> str:
    if isinstance(step, Done | Commit):
        return step.state
    return "held" if isinstance(step, Hold) else "pending"


def _coming(decision: Decision) -> str:
    """A step's own words are in the past tense, and would read as if it had been taken."""
    if decision.preview:
        return f"Next `pulumi up`: {decision.preview}"
    step = decision.step
    return f"Waiting: {step.message}" if isinstance(step, Wait) else f"`pulumi up` has a step to take: {step.reason}."


def _findings(
    decision: Decision, activities: Sequence[Activity], certificates: Sequence[CertificateStatus]
) -> list[Finding]:
    step = decision.rollback or decision.step
    severity: Final = "critical" if decision.critical else "warning"
    paused = (each for each in activities if each.fix)
    found = [Finding(severity=severity, reason="Paused", cause=each.message, fix=each.fix) for each in paused]
    if decision.overtaken:
        fix = "merge no open change to the Gateway until `pulumi up` has run and `certshift patch` offers it again"
        found.append(Finding(severity="critical", reason="DoNotMerge", cause=decision.overtaken, fix=fix))
    if step.reason in UNGUARDED and not isinstance(step, Done):
        if isinstance(step, Hold):
            cause, fix = step.cause, step.fix
        else:
            cause, fix = step.message if isinstance(step, Wait) else _NOT_IN_FORCE, "run `pulumi up`"
        found.append(Finding(severity="critical", reason=step.reason, cause=cause, fix=fix))
    elif isinstance(step, Hold):
        if not _explained(step, certificates):
            found.append(Finding(severity=severity, reason=step.reason, cause=step.cause, fix=step.fix))
    elif isinstance(step, Commit):
        cause = "The next step is a change to an object that Git owns"
        found.append(Finding(severity="warning", reason="AwaitingCommit", cause=cause, fix=step.message))
    elif not isinstance(step, Done):
        cause = f"The cluster is not yet as the stack file says. {_coming(decision).partition('. ')[0]}"
        trail = (f"Waiting: {step.message}",) if isinstance(step, Wait) and decision.preview else ()
        found.append(Finding(severity="warning", reason="Pending", cause=cause, fix="run `pulumi up`", trail=trail))
    return found


def _explained(hold: Hold, certificates: Sequence[CertificateStatus]) -> bool:
    """Whether a certificate's finding has followed the same object to a deeper cause."""
    kind_and_name = " ".join(hold.cause.split()[:2])
    findings = (finding for each in certificates for finding in each.findings)
    followed = any(f"{kind_and_name} has " in step for each in findings for step in (*each.trail, each.cause))
    return followed and hold.reason in (Reason.ISSUER_NOT_READY, Reason.CERTIFICATE_FAILED)
