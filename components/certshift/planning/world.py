"""All that a planner may know: the intents, the cluster's objects, this run's evidence and the time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Protocol, TypeVar

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe
from certshift.planning.intent import Intent, Settings, ambiguous_deletes
from certshift.planning.steps import Decision, Entry, Hold, Probe, Report, Step

_NEVER = datetime.max.replace(tzinfo=UTC)
IntentT = TypeVar("IntentT", bound=Intent)
ResultT = TypeVar("ResultT")
RotationStep = Callable[[Any, Any, "World"], Any]
"""An intent's part in the rotation of a private CA: see `pki.authority.Consumer`."""


class Objects(Protocol):
    """The cluster. A kind that it does not serve reads as empty."""

    def kinds(self) -> Sequence[Kind]: ...

    def serves(self, kind: Kind) -> bool: ...

    def get(self, kind: Kind, namespace: str | None, name: str) -> Obj | None: ...

    def list(self, kind: Kind, namespace: str | None = None) -> list[Obj]: ...

    def can_list(self, kind: Kind, namespace: str | None = None, name: str | None = None) -> bool:
        """For objects that only inform a warning, where a missing permission is no error."""


@dataclass
class Memory:
    """What one run has seen. It is evidence and patience, never progress: a run that loses it only looks again."""

    results: dict[Probe[Any], list[Any]] = field(default_factory=dict)
    stops: dict[Entry, Hold] = field(default_factory=dict)
    refused: dict[tuple[Entry, str], Hold] = field(default_factory=dict)
    """Steps, by reason, whose write the API server refused or did not keep."""
    most_shares: dict[tuple[Entry, str], int] = field(default_factory=dict)
    """After a shared write was refused, how many groups the next one may be for."""
    written_with: dict[tuple[Entry, str], tuple[Entry, ...]] = field(default_factory=dict)
    """For an entry's last shared write with this reason, all the entries that it was for."""
    failures: dict[Entry, list[str]] = field(default_factory=dict)
    """Why the entry's last writes got no usable answer."""
    changed: dict[Entry, str] = field(default_factory=dict)
    """The entries for which a step has landed, each with the reason of its last."""
    written: dict[str, datetime] = field(default_factory=dict)
    """When each object's last write landed, by `describe`."""
    decisions: dict[Entry, Decision] = field(default_factory=dict)
    since: dict[Entry, datetime] = field(default_factory=dict)
    started: datetime = _NEVER
    """When the loop began, by its clock. Outside a loop, nothing counts as written since."""

    def note(self, decision: Decision, now: datetime) -> None:
        last = self.decisions.get(decision.entry)
        if last is None or last.step.reason != decision.step.reason:
            self.since[decision.entry] = now
        self.decisions[decision.entry] = decision
        if decision.rollback:
            self.stops.setdefault(decision.entry, decision.rollback)


@dataclass(frozen=True)
class World:
    cluster: Objects
    now: datetime
    stack: str = "test"
    """The value of the stack label on what this stack makes."""
    settings: Settings = field(default_factory=Settings)
    intents: Sequence[Intent] = ()
    dropped_intents: Sequence[Intent] = ()
    memory: Memory = field(default_factory=Memory)
    rotation_steps: Mapping[str, RotationStep] = field(default_factory=dict)
    """By section, so that an issuer can ask its consumers without importing them."""
    reports: Mapping[str, Mapping[str, Report]] = field(default_factory=dict)
    """What Pulumi's state has of the last run that ended, by section and name. Commands have none."""

    def wanted(self, type_: type[IntentT]) -> list[IntentT]:
        return [intent for intent in self.intents if isinstance(intent, type_)]

    def dropped(self, type_: type[IntentT]) -> list[IntentT]:
        """Entries that have left the stack, as they last were. In a destroy, all of them."""
        return [intent for intent in self.dropped_intents if isinstance(intent, type_)]

    def get_if_readable(self, kind: Kind, namespace: str | None, name: str) -> Obj | None:
        return self.cluster.get(kind, namespace, name) if self.cluster.can_list(kind, namespace, name) else None

    def list_if_readable(self, kind: Kind, namespace: str | None = None) -> list[Obj]:
        return self.cluster.list(kind, namespace) if self.cluster.can_list(kind, namespace) else []

    def results(self, probe: Probe[ResultT]) -> Sequence[ResultT]:
        """Each result that an equal probe has given in this run, oldest first."""
        return self.memory.results.get(probe, ())

    def stop(self, entry: Entry) -> Hold | None:
        """Set once the entry must go no further in this run: time ran out, a write was refused, or it rolls back."""
        return self.memory.stops.get(entry)

    def last_decision(self, entry: Entry) -> Decision | None:
        """The latest decision for an entry, so that one entry can wait for another."""
        return self.memory.decisions.get(entry)

    def waited(self, entry: Entry, reason: StrEnum) -> float:
        """For how many seconds the entry's step has had this reason without a break."""
        last = self.last_decision(entry)
        return self.lasted(entry, last.step) if last and last.step.reason == reason else 0

    def lasted(self, entry: Entry, step: Step) -> float:
        """The same for whichever reason this step has."""
        last = self.last_decision(entry)
        return (self.now - self.memory.since[entry]).total_seconds() if last and last.step.reason == step.reason else 0

    def since_written(self, obj: Obj) -> float:
        """The seconds since this run last wrote the object. Infinite if it has not."""
        landed = self.memory.written.get(describe(obj))
        return (self.now - landed).total_seconds() if landed else math.inf

    def deletion_hold(self, entry: Entry, what: str) -> Hold | None:
        """The hold for deleting something that has no way back, unless `allowDelete` lists the entry."""
        listed = set(self.settings.allow_delete)
        if {str(entry), "/".join(entry)} & listed:
            return None
        if entry.name in listed:
            unclear = ambiguous_deletes([entry.name], [*self.intents, *self.dropped_intents])
            fix = f"list {entry} instead, if that is the one to delete"
            return Hold("DeleteNotAllowed", f"This would delete {what}, but {unclear[0]}", fix) if unclear else None
        return Hold(
            "DeleteNotAllowed",
            f"This would delete {what}, which has no way back",
            f"put the entry back in the stack, or list {entry} in certshift:allowDelete "
            "(if `pulumi destroy` does not see that edit, run `pulumi up` first)",
        )
