"""The loop's edges on a real cluster: threads, sleep and the API server."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from certshift.kube.cache import Cache
from certshift.kube.client import RefusedError
from certshift.kube.kinds import EVENT
from certshift.kube.objects import Obj, name_of, namespace_of, owner_reference
from certshift.kube.writes import Create, Write
from certshift.planning import Act, Entry, Probe

_WORKERS = 8
_TICK_SECONDS = 0.1
_SHORTEST_LULL_SECONDS = 0.05
_LONGEST_LULL_SECONDS = 0.25
_PAUSE_SECONDS = 0.2
_REST_PER_WORK = 12
_LONGEST_REST_SECONDS = 1.5


class Live:
    def __init__(self, cache: Cache, redact: Callable[[str], str] = str) -> None:
        self.cluster, self._redact = cache, redact
        self.clock = _Clock(cache.changed)

    @contextmanager
    def phase(self, cancelled: Callable[[], bool]) -> Iterator[tuple["_Writer", "_Prober"]]:
        # Events have threads of their own, so that no step waits behind them.
        writers, recorders, probers = map(ThreadPoolExecutor, (_WORKERS, 2, _WORKERS * 2))
        try:
            yield _Writer(self.cluster, writers, recorders, cancelled, self._redact), _Prober(self.cluster, probers)
        finally:
            for pool in (writers, recorders):
                pool.shutdown(wait=not cancelled(), cancel_futures=cancelled())
            probers.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class _Writer:
    cache: Cache
    writers: Executor
    recorders: Executor
    cancelled: Callable[[], bool]
    redact: Callable[[str], str]

    def run_all(self, steps: Sequence[Callable[[], None]]) -> None:
        for future in [self.writers.submit(step) for step in steps]:
            while futures.wait([future], _TICK_SECONDS).not_done:
                if self.cancelled():
                    return
            future.result()

    def write(self, write: Write) -> Obj | None:
        client, kind, obj = self.cache.client, write.kind, write.obj
        try:
            stored = client.write(write)
        except RefusedError as error:
            if error.code != 409 and (error.code != 404 or isinstance(write, Create)):
                raise
            self.cache.record(kind, obj, client.get(kind, namespace_of(obj), name_of(obj)))
            return None
        self.cache.record(kind, obj, stored)
        return stored or obj

    def announce(self, entry: Entry, act: Act, obj: Obj) -> None:
        """A Kubernetes Event, so that `kubectl describe` tells what happened to an object."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event = {
            "metadata": {"generateName": f"{name_of(obj)[:40].rstrip('.-')}-"},
            "involvedObject": owner_reference(obj) | {"namespace": namespace_of(obj)},
            "type": "Normal",
            "reason": act.reason,
            "message": self.redact(f"{entry}: {act.message}")[:1024],
            "source": {"component": "certshift"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        # An Event only informs. Its loss must not stop a change that is under way, so nothing asks for the result.
        self.recorders.submit(self.cache.client.request, "POST", EVENT.path(namespace_of(obj) or "default"), body=event)


class _Prober:
    """Runs each probe once at a time. Unless the loop waits for its results, it pauses longer after each."""

    def __init__(self, cache: Cache, pool: Executor) -> None:
        self._cache, self._pool = cache, pool
        self._running: dict[Probe[Any], Future[Any]] = {}
        self._runs: Counter[Probe[Any]] = Counter()
        self._due: dict[Probe[Any], float] = {}

    def start(self, probes: Sequence[Probe[Any]]) -> None:
        for probe in probes:
            # One that is nearly due waits in its thread, since another round only to start it would cost more.
            if probe not in self._running and (due := self._due.get(probe, 0)) <= time.monotonic() + _PAUSE_SECONDS:
                self._running[probe] = self._pool.submit(self._run, probe, due)
                self._running[probe].add_done_callback(lambda _: self._cache.changed.set())

    def _run(self, probe: Probe[Any], due: float) -> Any:
        time.sleep(max(due - time.monotonic(), 0))
        return probe.run(self._cache.client)

    def results(self, *, wait: bool) -> Iterator[tuple[Probe[Any], Any]]:
        for probe in [probe for probe, future in self._running.items() if wait or future.done()]:
            self._runs[probe] += 1
            self._due[probe] = 0 if wait else time.monotonic() + min(_PAUSE_SECONDS * self._runs[probe], 2)
            yield probe, self._running.pop(probe).result()


class _Clock:
    def __init__(self, changed: threading.Event) -> None:
        self._changed, self._work = changed, 0.0

    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    @contextmanager
    def planning(self) -> Iterator[None]:
        self._changed.clear()
        before = time.thread_time()
        yield
        self._work = time.thread_time() - before

    def rest(self, *, idle: bool, at_most: float = math.inf) -> None:
        longest = min(self._work * _REST_PER_WORK, _LONGEST_REST_SECONDS, at_most)
        if idle:
            self._changed.wait(max(_TICK_SECONDS, longest))
        # A round for each change of a burst would take a small machine from the controllers that are making it.
        latest, lull = time.monotonic() + longest, min(max(self._work, _SHORTEST_LULL_SECONDS), _LONGEST_LULL_SECONDS)
        while (left := latest - time.monotonic()) > 0:
            self._changed.clear()
            if not self._changed.wait(min(left, lull)):
                return
