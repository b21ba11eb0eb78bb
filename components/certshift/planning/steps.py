"""What a planner can answer: act, wait, commit, hold or done. Each has a code and a sentence for people."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from certshift.kube.objects import Obj
from certshift.kube.writes import Patch, Write
from certshift.planning.outline import Outline

Result_co = TypeVar("Result_co", covariant=True)
Report = dict[str, Any]
"""An entry of a stack output: `state`, `reason`, `message`, `probed`, and what its subject adds."""


class Entry(NamedTuple):
    """An entry of the stack file."""

    section: str
    name: str

    def __str__(self) -> str:
        return f"{self.section}.{self.name}"


class Probe(Protocol[Result_co]):
    """Evidence that a planner wants. It is a frozen dataclass, changes nothing, and returns its failures."""

    def run(self, client: Any) -> Result_co:
        """Only the loop's prober calls this, with the API client that planners never see."""

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Act:
    """Make these writes in order, stopping at the first that fails."""

    reason: str
    message: str
    writes: Sequence[Write]
    shares: Sequence[Sequence[Entry]] = ()
    """For one write on behalf of other entries: the groups that could each have had a write of their own."""
    optional: bool = False
    """If it is refused, the entry goes on without it."""
    announced: bool = True
    """By an Event, and in the progress of a crowd. certshift's own bookkeeping is not."""


@dataclass(frozen=True)
class Wait:
    """Not yet. Each probe is run once more. If time runs out, this becomes a hold with the same reason."""

    reason: str
    message: str
    probes: Sequence[Probe[Any]] = ()
    seconds_left: float | None = field(default=None, compare=False, kw_only=True)
    """Of a wait that only time ends, since no change on the cluster wakes the loop for that."""


class Guarded(NamedTuple):
    """A listener that a commit takes a host from, and the policies that the cluster has on it."""

    gateway: Obj
    listener: str
    policies: Sequence[Obj]


@dataclass(frozen=True)
class Commit:
    """The next step is Git's to take. It ends the entry's run like `Done`, and the cluster may stay so for any time.

    With no changes, the entry is behind another's commit.
    """

    reason: str
    message: str
    changes: Sequence[Patch] = ()
    """They are safe in any order, and with any delay between them."""
    revert: str = ""
    """When reverting the commit would do harm."""
    premises: Sequence[Patch] = ()
    """Earlier changes that the cluster has. Files that lack one hold a revert, which is on its way."""
    guarded: Guarded | None = None
    """Files that aim any other policy at that listener hold one that has no copy yet."""
    state: ClassVar[str] = "awaitingCommit"


@dataclass(frozen=True)
class Hold:
    """Not now, and waiting will not help."""

    reason: str
    cause: str
    fix: str

    @property
    def message(self) -> str:
        return f"{self.cause.rstrip('.')}. Fix: {self.fix.rstrip('.')}."


@dataclass(frozen=True)
class Fault(Hold):
    """What is wrong at one field of a manifest."""

    path: tuple[str, ...]

    @property
    def field(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Done:
    """Nothing is left to do. The same cluster must give the same words, or every preview shows a change."""

    reason: str
    message: str
    state: str = "ready"


Pending = Act | Wait | Commit | Hold
"""What stands between an entry and `Done`."""
Step = Pending | Done


def unreadable(fault: object) -> Hold:
    return Hold("Unreadable", str(fault), "restore or repair it, or upgrade certshift if a newer one wrote it")


def together(steps: Iterable[Pending | None]) -> Pending | None:
    """One step for several that are independent: the first hold, or else every write, a wait, or every commit."""
    found = [step for step in steps if step]
    acts = [step for step in found if isinstance(step, Act)]
    if hold := next((step for step in found if isinstance(step, Hold)), None):
        return hold
    if not acts:
        commits = [step for step in found if isinstance(step, Commit)]
        if not commits or len(commits) < len(found):
            return next((step for step in found if isinstance(step, Wait)), None)
        changes = [change for commit in commits for change in commit.changes]
        return replace(commits[0], message=" ".join(commit.message for commit in commits), changes=changes)
    more = f", and {len(acts) - 1} more" if len(acts) > 1 else ""
    writes = [write for act in acts for write in act.writes]
    return Act(acts[0].reason, acts[0].message + more, writes, announced=any(act.announced for act in acts))


@dataclass(frozen=True)
class Decision:
    entry: Entry
    step: Step
    probed: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)
    """More keys for the output."""
    warnings: Sequence[str] = ()
    preview: str = ""
    """All that is still to come, in plain words, for preview. Without it preview gives the next step."""
    outline: Callable[[], Outline | None] | None = field(default=None, compare=False, repr=False, kw_only=True)
    """The same in detail. Only `certshift plan` asks for it."""
    rollback: Hold | None = None
    """The step leads to a safe state, to be held in. The loop remembers the hold for the rest of the run."""
    finishing: bool = False
    """The step ends a change that must not be left half made, so it may run a little past the deadline."""
    critical: bool = False
    """To stop here leaves something that must not be forgotten, so a hold fails `up` whatever `onHold` says."""
    overtaken: str = ""
    """Why a commit that was offered earlier, and may still be open, would do harm now."""

    @property
    def pending(self) -> bool:
        return isinstance(self.step, Act | Wait)

    def report(self) -> Report:
        step = self.rollback if self.rollback and isinstance(self.step, Commit) else self.step
        state = step.state if isinstance(step, Done | Commit) else "held"
        report = {"state": state, "reason": str(step.reason), "message": step.message, "probed": self.probed}
        details = {key: value for key, value in self.details.items() if value is not None}
        if self.critical and state == "held":
            details["critical"] = True
        return report | details | ({"warnings": list(self.warnings)} if self.warnings else {})
