"""Observe, decide, act, until every entry is done or held."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from certshift.engine.edges import Clock, Cluster, Prober, Writer
from certshift.engine.progress import Progress
from certshift.errors import CertshiftError
from certshift.kube.client import FailingError, RefusedError, UnavailableError
from certshift.kube.objects import Obj, describe, differences, dig
from certshift.kube.writes import Delete, Patch, Write
from certshift.planning import Act, Decision, Entry, Hold, Memory, Planner, Probe, Reason, Wait, World

_GRACE_SECONDS = 45
"""How long an entry may take, past the deadline, to reach a state that is fit to be left."""
_PREVIEW_PROBE_ROUNDS = 6
"""`patch` reaches the commit of a drain only after five rounds of probes."""
_TRIES = 3
"""For a write that fails while the API server is well, since a webhook may only be restarting."""


class Loop:
    """One phase of a run."""

    def __init__(
        self, planners: Sequence[Planner], world: World, cluster: Cluster, writer: Writer, prober: Prober, clock: Clock
    ) -> None:
        self._planners, self._cluster, self._clock = planners, cluster, clock
        self._writer, self._prober = writer, prober
        self.memory = Memory(started=clock.now())
        self._world = replace(world, memory=self.memory)

    def preview(self) -> list[Decision]:
        """The decisions as they stand, after the probes that they ask for. Nothing is written."""
        decisions = self._decide()
        held = 0
        # An entry that is held gives up its turn in the next round.
        while held < (held := sum(isinstance(each.step, Hold) for each in decisions)) and _in_line(decisions):
            decisions = self._decide()
        for _ in range(_PREVIEW_PROBE_ROUNDS):
            if probes := _probes(decisions):
                self._prober.start(probes)
                decisions = self._decide(wait=True)
        return decisions

    def run(self, deadline: float, progress: Progress, cancelled: Callable[[], bool]) -> list[Decision]:
        while not cancelled():
            overdue = self._clock.monotonic() - deadline
            try:
                decisions = self.round(overdue, progress, cancelled)
            except UnavailableError as error:
                if overdue > 0:
                    raise
                progress.say(f"waiting: {error}")
                self._clock.rest(idle=True)
                continue
            if not any(decision.pending for decision in decisions):
                return decisions
        raise CertshiftError("Stopped on request. Traffic is unharmed, and the next `pulumi up` carries on from here.")

    def round(self, overdue: float, progress: Progress, cancelled: Callable[[], bool]) -> list[Decision]:
        """Decide once. Then probe, write and rest, unless every entry is done or held."""
        with self._clock.planning():
            decisions = [self._limit(decision, overdue) for decision in self._decide()]
        progress.follow(decisions)
        if any(decision.pending for decision in decisions):
            self._cluster.follow()
            self._prober.start(_probes(decisions))
            landed = self._act(decisions, progress, cancelled)
            self._clock.rest(idle=not landed, at_most=_timers_end(decisions))
        return decisions

    def _decide(self, *, wait: bool = False) -> list[Decision]:
        for probe, result in self._prober.results(wait=wait):
            self.memory.results.setdefault(probe, []).append(result)
        world = replace(self._world, cluster=self._cluster.view(), now=self._clock.now())
        decisions = []
        for planner in self._planners:
            for decision in planner(world):
                self.memory.note(decision, world.now)
                decisions.append(decision)
        return decisions

    def _limit(self, decision: Decision, overdue: float) -> Decision:
        """Turn a step that may not go on into a hold. The planner first gets one round in which to start a rollback."""
        if not decision.pending:
            return decision
        stop = self.memory.stops.get(decision.entry)
        if stop is None:
            if overdue <= 0 or (decision.finishing and overdue <= _GRACE_SECONDS):
                return decision
            fault = self._cluster.fault() or self.memory.failures.get(decision.entry, [""])[-1]
            self.memory.stops[decision.entry] = _timed_out(decision, fault)
            return replace(decision, step=Wait(decision.step.reason, decision.step.message))
        refusal = self.memory.refused.get((decision.entry, decision.step.reason))
        # An entry that spent its grace on finishing needs another to go back.
        if (decision.rollback or decision.finishing) and overdue <= 2 * _GRACE_SECONDS and not refusal:
            return decision
        if decision.rollback:
            untaken = f"the step {decision.step.reason} was not taken" if isinstance(decision.step, Act) else ""
            why = refusal.cause if refusal else untaken or decision.step.message
            stop = replace(stop, cause=f"{stop.cause}. Going back is unfinished: {why}")
        held = replace(decision, step=stop)
        self.memory.decisions[decision.entry] = held
        return held

    def _act(self, decisions: Sequence[Decision], progress: Progress, cancelled: Callable[[], bool]) -> bool:
        """Make this round's writes. Returns whether any step landed."""
        acts = [(decision, decision.step) for decision in decisions if isinstance(decision.step, Act)]
        if acts and (fault := self._cluster.fault()):
            # A write is guarded by its own object only, and was decided on others that may now be stale.
            progress.say(f"waiting: {fault}")
            return False
        landed: list[tuple[Entry, Act, Obj]] = []

        def take(decision: Decision, act: Act) -> None:
            if stored := self._apply(decision, act, progress, cancelled):
                landed.append((decision.entry, act, stored))

        self._writer.run_all([partial(take, *each) for each in acts])
        for entry, act, stored in landed:
            if act.announced:
                self._writer.announce(entry, act, stored)
        return bool(landed)

    def _apply(self, decision: Decision, act: Act, progress: Progress, cancelled: Callable[[], bool]) -> Obj | None:
        """The last object written, if the whole step landed."""
        noted: Obj | None = None
        try:
            for write in act.writes:
                if cancelled() or (stored := self._writer.write(write)) is None:
                    return None
                if hold := _not_kept(write, stored):
                    self._refuse(decision.entry, act, hold)
                    return None
                self.memory.written[describe(write.obj)] = self._clock.now()
                noted = noted if noted and isinstance(write, Delete) else stored
        except (UnavailableError, RefusedError) as error:
            failures = self.memory.failures.setdefault(decision.entry, [])
            failures.append(str(error))
            if isinstance(error, RefusedError) or (isinstance(error, FailingError) and len(failures) >= _TRIES):
                fix = "lift what refuses the write, then run `pulumi up` again"
                self._refuse(decision.entry, act, Hold("WriteRefused", str(error), fix))
            else:
                progress.say(f"{decision.entry}: waiting: {error}")
            return None
        self.memory.failures.pop(decision.entry, None)
        self.memory.changed[decision.entry] = act.reason
        together = tuple(each for share in act.shares for each in share)
        self.memory.written_with.update({(each, act.reason): together for each in together})
        progress.step(decision.entry, act)
        return noted

    def _refuse(self, entry: Entry, act: Act, hold: Hold) -> None:
        """A refused write for many is tried again in halves, until only those that it was refused for are left."""
        self.memory.failures.pop(entry, None)
        if len(act.shares) > 1:
            self.memory.most_shares[entry, act.reason] = len(act.shares) // 2
            return
        self.memory.most_shares.pop((entry, act.reason), None)
        for each in [each for share in act.shares for each in share] or [entry]:
            self.memory.refused[each, act.reason] = hold
            if not act.optional:
                self.memory.stops.setdefault(each, hold)


