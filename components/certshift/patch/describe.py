"""The description of the pull request, in Markdown."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from certshift.files.markdown import code, escaped, fenced
from certshift.kube.objects import describe
from certshift.kube.writes import Patch
from certshift.patch.ready import ready_patch
from certshift.patch.repository import Source
from certshift.patch.run import Placed, Result
from certshift.planning import Commit, Decision, Hold
from certshift.planning.commits import HOW, in_words


def description(decisions: Sequence[Decision], result: Result, root: Path) -> str:
    made = [*result.edited, *result.present]
    objects = {describe(each[0].obj) for each in made} | {describe(each[0].obj) for each in result.by_hand}
    due = [each for each in decisions if isinstance(each.step, Commit) and _objects(each.step) & objects]
    parts = [f"# {_title(due)}"]
    if overtaken := [f"- {code(each.entry)}: {escaped(each.overtaken)}." for each in decisions if each.overtaken]:
        parts += ["## Do not merge an earlier change to the Gateway", "\n".join(overtaken)]
    if due:
        parts.append(
            "These changes are safe to merge now, and to apply in any order. Once they are on the cluster, run "
            "`pulumi up`, and then `certshift patch` for the next step."
        )
        parts.append("\n".join(f"- {code(each.entry)}: {_what(each)}" for each in due))
    parts += _files("Files", "", result.edited, root)
    parts += _files(
        "In the files, and not yet on the cluster",
        "No further step is offered until these arrive.",
        result.present,
        root,
    )
    behind = "A revert is on its way, or this checkout is behind. No step is offered until the two agree."
    parts += _files("On the cluster, and not in the files", behind, result.reverted, root)
    if result.policies:
        parts += [
            "## Policies that are not yet on the cluster",
            "They are aimed at a listener that a host is about to leave. No step is offered, and none that is open may "
            "be merged, until they have arrived and `pulumi up` has copied them. If they are another cluster's, give "
            "`--repo` this cluster's folder.",
            "\n".join(f"- {code(os.path.relpath(each.file, root.resolve()))}" for each in result.policies),
        ]
    if result.by_hand:
        parts += ["## To change by hand", *(part for each in result.by_hand for part in _by_hand(*each))]
        parts += [f"This could not be read: {code(each)}" for each in result.unread]
    if reverts := dict.fromkeys(each.step.revert for each in due if isinstance(each.step, Commit) and each.step.revert):
        parts += ["## Reverting", "\n".join(f"- {each}" for each in reverts)]
    if others := [line for each in decisions if each not in due and (line := _not_here(each))]:
        parts += ["## Not in this change", "\n".join(others)]
    return "\n\n".join(parts)


def _objects(step: Commit) -> set[str]:
    return {describe(change.obj) for change in step.changes}


def _title(due: Sequence[Decision]) -> str:
    if not due:
        return "No change is due"
    more = f" and {len(due) - 3} more" if len(due) > 3 else ""
    verb = "Undo the switch of" if any(each.rollback for each in due) else "Take the next TLS step for"
    return f"{verb} {', '.join(each.entry.name for each in due[:3])}{more}"


def _what(decision: Decision) -> str:
    why = f"{escaped(decision.rollback.cause)}. So " if decision.rollback else ""
    return why + escaped(decision.step.message.replace(f"{HOW}: ", ""))


def _files(heading: str, note: str, placed: Sequence[Placed], root: Path) -> list[str]:
    by_file = defaultdict(list)
    for change, source in placed:
        by_file[os.path.relpath(source.file, root.resolve())].append(describe(change.obj))
    lines = "\n".join(f"- {code(file)}: {', '.join(dict.fromkeys(names))}" for file, names in sorted(by_file.items()))
    return list(filter(None, [f"## {heading}", note, lines])) if placed else []


def _by_hand(change: Patch, source: Source | None, why: str) -> Iterator[str]:
    where, text = ready_patch(change, source.written if source else None)
    yield f"### {describe(change.obj)}"
    yield f"{code(source) if source else 'It'} was not edited, as {escaped(why)}. Make this change where it is written:"
    yield "\n".join(f"- {escaped(each)}" for each in in_words(change))
    yield f"Or {where}, after the patches of earlier steps:"
    yield fenced(text, "yaml")


def _not_here(decision: Decision) -> str:
    step = decision.rollback or decision.step
    if isinstance(step, Hold):
        return f"- {code(decision.entry)} is held ({step.reason}): {escaped(step.message)}"
    if isinstance(step, Commit):
        return f"- {code(decision.entry)} waits. {'' if step.changes else escaped(step.message)}".rstrip()
    return f"- {code(decision.entry)} needs `pulumi up` first." if decision.pending else ""
