"""The gRPC client for each cluster that an operator manages, kept current as its certificate changes."""

import atexit
import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Self

from cryptography.x509.oid import ExtendedKeyUsageOID

from certshift.certs.material import allows, chain_fault, key_type
from certshift.cluster.model import CLIENT_SECRET, SERVER_NAME, TRUST
from certshift.errors import CertshiftError, ClusterError
from certshift.kube.client import Client
from certshift.kube.config import Target
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import Obj, describe, dig
from certshift.probes.grpc_channel import (
    MAX_CHANNELS,
    ChannelOptions,
    Credentials,
    GrpcClient,
    expiry_fault,
    key_fault,
    read_credentials,
)
from certshift.resolver.lease import Reporter
from certshift.resolver.retired import Retired

if TYPE_CHECKING:
    import grpc

RETRY_SECONDS = 10
_TICK_SECONDS = 1
_LEASES_TO_GIVE_UP = 4096
_CLOCK_SKEW = timedelta(minutes=5)
_log = logging.getLogger("certshift.resolver")


class ClientUnavailableError(CertshiftError):
    """The cluster has no usable client certificate yet. Try again in `retry_after` seconds, with no backoff."""

    retry_after = RETRY_SECONDS


@dataclass(frozen=True)
class ClusterTarget:
    """A cluster to call. The defaults are the names that a `clusters` entry gives its objects."""

    namespace: str
    name: str
    address: str = field(default="", compare=False)
    """`HOST:PORT`, for `ClientResolver.channel`."""
    tls: bool = True
    server_name: str = ""
    """What the server's certificate must be for, whatever address is dialled."""
    secret_name: str = ""
    """The Secret with the client's certificate and key."""
    trust_name: str | None = ""
    """The ConfigMap whose `ca.crt` has the roots. If it is None, or absent at first, the Secret's `ca.crt` is used."""
    uid: str = ""
    """Give the cluster's UID, and one that is made again under the same name inherits nothing."""


@dataclass(eq=False)
class _Slot:
    target: ClusterTarget
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held while the API server is asked, so only a first call and the resolver's own thread may take it."""
    client: GrpcClient | None = None
    sources: list[Obj] = field(default_factory=list)
    """The metadata of the Secret and the bundle that `client` was built from."""
    bundle: bytes = b""
    address: str = ""
    """Where `channel` last dialled."""
    holder: str = field(default_factory=lambda: secrets.token_hex(4))
    """Ends its Lease's name, so that giving that up cannot take a successor's."""
    due: float = float("-inf")
    fault: str = ""
    ended: bool = False


@dataclass(frozen=True)
class _Channel:
    client: GrpcClient
    address: str


_Old = _Slot | GrpcClient | _Channel


