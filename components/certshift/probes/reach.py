"""How a probe gets to a port of a pod: a given address, a port forward, or directly in the cluster."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from certshift.errors import ClusterError
from certshift.kube.kinds import POD
from certshift.kube.objects import dig
from certshift.values import Address, Model, split_address

if TYPE_CHECKING:
    from certshift.kube.client import Client

CONNECT_SECONDS = 5


class ProbeSettings(Model):
    """How real connections reach the servers."""

    address: Address | None = None
    """`HOST:PORT` of one server, or of a load balancer. Without it each pod is probed."""
    via: Literal["auto", "portForward", "direct"] = "auto"
    """How to reach a pod. `auto` tries its IP address when certshift runs in a cluster, and then a port forward."""
    status_only: bool = False
    """Open no connection, and rely on status alone. Outputs then say `probed: false`."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum((self.address is not None, self.via != "auto", self.status_only)) > 1:
            raise ValueError("give only one of address, via and statusOnly")
        return self


@dataclass(frozen=True)
class Endpoint:
    """A port of one pod. An address in the settings stands for it."""

    settings: ProbeSettings
    namespace: str
    port: int
    pod: str = ""

    def __str__(self) -> str:
        return self.settings.address or f"Pod {self.namespace}/{self.pod} port {self.port}"


@dataclass(frozen=True)
class Reached:
    """Connect here, as often as needed."""

    host: str
    port: int
    fault: Callable[[], str] = str
    """What the far end of a port forward has said went wrong, such as that nothing listens. Else empty."""

    def failure(self) -> "Unreachable | None":
        """Any fault but a closed port, such as a runtime that cannot forward, says nothing about the server."""
        fault = self.fault()
        return Unreachable(fault, closed="refused" in fault.lower()) if fault else None

    @property
    def target(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Unreachable:
    why: str
    closed: bool = False
    """The way there works, and the server is not up. Waiting may help, and status alone must not be believed."""


@contextmanager
def reach(client: "Client", endpoint: Endpoint) -> Iterator[Reached | Unreachable]:
    with ExitStack() as stack:
        try:
            place = _reach(client, endpoint, stack)
        except ClusterError as error:
            place = Unreachable(str(error))
        yield place


def _reach(client: "Client", endpoint: Endpoint, stack: ExitStack) -> Reached | Unreachable:
    settings = endpoint.settings
    if settings.status_only:
        return Unreachable("probe.statusOnly is set")
    if settings.address:
        host, port = split_address(settings.address)
        return _dial(host, port or endpoint.port)
    pod = client.get(POD, endpoint.namespace, endpoint.pod)
    if pod is None or not dig(pod, "status", "podIP"):
        return Unreachable(f"Pod {endpoint.namespace}/{endpoint.pod} is not running", closed=pod is not None)
    faults = []
    if settings.via == "direct" or (settings.via == "auto" and "KUBERNETES_SERVICE_HOST" in os.environ):
        place = _dial(pod["status"]["podIP"], endpoint.port)
        if isinstance(place, Reached) or place.closed or settings.via == "direct":
            return place
        faults.append(place.why)
    from certshift.kube.portforward import PortForward

    try:
        forward = stack.enter_context(PortForward(client, endpoint.namespace, endpoint.pod, endpoint.port))
    except ClusterError as error:
        return Unreachable(", and ".join([*faults, str(error)]))
    return Reached("127.0.0.1", forward.local_port, lambda: forward.fault)


def _dial(host: str, port: int) -> Reached | Unreachable:
    place = Reached(host, port)
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        why = f"{place.target} cannot be reached: {error.strerror or error}"
        return Unreachable(why, closed=isinstance(error, ConnectionRefusedError))
    return place
