"""Turning a step's writes into a commit, where Git owns what they change."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeVar

from certshift.kube.objects import describe, dig
from certshift.kube.writes import Create, Delete, Patch, Write
from certshift.planning.steps import Act, Commit, Decision, Hold
from certshift.planning.writers import TOOL_MANAGERS, managers_of, tool_of

StepT = TypeVar("StepT")
HOW = "Run `certshift patch` and merge its change"


def by_commit(step: StepT, *, ignore_other_writers: bool = False) -> StepT | Act | Commit | Hold:
    """The step as it may be taken. The writes before the first to an object of Git's are still certshift's to make."""
    if not isinstance(step, Act) or ignore_other_writers:
        return step
    if direct := list(takewhile(lambda write: not is_for_git(write), step.writes)):
        return step if len(direct) == len(step.writes) else replace(step, writes=direct)
    theirs = list(filter(is_for_git, step.writes))
    if deleted := next((write.obj for write in theirs if isinstance(write, Delete)), None):
        cause = f"{describe(deleted)} has to go, and {tool_of(deleted)} would make it again"
        return Hold("OtherWriter", cause, "delete it at its source")
    changes = [write for write in theirs if isinstance(write, Patch)]
    if not changes:
        return step
    words = "; ".join(f"in {describe(each.obj)} ({tool_of(each.obj)}), {', '.join(in_words(each))}" for each in changes)
    return Commit(step.reason, f"{HOW}: {words}.", changes)


def is_for_git(write: Write) -> bool:
    """Every tool leaves alone the labels and annotations that are not in its files."""
    if isinstance(write, Create) or tool_of(write.obj) is None:
        return False
    if isinstance(write, Delete):
        return True
    if write.subresource:
        return False
    marks = write.changes.get("metadata") or {}
    body = {key: value for key, value in write.changes.items() if key not in ("apiVersion", "kind", "metadata")}
    # No commit can remove a field that the tool did not write.
    body["spec"] = [
        key for key, new in body.get("spec", {}).items() if new is not None or tool_of(write.obj, f"f:{key}")
    ]
    return any(body.values()) or any(
        TOOL_MANAGERS.keys() & managers_of(write.obj, f"f:{part}", f"f:{key}", part="f:metadata")
        for part in ("labels", "annotations")
        for key in marks.get(part) or {}
    )


def in_words(change: Patch) -> list[str]:
    """Each edit of the spec, for a person who makes it by hand."""
    return list(_edits("spec", change.obj.get("spec"), change.changes.get("spec") or {})) or ["update its metadata"]


def _edits(path: str, old: Any, new: Any) -> Iterator[str]:
    if new is None:
        yield from [] if old is None else [f"remove {path}"]
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            yield from _edits(f"{path}.{key}", old.get(key), value)
    elif isinstance(old, list) and isinstance(new, list) and any(item in old for item in new):
        yield from (f"remove {_json(item)} from {path}" for item in old if item not in new)
        yield from (f"add {_json(item)} to {path}" for item in new if item not in old)
    elif old != new:
        yield f"set {path} to {_json(new)}"


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def changes_of(decisions: Iterable[Decision]) -> list[Patch]:
    """All that is safe to merge now, as one change for each object."""
    found: dict[tuple[str, str], Patch] = {}
    for step in (decision.step for decision in decisions):
        for change in step.changes if isinstance(step, Commit) else ():
            first = found.setdefault(key := (change.kind.resource, describe(change.obj)), change)
            if first is not change:
                found[key] = replace(first, changes=both(first.obj, first.changes, change.changes))
    return list(found.values())


def both(base: Any, first: Any, second: Any) -> Any:
    """Two entries' changes to one list, such as a route's parents, both count."""
    if isinstance(first, dict) and isinstance(second, dict):
        shared = first.keys() & second.keys()
        return first | second | {key: both(dig(base, key), first[key], second[key]) for key in shared}
    if not (isinstance(base, list) and isinstance(first, list) and isinstance(second, list)):
        return second
    items = [item for item in first if item in second or item not in base]
    for index, item in enumerate(second):
        if item not in base and item not in items:
            earlier = (items.index(each) for each in second[:index] if each in items)
            items.insert(max(earlier, default=-1) + 1, item)
    return items
