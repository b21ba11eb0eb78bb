"""Finding the objects that carry an entry's marks, and taking the marks off."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, annotations_of, dig, labels_of, nest
from certshift.kube.writes import Patch
from certshift.planning.intent import Need
from certshift.planning.records import is_ours, owned_labels
from certshift.planning.steps import Entry
from certshift.planning.world import World

PREFIX = "certshift.io/"
_MANAGER = "certshift"


class Marked(NamedTuple):
    entry: Entry
    kind: Kind
    obj: Obj
    is_scratch: bool = False
    """A note or a trial of certshift's own, which nothing else uses. It is never exported, and a release deletes it."""


def is_mark(key: str, value: str) -> bool:
    return key.startswith(PREFIX) or owned_labels("").get(key) == value


def labelled(entry: Entry, needs: Iterable[Need], labels: Mapping[str, str], world: World) -> Iterator[Marked]:
    """The stack's objects with these labels, wherever the entry may make any."""
    for kind, namespace in dict.fromkeys(
        (need.kind, need.namespace) for need in needs if "create" in need.verbs and "list" in need.verbs
    ):
        for obj in world.cluster.list(kind, namespace):
            if is_ours(obj, world.stack) and labels.items() <= labels_of(obj).items():
                yield Marked(entry, kind, obj)


def removal(obj: Obj) -> Obj:
    """The merge patch that takes the marks off, or nothing. Pod templates keep theirs, as a change would roll pods."""
    found = {"labels": labels_of(obj), "annotations": annotations_of(obj)}
    changes: Obj = {"metadata": {part: gone for part, marks in found.items() if (gone := _nulls(marks))}}
    if obj["kind"] == "Certificate" and (gone := _nulls(dig(obj, "spec", "secretTemplate", "labels") or {})):
        changes |= nest(("spec", "secretTemplate", "labels"), gone)
    return changes if any(changes.values()) else {}


def unmark(kind: Kind, obj: Obj, stack: str) -> Patch | None:
    """What certshift made also leaves its field manager, or no later apply could remove a field of it."""
    if not (changes := removal(obj)):
        return None
    entries = obj["metadata"].get("managedFields") or []
    if is_ours(obj, stack) and entries:
        # An empty list would mean no change.
        changes["metadata"]["managedFields"] = [each for each in entries if each["manager"] != _MANAGER] or [{}]
    return Patch(kind, obj, changes)


def _nulls(marks: Mapping[str, str]) -> dict[str, None]:
    return {key: None for key, value in marks.items() if is_mark(key, value)}
