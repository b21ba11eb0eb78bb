"""Steady load from clients that never retry, with a record of every request."""

import asyncio
import ipaddress
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from certshift_lab import namespace
from certshift_lab.addresses import LAB_NETWORK
from certshift_lab.client import HTTP1, HTTP2, REQUEST_ERRORS, TIMEOUT_SECONDS, Connection, Response, tls_context
from certshift_lab.errors import LabError
from certshift_lab.waiting import until

NEW_CONNECTION, KEEP_ALIVE, MULTIPLEXED = CLIENTS = ("new connection", "HTTP/1.1 keep-alive", "HTTP/2")
DEFAULT_REQUESTS_PER_SECOND = 200
SHORTEST_DEFAULT_PAUSE = 0.03


@dataclass(frozen=True, slots=True)
class Sample:
    """One request. `time` is when it was sent, in seconds since the load began. `cause` is None if it was good."""

    time: float
    host: str
    client: str
    cause: str | None
    status: int | None = None
    alpn: str | None = None
    serial: int | None = None
    body: str = ""


def fault_in(response: Response, status: int, body: str | None) -> str | None:
    if response.status != status:
        return f"status {response.status}"
    if status == 200 and body is not None and response.body != body:
        return f"answered by {response.body[:80]!r}"
    return None


class Load:
    """Three clients per host, for as long as the `with` block lasts. They use TLS unless the port is 80.

    `expect` gives a host's status where it is not 200, and `bodies` the body of its 200. `pause` is each client's rest
    between requests. A load that reaches a bound stops and raises on exit, since the rest went unobserved.
    """

    def __init__(
        self,
        address: str,
        hostnames: Iterable[str],
        ca_file: Path,
        *,
        port: int = 443,
        path: str = "/",
        expect: Mapping[str, int] | None = None,
        bodies: Mapping[str, str] | None = None,
        pause: float | None = None,
        identity: Path | None = None,
        max_requests: int = 1_000_000,
        max_seconds: float = 3600,
    ) -> None:
        self.switch_to(address)
        self._clients = [(host, client) for host in dict.fromkeys(hostnames) for client in CLIENTS]
        if not self._clients:
            raise LabError("a load needs at least one hostname")
        self._port, self._path = port, path
        self._expect, self._bodies = dict(expect or {}), dict(bodies or {})
        gentle_pause = max(SHORTEST_DEFAULT_PAUSE, len(self._clients) / DEFAULT_REQUESTS_PER_SECOND)
        self._pause = gentle_pause if pause is None else pause
        self._max_requests, self._max_seconds = max_requests, max_seconds
        self._http1 = tls_context(ca_file, [HTTP1], identity)
        self._http2 = tls_context(ca_file, [HTTP2, HTTP1], identity)
        self._last_sent = dict.fromkeys(self._clients, -1.0)
        self._begun = 0
        self._stopping = False
        self._ended: Future[None] = Future()
        self.timeline: list[Sample] = []

    def switch_to(self, address: str) -> None:
        """As when DNS changes: each client connects there for its next request."""
        target = ipaddress.ip_address(address)
        if not (target.is_loopback or (target in LAB_NETWORK and namespace.is_inside())):
            raise LabError(f"load goes only to loopback or into the lab, and {address} is neither")
        self._address = address

    @property
    def sent(self) -> int:
        return len(self.timeline)

    @property
    def failures(self) -> list[Sample]:
        return [sample for sample in self.timeline if sample.cause]

    @property
    def failed(self) -> int:
        return len(self.failures)

    def now(self) -> float:
        """The present moment on the timeline's clock."""
        return time.monotonic() - self._started

    def __repr__(self) -> str:
        causes = Counter(f"{each.host}, {each.client}: {each.cause}" for each in self.failures)
        details = "".join(f"; {count} x {cause}" for cause, count in causes.most_common(6))
        return f"<Load: {self.failed} of {self.sent} failed{details}>"

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        threading.Thread(target=self._run, daemon=True).start()
        try:
            self.wait_for_round()
        except BaseException:
            self._stopping = True
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self.wait_for_round()
        finally:
            self._stopping = True
        if kind is None:
            self._ended.result()

    def wait_for_round(self) -> None:
        """Wait until every client has the outcome of a request that it sent after this call."""
        since = self.now()

        def done() -> bool:
            if self._ended.done():
                self._ended.result()
            return min(self._last_sent.values()) >= since

        until(done, "every client of the load", timeout=3 * TIMEOUT_SECONDS + 2 * self._pause)

    def _run(self) -> None:
        async def drive_all() -> None:
            stagger = self._pause / len(self._clients)
            await asyncio.gather(*(self._drive(*each, turn * stagger) for turn, each in enumerate(self._clients)))

        try:
            asyncio.run(drive_all())
        except Exception as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    async def _drive(self, host: str, client: str, delay: float) -> None:
        tls = None if self._port == 80 else self._http2 if client == MULTIPLEXED else self._http1
        connection: Connection | None = None
        address = self._address
        await asyncio.sleep(delay)
        try:
            while not self._stopping:
                sent = self._begin_request()
                try:
                    async with asyncio.timeout(TIMEOUT_SECONDS):
                        if connection is None or not connection.reusable or address != self._address:
                            _close(connection)
                            address = self._address
                            connection = await Connection.open(address, self._port, host, tls)
                        response = await connection.get(self._path)
                except REQUEST_ERRORS as error:
                    sample = Sample(sent, host, client, f"{type(error).__name__}: {error}".removesuffix(": "))
                else:
                    cause = fault_in(response, self._expect.get(host, 200), self._bodies.get(host))
                    sample = Sample(
                        sent, host, client, cause, response.status, response.alpn, response.serial, response.body[:80]
                    )
                if client == NEW_CONNECTION or sample.status is None:
                    _close(connection)
                self.timeline.append(sample)
                self._last_sent[host, client] = sent
                await asyncio.sleep(self._pause)
        finally:
            _close(connection)

    def _begin_request(self) -> float:
        self._begun += 1
        if self._begun > self._max_requests or self.now() > self._max_seconds:
            raise LabError(f"the load reached its bound of {self._max_requests} requests or {self._max_seconds:g} s")
        return self.now()


def _close(connection: Connection | None) -> None:
    if connection is not None:
        connection.close()
