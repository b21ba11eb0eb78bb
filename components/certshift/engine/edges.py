"""All that the loop touches outside itself. `live.py` has the real ones, and tests hand in fakes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Protocol

from certshift.kube.objects import Obj
from certshift.kube.writes import Write
from certshift.planning import Act, Entry, Probe
from certshift.planning.world import Objects


class Cluster(Protocol):
    def view(self) -> Objects:
        """The objects as one round of planning sees them."""

    def follow(self) -> None:
        """Keep what has been read so far up to date."""

    def fault(self) -> str:
        """Why a view may be behind the cluster, or nothing."""


class Writer(Protocol):
    def run_all(self, steps: Sequence[Callable[[], None]]) -> None:
        """Take a round's steps, in any order or at once."""

    def write(self, write: Write) -> Obj | None:
        """The object written, or None if it had changed since the planner saw it."""

    def announce(self, entry: Entry, act: Act, obj: Obj) -> None:
        """Leave a note of a step that landed on the last object that it wrote."""


class Prober(Protocol):
    def start(self, probes: Sequence[Probe[Any]]) -> None: ...

    def results(self, *, wait: bool) -> Iterable[tuple[Probe[Any], Any]]:
        """Those that have come in since the last call."""


class Clock(Protocol):
    def now(self) -> datetime: ...

    def monotonic(self) -> float: ...

    def planning(self) -> AbstractContextManager[object]:
        """Around a round's planning, whose cost sets the length of the rest after it."""

    def rest(self, *, idle: bool, at_most: float = ...) -> None:
        """Until another round is worth its cost. `idle` means that no step has landed. `at_most` is in seconds."""


class Edges(Protocol):
    """Each phase of a run gets its own writer and prober, so that a late result cannot count in the next."""

    @property
    def cluster(self) -> Cluster: ...

    @property
    def clock(self) -> Clock: ...

    def phase(self, cancelled: Callable[[], bool]) -> AbstractContextManager[tuple[Writer, Prober]]: ...
