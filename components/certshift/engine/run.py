"""A whole run against one cluster: the checks, then its three phases. Preview, `up` and `status` all come here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from certshift.engine.loop import Loop
from certshift.engine.preflight import require_needs
from certshift.engine.progress import Progress
from certshift.engine.subjects import rotation_steps, subjects_of
from certshift.errors import CertshiftError
from certshift.kube.cache import Cache
from certshift.planning import Decision, Hold, Intent, Planner, Report, Settings, World

Reports = dict[str, dict[str, Report]]
"""By section, then by name."""
_REMOVAL_SECONDS = 45
"""What deleting gets at least. A wait of another entry may have used up the time, and that must not fail the run."""


class CannotRemoveError(CertshiftError):
    """An entry that left the stack can be neither put back nor deleted."""


@dataclass(frozen=True)
class Preview:
    wanted: Sequence[Decision]
    leaving: Sequence[Decision]

    @property
    def pending(self) -> bool:
        return any(decision.pending for decision in (*self.wanted, *self.leaving))


class Run:
    def __init__(
        self,
        cache: Cache,
        stack: str,
        settings: Settings,
        intents: Sequence[Intent],
        dropped: Sequence[Intent] = (),
    ) -> None:
        self._cache = cache
        self._world = World(
            cache.view(), datetime.now(UTC), stack, settings, intents, dropped, rotation_steps=rotation_steps(intents)
        )
        self._converge = [subject.converge for subject in subjects_of(intents)]
        self._put_back = [subject.put_back for subject in subjects_of(dropped)]
        self._remove = [subject.remove for subject in subjects_of(dropped)]

    def check(self) -> None:
        """Fail if the cluster lacks a CRD or the user a permission."""
        require_needs(self._cache.client, replace(self._world, cluster=self._cache.view()))

    def preview(self) -> Preview:
        """What a run would do, without doing it. Raises if a dropped entry cannot be taken off the cluster."""
        leaving = self.leaving()
        _fail_on_holds(leaving)
        return Preview(self._loop(self._converge).preview(), leaving)

    def leaving(self) -> list[Decision]:
        return [*self._loop(self._put_back).preview(), *self._loop(self._remove).preview()]

    def execute(self, progress: Progress | None = None, cancelled: Callable[[], bool] = lambda: False) -> Reports:
        deadline = self._clock() + self._world.settings.timeout.total_seconds()

        def phase(planners: Sequence[Planner]) -> list[Decision]:
            return self._loop(planners).run(deadline, progress or Progress(), cancelled)

        _fail_on_holds(self.leaving())
        _fail_on_holds(phase(self._put_back))
        decisions = phase(self._converge)
        removals = self._loop(self._remove).preview()
        if any(decision.pending for decision in removals):
            deadline = max(deadline, self._clock() + _REMOVAL_SECONDS)
            _fail_on_holds(phase(self._remove))
            # What was removed may have stood in the way, such as the old claim on a host.
            if any(decision.step.reason in ("HostClaimed", "NameTaken") for decision in decisions):
                decisions = phase(self._converge)
        else:
            _fail_on_holds(removals)
        return reports_of(decisions)

    def _clock(self) -> float:
        return time.monotonic()

    def _loop(self, planners: Sequence[Planner]) -> Loop:
        return Loop(self._cache, self._world, planners)


def reports_of(decisions: Sequence[Decision]) -> Reports:
    reports: Reports = {}
    for decision in decisions:
        reports.setdefault(decision.entry.section, {})[decision.entry.name] = decision.report()
    return reports


def _fail_on_holds(decisions: Sequence[Decision]) -> None:
    held = [decision for decision in decisions if isinstance(decision.step, Hold)]
    if held:
        lines = (
            f"{decision.entry} cannot leave the stack ({decision.step.reason}): {decision.step.message}"
            for decision in held
        )
        raise CannotRemoveError("\n".join(dict.fromkeys(lines)))