class ClientResolver:
    """Ask it before each call. Safe across threads, and only the first call for a cluster waits for the API server.

    A thread re-reads each Secret every `refresh` seconds. A replaced client is closed after `grace` seconds. With
    `report`, a Lease beside each Secret tells a CA rotation what this process has loaded. A client keeps at most
    `max_channels` channels.
    """

    def __init__(
        self,
        kubeconfig: str = "",
        context: str = "",
        *,
        refresh: float = 60,
        grace: float = 60,
        report: bool = True,
        options: ChannelOptions = (),
        max_channels: int = MAX_CHANNELS,
        api: Client | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if refresh <= 0 or grace < 0:
            raise ValueError(f"refresh must be above 0 and grace at least 0, not {refresh} and {grace}")
        if max_channels < 1:
            raise ValueError(f"max_channels must be at least 1, not {max_channels}")
        self._api = api or Client(Target(kubeconfig, context), patience=0)
        self._owns_api = api is None
        self._refresh, self._grace, self._options, self._clock = refresh, grace, options, clock
        self._max_channels = max_channels
        self._reporter = Reporter(self._api, 3 * max(refresh, RETRY_SECONDS)) if report else None
        self._plaintext = GrpcClient("", None, options, max_channels)
        self._slots: dict[tuple[str, str], _Slot] = {}
        self._retired = Retired[_Old]()
        self._leaving: deque[_Slot] = deque(maxlen=_LEASES_TO_GIVE_UP)
        """Those whose Leases are still to be given up."""
        self._leaving_due = -math.inf
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_current, name="certshift-resolver", daemon=True)
        self._thread.start()
        # A Lease that is left behind would hold the next rotation.
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def channel(self, cluster: ClusterTarget) -> "grpc.Channel":
        """The cluster's one channel, to its `address`. Raises ClientUnavailableError."""
        if not cluster.address:
            raise ValueError(f"cluster {cluster.namespace}/{cluster.name} has no address; give one, or use `client`")
        slot = self._slot(cluster)
        client = self._client_of(slot)
        with self._lock:
            former, slot.address = slot.address, cluster.address
            if moved := former not in ("", cluster.address):
                self._retired.take(lambda old: old == _Channel(client, cluster.address))
                self._retire(slot, _Channel(client, former))
        if moved:
            self._sweep()
        return client.channel(cluster.address)

    def client(self, cluster: ClusterTarget) -> GrpcClient:
        """For a cluster whose pods are dialled one by one. Raises ClientUnavailableError."""
        return self._client_of(self._slot(cluster))

    def fault(self, cluster: ClusterTarget) -> str:
        """Why the last read was not taken up, while the last good client still serves. Else empty."""
        slot = self._slots.get((cluster.namespace, cluster.name))
        return slot.fault if slot else ""

    def forget(self, cluster: ClusterTarget) -> None:
        """For a cluster that is gone. It never waits for the API server."""
        place = (cluster.namespace, cluster.name)
        with self._lock:
            parked = self._retired.take(lambda old: isinstance(old, _Slot) and _place(old) == place)
            for slot in (*parked, self._slots.pop(place, None)):
                if isinstance(slot, _Slot) and (left := self._end(slot)):
                    self._retire(slot, left)
        self._sweep()

    def maintain(self) -> None:
        """Re-read what is due, and close what has been replaced for long enough. The resolver's thread calls this."""
        self._sweep()
        if self._clock() >= self._leaving_due:
            self._give_up_leases()
        with self._lock:
            slots = list(self._slots.values())
        for slot in slots:
            if slot.target.tls and not self._closed.is_set():
                self._load(slot)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            self._closed.set()
        self._thread.join()
        with self._lock:
            for slot in self._slots.values():
                self._retire(slot, slot)
            self._slots = {}
        self._sweep(math.inf)
        self._plaintext.close()
        self._give_up_leases()
        self._leaving.clear()
        if self._owns_api:
            self._api.close()

    def _slot(self, cluster: ClusterTarget) -> _Slot:
        place = (cluster.namespace, cluster.name)
        with self._lock:
            if self._closed.is_set():
                raise CertshiftError("The client resolver is closed.")
            former = self._slots.get(place)
            if former and former.target == cluster:
                return former
            # A stale cache gives an old and a new UID in turn, so a replaced target may be asked for again.
            parked = self._retired.take(lambda old: isinstance(old, _Slot) and old.target == cluster)
            slot = self._slots[place] = next((old for old in parked if isinstance(old, _Slot)), _Slot(cluster))
            if former:
                self._retire(former, former)
        self._sweep()
        return slot

    def _client_of(self, slot: _Slot) -> GrpcClient:
        if not slot.target.tls:
            return self._plaintext
        if slot.client is None:
            self._load(slot)
        if slot.client is None:
            cause = "it was forgotten or changed meanwhile" if slot.ended else slot.fault
            raise ClientUnavailableError(
                f"Cluster {'/'.join(_place(slot))} has no client yet: {cause}. Try again in {RETRY_SECONDS} s."
            )
        return slot.client

    def _keep_current(self) -> None:
        while not self._closed.wait(min(self._refresh, _TICK_SECONDS)):
            try:
                self.maintain()
            except Exception:
                # If this thread ended, every certificate would quietly run out.
                _log.exception("Refreshing the clients failed")

    def _load(self, slot: _Slot) -> None:
        with slot.lock:
            if slot.ended or self._clock() < slot.due:
                return
            try:
                self._read(slot)
                fault = ""
            except (ClusterError, ValueError) as error:
                fault = str(error).rstrip(".")
            if fault and fault != slot.fault and slot.client:
                _log.warning("Keeping the last good client of %s: %s", slot.target.name, fault)
            slot.fault = fault
            slot.due = self._clock() + (RETRY_SECONDS if fault else self._refresh)
            if self._reporter and slot.client and slot.client.credentials and not slot.ended:
                self._reporter.report(slot.sources, slot.holder, slot.client.credentials)
        self._sweep()

    def _read(self, slot: _Slot) -> None:
        target = slot.target
        secret_name = target.secret_name or CLIENT_SECRET.format(target.name)
        secret = self._api.get(SECRET, target.namespace, secret_name)
        if secret is None:
            raise ValueError(f"Secret {target.namespace}/{secret_name} does not exist")
        trust, bundle = self._read_bundle(slot)
        sources = [{key: each[key] for key in ("apiVersion", "kind", "metadata")} for each in (secret, trust) if each]
        version = ("metadata", "resourceVersion")
        if slot.client and (dig(secret, *version), bundle) == (dig(slot.sources[0], *version), slot.bundle):
            slot.sources = sources
            return
        credentials = read_credentials(secret, bundle)
        if fault := _broken(credentials, slot.client.credentials if slot.client else None):
            raise ValueError(f"the certificate in {describe(secret)} {fault}")
        server_name = target.server_name or SERVER_NAME.format(target.name, target.namespace)
        with self._lock:
            if slot.ended:
                return
            if slot.client:
                self._retire(slot, slot.client)
            slot.sources, slot.bundle = sources, bundle
            slot.client = GrpcClient(server_name, credentials, self._options, self._max_channels)

    def _read_bundle(self, slot: _Slot) -> tuple[Obj | None, bytes]:
        target = slot.target
        if target.trust_name is None:
            return None, b""
        name = target.trust_name or TRUST.format(target.name)
        trust = self._api.get(CONFIG_MAP, target.namespace, name)
        bundle: bytes = (dig(trust, "data", "ca.crt") or "").encode()
        if b"BEGIN CERTIFICATE" not in bundle and (trust or slot.bundle):
            raise ValueError(f"ConfigMap {target.namespace}/{name} {'has no root in ca.crt' if trust else 'is gone'}")
        return trust, bundle

    def _retire(self, slot: _Slot, old: _Old) -> None:
        """With the lock held."""
        self._retired.add(_place(slot), old, self._clock() + self._grace)

    def _end(self, slot: _Slot) -> GrpcClient | _Channel | None:
        """With the lock held. Returns what is left to close."""
        slot.ended = True
        if self._reporter and slot.client:
            self._leaving.append(slot)
        return slot.client or (_Channel(self._plaintext, slot.address) if slot.address else None)

    def _sweep(self, now: float | None = None) -> None:
        """Close what is due. Callers do so too, so that the bounds hold while the thread waits for the API server."""
        with self._lock:
            due = self._retired.take_due(self._clock() if now is None else now)
            left = [self._end(old) if isinstance(old, _Slot) else old for old in due]
            slots = self._slots.values() if left else ()
            dialled = {_Channel(slot.client or self._plaintext, slot.address) for slot in slots}
        for old in left:
            if isinstance(old, GrpcClient):
                old.close()
            elif old and old not in dialled:
                old.client.release(old.address)

    def _give_up_leases(self) -> None:
        while self._reporter:
            try:
                slot = self._leaving.popleft()
            except IndexError:
                return
            try:
                # After any report that is under way, which would make the Lease again.
                with slot.lock:
                    self._reporter.withdraw(slot.sources[0], slot.holder)
            except ClusterError:
                self._leaving.append(slot)
                self._leaving_due = self._clock() + RETRY_SECONDS
                return


