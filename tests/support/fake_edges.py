"""What the real loop runs against in tests: no threads, no sleep, and a clock that only the test moves."""

import math
from contextlib import nullcontext

from certshift.engine.loop import Loop
from certshift.engine.progress import Progress
from certshift.engine.subjects import rotation_steps
from certshift.planning import World

SILENT = Progress(lambda line: None)


class FakeEdges:
    """The cluster, writer, prober and clock in one.

    `write` returns the stored object, or only whether it landed. `answer` runs a probe.
    """

    def __init__(self, view, write, answer, now, rest=lambda: None, shuffle=lambda steps: None):
        self.view, self.now = view, now
        self._write, self._answer, self._rest, self._shuffle = write, answer, rest, shuffle
        self.cluster = self.clock = self
        self.writes_per_step = math.inf
        """A step's later writes find their object changed, which leaves the step half made."""
        self._results, self._writes = [], 0

    def phase(self, cancelled):
        self._results = []
        return nullcontext((self, self))

    def follow(self):
        pass

    def fault(self):
        return ""

    def run_all(self, steps):
        self._shuffle(steps)
        for step in steps:
            self._writes = 0
            step()

    def write(self, write):
        self._writes += 1
        landed = self._writes <= self.writes_per_step and self._write(write)
        if isinstance(landed, dict):
            return landed
        return write.obj | {"metadata": write.obj["metadata"] | {"resourceVersion": "new"}} if landed else None

    def announce(self, entry, act, obj):
        pass

    def start(self, probes):
        self._results += [(probe, self._answer(probe)) for probe in probes]

    def results(self, wait):
        results, self._results = self._results, []
        return results

    def monotonic(self):
        return self.now().timestamp()

    def planning(self):
        return nullcontext()

    def rest(self, idle, at_most=None):
        self._rest()


class Rounds:
    """The real loop, one round at a time and with no deadline, so that a test can act between rounds."""

    def __init__(self, planners, edges, intents=(), **world):
        world = World(edges.view(), edges.now(), intents=intents, rotation_steps=rotation_steps(intents), **world)
        self._edges, self._loop = edges, Loop(planners, world, edges, edges, edges, edges)
        self.memory = self._loop.memory

    def next(self, writes_per_step=math.inf):
        self._edges.writes_per_step = writes_per_step
        return self._loop.round(-math.inf, SILENT, lambda: False)
