"""The marks that certshift leaves on cluster objects: whose they are, and versioned records of progress."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import ClassVar, Self, cast

from pydantic import ConfigDict, ValidationError

from certshift.errors import UnreadableError
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, annotations_of, describe, is_deleting, labels_of
from certshift.kube.writes import Delete
from certshift.planning.reasons import Reason
from certshift.planning.steps import Act, Hold
from certshift.planning.world import World
from certshift.values import Model, fit_name, short_hash

STACK_LABEL = "certshift.io/stack"


def stack_label(project: str, stack: str) -> str:
    name = f"{project}.{stack}"
    safe = re.sub(r"[^A-Za-z0-9_.-]", "-", name).strip("_.-")
    return fit_name(safe if safe == name else f"{safe}-{short_hash(name)}".lstrip("-"), 63)


def owned_labels(stack: str) -> dict[str, str]:
    return {"app.kubernetes.io/managed-by": "certshift", STACK_LABEL: stack}


def is_ours(obj: Obj, stack: str) -> bool:
    return labels_of(obj).get(STACK_LABEL) == stack


def name_taken(obj: Obj | None, stack: str) -> Hold | None:
    """The hold for an object that stands where this stack would make its own."""
    if obj is None or is_ours(obj, stack):
        return None
    other = labels_of(obj).get(STACK_LABEL)
    return Hold(
        Reason.NAME_TAKEN,
        f"{describe(obj)} exists and " + (f"belongs to the stack {other}" if other else "was not made by this stack"),
        f"if it is meant for this entry, hand it to this stack with the label {STACK_LABEL}={stack}; otherwise "
        "delete it once nothing uses it",
    )


class Stored(Model):
    """A record or a part of one. Stacks on several releases share an object, so unknown fields are kept."""

    model_config = ConfigDict(extra="allow")

    def __new__(cls, /, **fields: object) -> Self:
        """Planners make many, and no record holds a Pulumi Output to be searched for."""
        return object.__new__(cls)

    def __eq__(self, other: object) -> bool:
        """What this release cannot read must not look like a change to make."""
        return type(other) is type(self) and vars(other) == vars(self)


class Record(Stored):
    """JSON in one annotation. Later releases must read every version that was ever written."""

    annotation: ClassVar[str]
    version: int = 1

    @classmethod
    def read(cls, obj: Obj | None) -> Self | None:
        text = annotations_of(obj).get(cls.annotation) if obj else None
        if obj is None or text is None:
            return None
        try:
            record = cast(Self, _parse(cls, text))
        except ValidationError:
            record = None
        if record is None or record.version > cls.model_fields["version"].default:
            raise UnreadableError(
                f"The annotation {cls.annotation} on {describe(obj)} was edited, or written by a newer certshift"
            )
        return record

    @classmethod
    def peek(cls, obj: Obj | None) -> Self | None:
        """For another entry's object, whose damage is that entry's to report."""
        try:
            return cls.read(obj)
        except UnreadableError:
            return None

    def annotations(self, on: Obj | None = None) -> dict[str, str]:
        """`on` is the object to be written. The unknown fields of its record, and of each unchanged part, are kept."""
        record = self
        if old := self.read(on):
            unchanged = {name: value for name, value in vars(old).items() if value == vars(self)[name]}
            record = self.model_copy(update=unchanged | (old.model_extra or {}))
        return {self.annotation: record.model_dump_json(exclude_none=True)}


@lru_cache(maxsize=8192)
def _parse(type_: type[Record], text: str) -> Record:
    return type_.model_validate_json(text)


def made_for(label: str, value: str, kind: Kind, namespace: str, world: World) -> list[Obj]:
    """This stack's objects that carry an entry's label, and are not being deleted already."""
    return [
        obj
        for obj in world.cluster.list(kind, namespace if kind.namespaced else None)
        if labels_of(obj).get(label) == value and is_ours(obj, world.stack) and not is_deleting(obj)
    ]


def deletion(reason: str, kind: Kind, objects: Sequence[Obj], why: str = "") -> Act:
    return Act(reason, f"Deleting {', '.join(map(describe, objects))}{why}", [Delete(kind, obj) for obj in objects])


def delete_first(reason: str, kinds: Iterable[Kind], find: Callable[[Kind], list[Obj]], why: str = "") -> Act | None:
    """One kind at a time, in this order: cert-manager makes a Secret again while its Certificate exists."""
    for kind in kinds:
        if found := find(kind):
            return deletion(reason, kind, found, why)
    return None
