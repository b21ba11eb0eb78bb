"""The gRPC client for each cluster that an operator manages, kept current as its certificate changes."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self

from certshift.certs.material import chain_fault
from certshift.cluster.model import CLIENT_SECRET, SERVER_NAME, TRUST
from certshift.errors import CertshiftError, ClusterError
from certshift.kube.client import Client
from certshift.kube.config import Target
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import Obj, describe, dig
from certshift.probes.grpc_channel import ChannelOptions, Credentials, GrpcClient, expiry_fault, read_credentials
from certshift.resolver.lease import Reporter

if TYPE_CHECKING:
    import grpc

RETRY_SECONDS = 10
_TICK_SECONDS = 1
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


@dataclass
class _Slot:
    target: ClusterTarget
    lock: threading.Lock = field(default_factory=threading.Lock)
    client: GrpcClient | None = None
    secret: Obj = field(default_factory=dict)
    """The metadata of the Secret that `client` was built from."""
    bundle: bytes = b""
    due: float = float("-inf")
    fault: str = ""
    forgotten: bool = False


class ClientResolver:
    """Ask it before each call. Safe across threads, and only the first call for a cluster waits for the API server.

    A thread re-reads each Secret every `refresh` seconds. A replaced client is closed after `grace` seconds. With
    `report`, a Lease beside each Secret tells a CA rotation what this process has loaded.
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
        api: Client | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if refresh <= 0 or grace < 0:
            raise ValueError(f"refresh must be above 0 and grace at least 0, not {refresh} and {grace}")
        self._api = api or Client(Target(kubeconfig, context), patience=0)
        self._owns_api = api is None
        self._refresh, self._grace, self._options, self._clock = refresh, grace, options, clock
        self._reporter = Reporter(self._api, 3 * max(refresh, RETRY_SECONDS)) if report else None
        self._plaintext = GrpcClient("", None, options)
        self._slots: dict[tuple[str, str], _Slot] = {}
        self._retired: list[tuple[float, GrpcClient]] = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_current, name="certshift-resolver", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def channel(self, cluster: ClusterTarget) -> "grpc.Channel":
        """The cluster's one channel, to its `address`. Raises ClientUnavailableError."""
        if not cluster.address:
            raise ValueError(f"cluster {cluster.namespace}/{cluster.name} has no address; give one, or use `client`")
        return self.client(cluster).channel(cluster.address)

    def client(self, cluster: ClusterTarget) -> GrpcClient:
        """For a cluster whose pods are dialled one by one. Raises ClientUnavailableError."""
        place = (cluster.namespace, cluster.name)
        with self._lock:
            if self._closed.is_set():
                raise CertshiftError("The client resolver is closed.")
            former = self._slots.get(place)
            slot = self._slots[place] = former if former and former.target == cluster else _Slot(cluster)
        if former and former is not slot:
            self._drop(former)
        if not cluster.tls:
            return self._plaintext
        if slot.client is None:
            self._load(slot)
        if slot.client is None:
            raise ClientUnavailableError(
                f"Cluster {'/'.join(place)} has no client yet: {slot.fault}. Try again in {RETRY_SECONDS} s."
            )
        return slot.client

    def fault(self, cluster: ClusterTarget) -> str:
        """Why the last read was not taken up, while the last good client still serves. Else empty."""
        slot = self._slots.get((cluster.namespace, cluster.name))
        return slot.fault if slot else ""

    def forget(self, cluster: ClusterTarget) -> None:
        """For a cluster that is gone."""
        with self._lock:
            slot = self._slots.pop((cluster.namespace, cluster.name), None)
        if slot:
            self._drop(slot)

    def maintain(self) -> None:
        """Re-read what is due, and close what has been replaced for long enough. The resolver's thread calls this."""
        with self._lock:
            slots, now = list(self._slots.values()), self._clock()
            ended = [client for due, client in self._retired if due <= now]
            self._retired = [(due, client) for due, client in self._retired if due > now]
        for client in ended:
            client.close()
        for slot in slots:
            if slot.target.tls:
                self._load(slot)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            slots, self._slots = list(self._slots.values()), {}
        self._thread.join()
        for slot in slots:
            self._drop(slot)
        for client in (self._plaintext, *(client for _, client in self._retired)):
            client.close()
        if self._owns_api:
            self._api.close()

    def _keep_current(self) -> None:
        while not self._closed.wait(min(self._refresh, _TICK_SECONDS)):
            try:
                self.maintain()
            except Exception:
                # If this thread ended, every certificate would quietly run out.
                _log.exception("Refreshing the clients failed")

    def _load(self, slot: _Slot) -> None:
        with slot.lock:
            if slot.forgotten or self._clock() < slot.due:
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
            if self._reporter and slot.client and slot.client.credentials:
                self._reporter.report(slot.secret, slot.client.credentials)

    def _read(self, slot: _Slot) -> None:
        target = slot.target
        secret_name = target.secret_name or CLIENT_SECRET.format(target.name)
        secret = self._api.get(SECRET, target.namespace, secret_name)
        if secret is None:
            raise ValueError(f"Secret {target.namespace}/{secret_name} does not exist")
        bundle = self._read_bundle(slot)
        version = ("metadata", "resourceVersion")
        if slot.client and (dig(secret, *version), bundle) == (dig(slot.secret, *version), slot.bundle):
            return
        credentials = read_credentials(secret, bundle)
        if fault := _broken(credentials, slot.client.credentials if slot.client else None):
            raise ValueError(f"the certificate in {describe(secret)} {fault}")
        server_name = target.server_name or SERVER_NAME.format(target.name, target.namespace)
        replaced, slot.client = slot.client, GrpcClient(server_name, credentials, self._options)
        slot.secret, slot.bundle = {key: secret[key] for key in ("apiVersion", "kind", "metadata")}, bundle
        self._retire(replaced)

    def _read_bundle(self, slot: _Slot) -> bytes:
        target = slot.target
        if target.trust_name is None:
            return b""
        name = target.trust_name or TRUST.format(target.name)
        trust = self._api.get(CONFIG_MAP, target.namespace, name)
        bundle: bytes = (dig(trust, "data", "ca.crt") or "").encode()
        if b"BEGIN CERTIFICATE" not in bundle and (trust or slot.bundle):
            raise ValueError(f"ConfigMap {target.namespace}/{name} {'has no root in ca.crt' if trust else 'is gone'}")
        return bundle

    def _drop(self, slot: _Slot) -> None:
        with slot.lock:
            slot.forgotten, slot.fault = True, "it was forgotten or changed meanwhile"
            self._retire(slot.client)
            if self._reporter and slot.client:
                self._reporter.withdraw(slot.secret)

    def _retire(self, client: GrpcClient | None) -> None:
        if client:
            with self._lock:
                self._retired.append((self._clock() + self._grace, client))


def _broken(new: Credentials, old: Credentials | None) -> str | None:
    """Why a pair that parses is still no fit replacement."""
    assert new.identity is not None
    now = datetime.now(UTC)
    if fault := expiry_fault(new.identity.chain, now):
        return fault
    # Some servers take clients from another CA than their own, so only a change in this respect is suspect.
    if old and _is_under_own_roots(old, now) and not _is_under_own_roots(new, now):
        return "does not lead to any trusted root"
    return None


def _is_under_own_roots(credentials: Credentials, now: datetime) -> bool:
    own = credentials.identity
    return own is not None and chain_fault(own.leaf, own.chain, credentials.roots, now) is None
