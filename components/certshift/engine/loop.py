"""Observe, decide, act, until every entry is done or held."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from certshift.engine.events import record_event
from certshift.engine.progress import Progress
from certshift.errors import CertshiftError
from certshift.kube.cache import Cache
from certshift.kube.client import RefusedError, UnavailableError
from certshift.kube.objects import Obj, name_of, namespace_of
from certshift.kube.writes import Create, Write
from certshift.planning import Act, Decision, Entry, Hold, Memory, Planner, Probe, Wait, World

_WORKERS = 8
_TICK_SECONDS = 0.1
_LULL_SECONDS = 0.05
_REST_PER_WORK = 12
_LONGEST_REST_SECONDS = 1.5
_GRACE_SECONDS = 45
"""How long an entry may take, past the deadline, to reach a state that is fit to be left."""
_PREVIEW_PROBE_ROUNDS = 4


class CancelledError(CertshiftError):
    def __init__(self) -> None:
        super().__init__("Stopped on request. Traffic is unharmed, and the next `pulumi up` carries on from here.")


class Loop:
    """One phase of a run."""

    def __init__(self, cache: Cache, world: World, planners: Sequence[Planner]) -> None:
        self._cache = cache
        self._planners = planners
        self._memory = Memory()
        self._world = replace(world, memory=self._memory)
        self._probing: dict[Probe[Any], Future[Any]] = {}
        self._probe_due: dict[Probe[Any], float] = {}

    def preview(self) -> list[Decision]:
        """The decisions as they stand, after the probes that they ask for. Nothing is written."""
        with ThreadPoolExecutor(_WORKERS * 2) as pool:
            for _ in range(_PREVIEW_PROBE_ROUNDS):
                decisions = self._decide()
                if not (probes := _probes(decisions)):
                    return decisions
                for probe, result in zip(probes, pool.map(self._run_probe, probes), strict=True):
                    self._memory.results.setdefault(probe, []).append(result)
        return self._decide()

    def run(self, deadline: float, progress: Progress, cancelled: Callable[[], bool]) -> list[Decision]:
        writers, probers = ThreadPoolExecutor(_WORKERS), ThreadPoolExecutor(_WORKERS * 2)
        # Events have threads of their own, so that no step waits behind them.
        recorders = ThreadPoolExecutor(2)
        try:
            while not cancelled():
                self._cache.changed.clear()
                started, work_before = time.monotonic(), time.thread_time()
                try:
                    decisions = [self._limit(decision, started - deadline) for decision in self._decide()]
                except UnavailableError as error:
                    if started > deadline:
                        raise
                    progress.say(f"waiting: {error}")
                    time.sleep(_TICK_SECONDS)
                    continue
                longest_rest = min((time.thread_time() - work_before) * _REST_PER_WORK, _LONGEST_REST_SECONDS)
                progress.follow(decisions)
                if not any(decision.pending for decision in decisions):
                    return decisions
                self._cache.follow()
                self._start_probes(probers, decisions)
                landed = self._act(writers, decisions, progress, cancelled)
                for step in landed:
                    recorders.submit(record_event, self._cache.client, *step)
                if not landed:
                    self._cache.changed.wait(max(_TICK_SECONDS, longest_rest))
                self._wait_for_a_lull(time.monotonic() + longest_rest)
            raise CancelledError
        finally:
            for pool in (writers, recorders):
                pool.shutdown(wait=not cancelled(), cancel_futures=cancelled())
            probers.shutdown(wait=False, cancel_futures=True)

    def _wait_for_a_lull(self, latest: float) -> None:
        """A round for each change of a burst would take a small machine from the controllers that are making it."""
        while (left := latest - time.monotonic()) > 0:
            self._cache.changed.clear()
            if not self._cache.changed.wait(min(left, _LULL_SECONDS)):
                return

    def _decide(self) -> list[Decision]:
        for probe in [probe for probe, future in self._probing.items() if future.done()]:
            results = self._memory.results.setdefault(probe, [])
            results.append(self._probing.pop(probe).result())
            self._probe_due[probe] = time.monotonic() + min(0.2 * len(results), 2)
        return self._plan(datetime.now(UTC))

    def _plan(self, now: datetime) -> list[Decision]:
        world = replace(self._world, cluster=self._cache.view(), now=now)
        decisions = []
        for planner in self._planners:
            for decision in planner(world):
                self._memory.note(decision, world.now)
                decisions.append(decision)
        return decisions

    def _limit(self, decision: Decision, overdue: float) -> Decision:
        """Turn a step that may not go on into a hold. The planner first gets one round in which to start a rollback."""
        if not decision.pending:
            return decision
        stop = self._memory.stops.get(decision.entry)
        if stop is None:
            if overdue <= 0 or (decision.finishing and overdue <= _GRACE_SECONDS):
                return decision
            self._memory.stops[decision.entry] = _timed_out(decision, self._cache.fault())
            return replace(decision, step=Wait(decision.step.reason, decision.step.message))
        if (decision.rollback or decision.finishing) and overdue <= _GRACE_SECONDS and not self._refused(decision):
            return decision
        if decision.rollback:
            stop = replace(stop, cause=f"{stop.cause}. Going back is unfinished: {decision.step.message}")
        held = replace(decision, step=stop)
        self._memory.decisions[decision.entry] = held
        return held

    def _refused(self, decision: Decision) -> bool:
        return (decision.entry, decision.step.reason) in self._memory.refused

    def _start_probes(self, pool: ThreadPoolExecutor, decisions: Sequence[Decision]) -> None:
        for probe in _probes(decisions):
            if probe not in self._probing and self._probe_due.get(probe, 0) <= time.monotonic():
                self._probing[probe] = pool.submit(self._run_probe, probe)
                self._probing[probe].add_done_callback(lambda _: self._cache.changed.set())

    def _run_probe(self, probe: Probe[Any]) -> Any:
        return probe.run(self._cache.client)

    def _act(
        self, pool: ThreadPoolExecutor, decisions: Sequence[Decision], progress: Progress, cancelled: Callable[[], bool]
    ) -> list[tuple[Entry, Act, Obj]]:
        """Make this round's writes. Returns the steps that landed, each with the last object that it wrote."""
        acts = [(decision, decision.step) for decision in decisions if isinstance(decision.step, Act)]
        if acts and (fault := self._cache.fault()):
            # A write is guarded by its own object only, and was decided on others that may now be stale.
            progress.say(f"waiting: {fault}")
            return []
        futures = [pool.submit(self._apply, decision, act, progress, cancelled) for decision, act in acts]
        landed = []
        for (decision, act), future in zip(acts, futures, strict=True):
            while not cancelled():
                try:
                    if stored := future.result(_TICK_SECONDS):
                        landed.append((decision.entry, act, stored))
                    break
                except TimeoutError:
                    continue
        return landed

    def _apply(self, decision: Decision, act: Act, progress: Progress, cancelled: Callable[[], bool]) -> Obj | None:
        """The last object written, if the whole step landed."""
        stored = None
        try:
            for write in act.writes:
                if cancelled() or (stored := self._write(write)) is None:
                    return None
        except UnavailableError as error:
            progress.say(f"{decision.entry}: waiting: {error}")
            return None
        except RefusedError as error:
            hold = Hold("WriteRefused", str(error), "lift what refuses the write, then run `pulumi up` again")
            self._memory.stops.setdefault(decision.entry, hold)
            self._memory.refused.add((decision.entry, act.reason))
            return None
        progress.step(decision.entry, act)
        return stored

    def _write(self, write: Write) -> Obj | None:
        """The object written, or None if it had changed since the planner saw it."""
        client, kind, obj = self._cache.client, write.kind, write.obj
        try:
            stored = client.write(write)
        except RefusedError as error:
            if error.code != 409 and (error.code != 404 or isinstance(write, Create)):
                raise
            self._cache.record(kind, obj, client.get(kind, namespace_of(obj), name_of(obj)))
            return None
        self._cache.record(kind, obj, stored)
        return stored or obj


def _probes(decisions: Sequence[Decision]) -> list[Probe[Any]]:
    waits = (decision.step for decision in decisions if isinstance(decision.step, Wait))
    return list(dict.fromkeys(probe for wait in waits for probe in wait.probes))


def _timed_out(decision: Decision, fault: str) -> Hold:
    return Hold(
        decision.step.reason,
        f"The timeout passed at this step: {decision.step.message.rstrip('.')}" + (f" ({fault})" if fault else ""),
        "look at what it waits for, then run `pulumi up` again; raise certshift:timeout if it is only slow",
    )
