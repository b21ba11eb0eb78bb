"""Steady commands to a primary and its replica from clients that never retry, while the replication link is cut."""

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from certshift_lab.load import Sample
from certshift_lab.stand_ins.valkey_client import Connection, trusting
from certshift_lab.stand_ins.valkey_pod import ValkeyPod
from certshift_lab.valkey_site import ValkeySite
from certshift_lab.waiting import until

NEW_CONNECTION, KEPT_CONNECTION, REPLICATION = "new connection", "kept connection", "replication link"
_PAUSE_SECONDS = 0.04
_CUT_SECONDS = 0.3
_LONGEST_SECONDS = 600


class ValkeyLoad:
    """`roots` gives the PEM that clients trust at this moment. The pods must not be replaced meanwhile."""

    def __init__(self, site: ValkeySite, name: str, roots: Callable[[], bytes]) -> None:
        self.timeline: list[Sample] = []
        self._site, self._name, self._roots = site, name, roots
        self._primary, self._replica = site.pods(name)
        self._numbers = itertools.count()
        self._written: list[str] = []
        self._stopping = threading.Event()
        self._stack = ExitStack()
        self._began = time.monotonic()

    def __enter__(self) -> Self:
        primary, replica, self._cutter = (
            self._stack.enter_context(self._connect(pod)) for pod in (self._primary, self._replica, self._replica)
        )
        self._start("primary", KEPT_CONNECTION, lambda: self._write(primary), _PAUSE_SECONDS)
        self._start("replica", KEPT_CONNECTION, lambda: replica.call("DBSIZE"), _PAUSE_SECONDS)
        self._start("primary", NEW_CONNECTION, self._write_anew, _PAUSE_SECONDS)
        self._start("replica", NEW_CONNECTION, self._read_anew, _PAUSE_SECONDS)
        self._start("replica", REPLICATION, self._cut_link, _CUT_SECONDS)
        self._stack.callback(self._stopping.set)
        self.wait_for_round()
        return self

    def __exit__(self, error_type: object, *rest: object) -> None:
        with self._stack:
            if error_type is None:
                self.wait_for_round()

    def __str__(self) -> str:
        first = "".join(
            f"\n  {each.time:.2f} s, {each.host}, {each.client}: {each.cause}" for each in self.failures[:5]
        )
        return f"{len(self.failures)} of {len(self.timeline)} failed{first}"

    @property
    def failures(self) -> list[Sample]:
        return [sample for sample in self.timeline if sample.cause]

    def now(self) -> float:
        return time.monotonic() - self._began

    def wait_for_round(self) -> None:
        """Until each of the five clients has finished something that it began after this call."""
        since = self.now()
        until(lambda: len({(s.host, s.client) for s in self.timeline[:] if s.time >= since}) == 5, "a round of load")

    def replica_has_every_write(self) -> bool:
        with self._connect(self._replica) as replica:
            return set(self._written) <= set(replica.call("KEYS", "load:*"))

    def _start(self, host: str, client: str, request: Callable[[], object], pause: float) -> None:
        def work() -> None:
            while not self._stopping.wait(pause) and self.now() < _LONGEST_SECONDS:
                sent, cause = self.now(), None
                try:
                    request()
                except OSError as error:
                    cause = str(error) or type(error).__name__
                self.timeline.append(Sample(sent, host, client, cause))

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        self._stack.callback(thread.join)

    def _connect(self, pod: ValkeyPod) -> Connection:
        return Connection(pod.address, trusting(self._roots()), self._site.server_name(self._name))

    def _write(self, connection: Connection) -> None:
        key = f"load:{next(self._numbers)}"
        connection.call("SET", key, 1)
        self._written.append(key)

    def _write_anew(self) -> None:
        with self._connect(self._primary) as connection:
            self._write(connection)

    def _read_anew(self) -> None:
        with self._connect(self._replica) as connection:
            connection.call("DBSIZE")

    def _cut_link(self) -> None:
        """An open link outlives any change of certificates, so only a new one shows that the two trust each other."""
        seen = self._replica.log.stat().st_size
        self._cutter.call("CLIENT", "KILL", "TYPE", "primary")
        until(lambda: self._cutter.info("replication")["master_link_status"] == "up", "replication to resume")
        # The replica tries again by itself, and only its log tells of the attempts that failed.
        for line in self._replica.log.read_bytes()[seen:].decode().splitlines():
            if ("certificate verify failed" in line or "unknown ca" in line) and "accepting a client" not in line:
                raise ConnectionError(line.partition(" # ")[2])
