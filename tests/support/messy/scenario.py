"""One seeded story on a messy cluster: there, a day of edits, and back. The fake cluster and the lab both play it."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from random import Random
from traceback import format_exception

from certshift.engine.run import CannotRemoveError
from tests.support.envoy_model import NEW, OLD
from tests.support.messy import verdicts
from tests.support.messy.clusters import messy_layout
from tests.support.messy.events import random_event
from tests.support.scene import outcomes

THERE = "listenerSet"
HELD_ON_THE_SET = "way back held: NoSafeOrder"


@dataclass(frozen=True)
class Attempt:
    goal: str
    """`listenerSet`, `gateway` or `destroy`."""
    events: dict = field(default_factory=dict)
    """By the number of the write that each follows. Those that the run does not reach follow the run."""
    die_after: int | None = None


class Scenario:
    def __init__(self, seed, unique=lambda name: name):
        self.seed, self.random = seed, Random(seed)
        self.version, self.lag = self.random.choice([OLD, NEW, NEW]), self.random.choice([0, 1, 2])
        self.layout = messy_layout(self.random, unique)
        back = self.random.choice(["gateway", "destroy"])
        self.acts = [self._act(THERE, 2), [Attempt(THERE, self._events(1, 2))], self._act(back, 1)]
        """Each is some troubled runs to one goal. A quiet run then has to reach it."""

    def _act(self, goal, most_kills):
        writes = 9 * len(self.layout.config["apps"])
        kills = [self.random.randint(1, writes) for _ in range(self.random.randint(0, most_kills))]
        return [Attempt(goal, self._events(kill or writes, 1), kill) for kill in (*kills, None)]

    def _events(self, writes, most):
        count = self.random.randint(0, most)
        return {self.random.randint(0, writes): random_event(self.layout, self.random) for _ in range(count)}


def play(scenario, world):
    """Raises if a promise is broken. Returns a count of what happened."""
    tally = Counter(scenarios=1)
    with noting(scenario, world):
        for number, act in enumerate(scenario.acts):
            for attempt in act:
                _attempt(world, attempt, tally)
            try:
                reports = finish(world, act[0].goal)
            except _HeldOnTheSetError:
                # A later route, or a neighbour that went back first, can leave a host with no safe order back.
                return tally + Counter({HELD_ON_THE_SET: 1})
            if number == 0:
                tally += count_outcomes(world, reports)
    return tally


@contextmanager
def noting(scenario, world):
    try:
        yield
    except Exception as error:
        error.add_note(f"seed {scenario.seed} on Envoy Gateway {world.version}, with {scenario.layout.mess}")
        error.add_note("\n".join(world.log[-50:]))
        raise


def _attempt(world, attempt, tally):
    waiting = dict(attempt.events)

    def happen(writes):
        for number in sorted(each for each in waiting if each <= writes):
            event = waiting.pop(number)
            world.log.append(f"!! {event.name} {'/'.join(getattr(event, 'key', ()))}")
            tally[f"event: {event.name}"] += 1
            event(world)

    world.log.append(f"== {attempt.goal}, to be killed after write {attempt.die_after}")
    happen(0)
    # What happens meanwhile may well make a run stop. The next must then carry on.
    with suppress(CannotRemoveError):
        reports = world.run(attempt.goal, happen, attempt.die_after)
        tally["event: kill"] += reports is None
        if reports is not None and len(waiting) == len(attempt.events):
            verdicts.reports_are_true(world, attempt.goal, reports)
    happen(float("inf"))
    world.settle()


def finish(world, goal):
    world.log.append(f"== {goal}, in peace")
    reports = _following_advice(world, goal)
    world.settle()
    held = {world.config["apps"][name]["hostname"] for name, each in reports.items() if each["state"] == "held"}
    verdicts.reports_are_true(world, goal, reports)
    verdicts.others_objects_are_whole(world, goal, held)
    world.expect_all_edits(but=held)
    world.log.append(f"== {goal}, at rest")
    again = world.run(goal)
    assert (outcomes(again), world.writes) == (outcomes(reports), []), "a second run must change nothing"
    return reports


class _HeldOnTheSetError(AssertionError):
    pass


def _following_advice(world, goal):
    """Listeners that shared a certificate had no HTTP/2, and the stack file has to accept going back to that."""
    try:
        reports = world.run(goal)
        holds = str(list(outcomes(reports).values()))
        if goal == THERE or not ("Http2WouldBeLost" in holds or "NoSafeOrder" in holds):
            return reports
    except CannotRemoveError as error:
        holds = str(error)
        if not ("Http2WouldBeLost" in holds or "NoSafeOrder" in holds):
            raise
    if "NoSafeOrder" in holds:
        raise _HeldOnTheSetError(holds)
    for entry in world.config["apps"].values():
        entry["allowHttp1"] = True
    world.run("gateway")
    return world.run(goal)


def count_outcomes(world, reports):
    tally = Counter()
    for name, outcome in outcomes(reports).items():
        moved = outcome == "onListenerSet"
        tally.update(["hosts", "moved" if moved else f"held: {outcome}"])
        entry = world.config["apps"][name]
        if moved or not verdicts.has_no_safe_order(world, entry["hostname"], entry["namespace"]):
            tally["movable"] += 1
    return tally


def play_all(play_one, seeds, processes):
    """Side by side. Returns the total, and what went wrong for each seed."""
    tally, faults = Counter(), {}
    with ProcessPoolExecutor(processes, get_context("fork")) as pool:
        for seed, (counted, fault) in zip(seeds, pool.map(partial(_told, play_one), seeds), strict=True):
            tally += counted
            faults |= {seed: fault} if fault else {}
    return tally, faults


def _told(play_one, seed):
    try:
        return play_one(seed), ""
    except Exception as error:
        return Counter(), "".join(format_exception(error))


def summary(tally):
    share = tally["moved"] / max(tally["movable"], 1)
    lines = [
        f"{tally['scenarios']} scenarios, {tally['hosts']} hosts, {tally['moved']} moved",
        f"{share:.1%} of the {tally['movable']} hosts with a safe order moved",
    ]
    return "\n".join(lines + [f"  {key}: {count}" for key, count in sorted(tally.items()) if ": " in key])