def _not_kept(write: Write, stored: Obj) -> Hold | None:
    """A patch that changed nothing would be asked for again in every round."""
    seen, now = (dig(each, "metadata", "resourceVersion") for each in (write.obj, stored))
    if not isinstance(write, Patch) or seen != now or not (fields := list(differences(stored, write.changes))):
        return None
    cause = f"The API server took a write to {describe(stored)}, and did not keep {', '.join(fields)}"
    return Hold(Reason.WRITE_NOT_KEPT, cause, "find the webhook that resets it, or give the stack file that value")


def _in_line(decisions: Sequence[Decision]) -> bool:
    return any(decision.step.reason == Reason.NEXT_WAVE for decision in decisions)


def _probes(decisions: Sequence[Decision]) -> list[Probe[Any]]:
    waits = (decision.step for decision in decisions if isinstance(decision.step, Wait))
    return list(dict.fromkeys(probe for wait in waits for probe in wait.probes))


def _timers_end(decisions: Sequence[Decision]) -> float:
    timers = (each.step.seconds_left for each in decisions if isinstance(each.step, Wait))
    return max(filter(None, timers), default=math.inf)


def _timed_out(decision: Decision, fault: str) -> Hold:
    return Hold(
        decision.step.reason,
        f"The timeout passed at this step: {decision.step.message.rstrip('.')}" + (f" ({fault})" if fault else ""),
        "look at what it waits for, then run `pulumi up` again; raise certshift:timeout if it is only slow",
    )
