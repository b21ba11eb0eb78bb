"""A whole run against one cluster: the checks, then its three phases. Preview, `up` and `status` all come here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from certshift.engine.edges import Edges
from certshift.engine.isolation import isolated
from certshift.engine.loop import Loop
from certshift.engine.preflight import require_needs
from certshift.engine.progress import Progress
from certshift.engine.release import is_released, refuse_misspelling, release
from certshift.engine.subjects import rotation_steps, subjects_of
from certshift.errors import CertshiftError
from certshift.kube.client import Client
from certshift.planning import Commit, Decision, Hold, Intent, Planner, Reason, Report, Settings, World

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
        edges: Edges,
        stack: str,
        settings: Settings,
        intents: Sequence[Intent],
        dropped: Sequence[Intent] = (),
        reports: Reports | None = None,
    ) -> None:
        self._edges = edges
        self._check_names = partial(refuse_misspelling, settings, intents, dropped)
        self._released = [each for each in (*intents, *dropped) if is_released(each, settings)]
        self._listed = {each.entry for each in intents if is_released(each, settings)}
        """Released, and still in the stack file."""
        intents, dropped = ([each for each in given if not is_released(each, settings)] for given in (intents, dropped))
        self._release = [partial(release, self._released)]
        steps = rotation_steps(intents)
        world = World(edges.cluster.view(), edges.clock.now(), stack, settings, intents, dropped)
        self._world = replace(world, rotation_steps=steps, reports=reports or {})
        self._converge = [isolated(subject) for subject in subjects_of(intents)]
        self._put_back = [subject.put_back for subject in subjects_of(dropped)]
        self._remove = [subject.remove for subject in subjects_of(dropped)]

    def check(self, client: Client) -> None:
        """Fail if the cluster lacks a CRD or the user a permission."""
        leaving = [*self._world.dropped_intents, *self._released]
        require_needs(client, replace(self._world, cluster=self._edges.cluster.view(), dropped_intents=leaving))

    def preview(self) -> Preview:
        """What a run would do, without doing it. Raises if a dropped entry cannot be taken off the cluster."""
        self._check_names()
        leaving = self.leaving()
        _fail_on_holds(leaving)
        return Preview(self.staying(), [each for each in leaving if each.entry not in self._listed])

    def staying(self) -> list[Decision]:
        released = self._preview(self._release) if self._listed else []
        return [*self._preview(self._converge), *(each for each in released if each.entry in self._listed)]

    def leaving(self) -> list[Decision]:
        return [each for planners in (self._release, self._put_back, self._remove) for each in self._preview(planners)]

    def execute(
        self, progress: Progress, cancelled: Callable[[], bool] = lambda: False, *, converge: bool = True
    ) -> Reports:
        """Without `converge`, the wanted entries are left as they are."""
        clock = self._edges.clock
        deadline = clock.monotonic() + self._world.settings.timeout.total_seconds()

        def phase(planners: Sequence[Planner]) -> list[Decision]:
            with self._loop(planners, cancelled) as loop:
                return loop.run(deadline, progress, cancelled)

        self._check_names()
        _fail_on_holds(self.leaving())
        _fail_on_holds(released := phase(self._release))
        _fail_on_holds(phase(self._put_back))
        decisions = phase(self._converge) if converge else []
        removals = self._preview(self._remove)
        if any(decision.pending for decision in removals):
            deadline = max(deadline, clock.monotonic() + _REMOVAL_SECONDS)
            _fail_on_holds(phase(self._remove))
            # What was removed may have stood in the way, such as the old claim on a host.
            if any(decision.step.reason in (Reason.HOST_CLAIMED, Reason.NAME_TAKEN) for decision in decisions):
                decisions = phase(self._converge)
        else:
            _fail_on_holds(removals)
        return reports_of([*decisions, *(each for each in released if each.entry in self._listed)])

    def _preview(self, planners: Sequence[Planner]) -> list[Decision]:
        with self._loop(planners, lambda: False) as loop:
            return loop.preview()

    @contextmanager
    def _loop(self, planners: Sequence[Planner], cancelled: Callable[[], bool]) -> Iterator[Loop]:
        with self._edges.phase(cancelled) as (writer, prober):
            yield Loop(planners, self._world, self._edges.cluster, writer, prober, self._edges.clock)


def reports_of(decisions: Sequence[Decision]) -> Reports:
    reports: Reports = {}
    for decision in decisions:
        reports.setdefault(decision.entry.section, {})[decision.entry.name] = decision.report()
    return reports


def _fail_on_holds(decisions: Sequence[Decision]) -> None:
    held = [decision for decision in decisions if isinstance(decision.step, Hold | Commit)]
    if held:
        lines = (
            f"{decision.entry} cannot leave the stack ({decision.step.reason}): {decision.step.message}"
            for decision in held
        )
        raise CannotRemoveError("\n".join(dict.fromkeys(lines)))