def _place(slot: _Slot) -> tuple[str, str]:
    return slot.target.namespace, slot.target.name


def _broken(new: Credentials, old: Credentials | None) -> str | None:
    """Why a pair that parses is still no fit replacement."""
    assert new.identity is not None
    now, leaf = datetime.now(UTC), new.identity.leaf
    if fault := expiry_fault(new.identity.chain, now):
        return fault
    if fault := key_fault(*key_type(leaf)):
        return f"is of no use: {fault}"
    if old is None or old.identity is None:
        return None
    if leaf.not_valid_before_utc > now + _CLOCK_SKEW:
        return f"is not valid before {leaf.not_valid_before_utc:%F %T} UTC"
    # Some servers ignore usages, or take clients from another CA than their own, so only a change is suspect.
    if allows(old.identity.leaf, ExtendedKeyUsageOID.CLIENT_AUTH) and not allows(leaf, ExtendedKeyUsageOID.CLIENT_AUTH):
        return "lacks the usage `client auth`"
    if _is_under_own_roots(old, now) and not _is_under_own_roots(new, now):
        return "does not lead to any trusted root"
    return None


def _is_under_own_roots(credentials: Credentials, now: datetime) -> bool:
    own = credentials.identity
    return own is not None and chain_fault(own.leaf, own.chain, credentials.roots, now) is None
