"""From the planners' own preview to a plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from certshift.engine.run import Run
from certshift.engine.subjects import SECTIONS
from certshift.kube.objects import describe
from certshift.plan.report import EntryPlan, Held, ObjectChange, Outcome, Stage
from certshift.planning import Act, Commit, Decision, Entry, Hold, Intent
from certshift.planning.outline import Action, Change, Outline
from certshift.planning.world import Objects


def entry_plans(run: Run, cluster: Objects, wanted: Sequence[Intent], dropped: Sequence[Intent]) -> list[EntryPlan]:
    """Unlike a preview, it goes on past an entry that cannot leave, to show every hold."""
    leaving, staying = _by_entry(run.leaving()), _by_entry(run.staying())
    plans = [_plan(intent, leaving[intent.entry], cluster, leaves=True) for intent in dropped]
    plans += [_plan(intent, staying[intent.entry], cluster, leaves=False) for intent in wanted]
    return sorted(plans, key=lambda plan: (not plan.leaves, list(SECTIONS).index(plan.section), plan.name))


def _by_entry(decisions: Sequence[Decision]) -> dict[Entry, list[Decision]]:
    found = defaultdict(list)
    for decision in decisions:
        found[decision.entry].append(decision)
    return found


def _plan(intent: Intent, decisions: Sequence[Decision], cluster: Objects, *, leaves: bool) -> EntryPlan:
    steps = [decision.rollback or decision.step for decision in decisions]
    holds = [step for step in steps if isinstance(step, Hold)]
    commits = [step for step in steps if isinstance(step, Commit)]
    busy = [each for each in decisions if each.pending or isinstance(each.step, Commit)]
    outlines = [_outline(each, intent, cluster, leaves=leaves) for each in ([] if holds else busy)]
    outcome: Outcome = "held" if holds else "awaitingCommit" if commits else "change" if busy else "none"
    if holds:
        summary = (
            "It cannot leave the stack, so the run fails before any entry changes."
            if leaves
            else "It is left as it is."
        )
    elif commits or outlines:
        summary = commits[0].message if commits else outlines[0].summary
    else:
        summary = "Nothing on the cluster changes." if leaves or not steps else steps[0].message
    return EntryPlan(
        section=intent.section,
        name=intent.key,
        title=intent.title,
        leaves=leaves,
        outcome=outcome,
        summary=summary[:1].upper() + summary[1:],
        stages=tuple(Stage(name=name, detail=detail) for each in outlines for name, detail in each.stages),
        objects=_merged(change for each in outlines for change in each.changes),
        notices=tuple(dict.fromkeys(notice for each in outlines for notice in each.notices)),
        holds=tuple(dict.fromkeys(Held(reason=each.reason, cause=each.cause, fix=each.fix) for each in holds)),
        warnings=tuple(dict.fromkeys(warning for each in decisions for warning in each.warnings)),
    )


def _merged(changes: Iterable[Change]) -> tuple[ObjectChange, ...]:
    """Each object once, with all that happens to it."""
    details: dict[tuple[Action, str], list[str]] = defaultdict(list)
    for change in changes:
        details[change.action, change.object].append(change.detail)
    return tuple(
        ObjectChange(action=action, object=name, detail="; ".join(filter(None, dict.fromkeys(said))))
        for (action, name), said in details.items()
    )


def _outline(decision: Decision, intent: Intent, cluster: Objects, *, leaves: bool) -> Outline:
    """Where a planner has none, its words for preview are the stages, and its next writes the changes."""
    if decision.outline and (whole := decision.outline()):
        return whole
    step = decision.step
    writes = step.writes if isinstance(step, Act) else step.changes if isinstance(step, Commit) else ()
    # A write's message is in the past tense, and must not read as if it had happened.
    lead = "its next step will be reported as" if isinstance(step, Act) else "next"
    first, *others = (decision.preview or f"{lead}: {step.message}").removesuffix(".").split(". ")
    changes = [*map(Change.of, writes), *(() if leaves else _still_to_make(intent, cluster))]
    return Outline(f"{first}.", [(sentence, "") for sentence in others], changes)


def _still_to_make(intent: Intent, cluster: Objects) -> Iterator[Change]:
    kinds = {(kind.api_version, kind.name): kind for kind in cluster.kinds()}
    for obj in intent.manifests() if intent.section not in ("apps", "issuers") else ():
        namespace, name = obj["metadata"].get("namespace"), obj["metadata"].get("name")
        kind = kinds.get((obj["apiVersion"], obj["kind"]))
        if kind and name and cluster.can_list(kind, namespace) and cluster.get(kind, namespace, name) is None:
            yield Change("create", describe(obj))
