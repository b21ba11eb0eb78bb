"""How a probe gets to a port of a pod or a Service: a given address, a port forward, or directly in the cluster."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from certshift.errors import ClusterError
from certshift.kube.kinds import POD, SERVICE
from certshift.kube.objects import Obj, dig, is_deleting, name_of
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
    """A port of one pod, or of any ready pod behind a Service. An address in the settings stands for either."""

    settings: ProbeSettings
    namespace: str
    port: int
    pod: str = ""
    service: str = ""

    def __str__(self) -> str:
        what = f"Pod {self.namespace}/{self.pod}" if self.pod else f"Service {self.namespace}/{self.service}"
        return self.settings.address or f"{what} port {self.port}"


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

    @property
    def outcome(self) -> Literal["down", "unreachable"]:
        return "down" if self.closed else "unreachable"


@contextmanager
def reach(client: "Client", endpoint: Endpoint) -> Iterator[Reached | Unreachable]:
    with ExitStack() as stack:
        try:
            place = _reach(client, endpoint, stack)
        except ClusterError as error:
            place = Unreachable(str(error))
        yield place


def is_ready(pod: Obj) -> bool:
    conditions = dig(pod, "status", "conditions") or []
    ready = any((found["type"], found["status"]) == ("Ready", "True") for found in conditions)
    return ready and not is_deleting(pod)


def pod_port(service: Obj, port: int, pod: Obj) -> int | None:
    """Where a Service's port leads on a pod."""
    listed: Obj = next((found for found in dig(service, "spec", "ports") or [] if found["port"] == port), {})
    target = listed.get("targetPort") or port
    if isinstance(target, int):
        return target
    ports = (found for container in dig(pod, "spec", "containers") or [] for found in container.get("ports") or [])
    return next((found["containerPort"] for found in ports if found.get("name") == target), None)


def _reach(client: "Client", endpoint: Endpoint, stack: ExitStack) -> Reached | Unreachable:
    settings = endpoint.settings
    if settings.status_only:
        return Unreachable("probe.statusOnly is set")
    if settings.address:
        host, port = split_address(settings.address)
        return _dial(host, port or endpoint.port)
    found = _find_pod(client, endpoint)
    if isinstance(found, Unreachable):
        return found
    pod, port = found
    faults = []
    if settings.via == "direct" or (settings.via == "auto" and "KUBERNETES_SERVICE_HOST" in os.environ):
        place = _dial(pod["status"]["podIP"], port)
        if isinstance(place, Reached) or place.closed or settings.via == "direct":
            return place
        faults.append(place.why)
    from certshift.kube.portforward import PortForward

    try:
        forward = stack.enter_context(PortForward(client, endpoint.namespace, name_of(pod), port))
    except ClusterError as error:
        return Unreachable(", and ".join([*faults, str(error)]))
    return Reached("127.0.0.1", forward.local_port, lambda: forward.fault)


def _find_pod(client: "Client", endpoint: Endpoint) -> tuple[Obj, int] | Unreachable:
    namespace = endpoint.namespace
    if endpoint.pod:
        pod = client.get(POD, namespace, endpoint.pod)
        if pod is None or not dig(pod, "status", "podIP"):
            return Unreachable(f"Pod {namespace}/{endpoint.pod} is not running", closed=pod is not None)
        return pod, endpoint.port
    service = client.get(SERVICE, namespace, endpoint.service)
    if service is None or not (selector := dig(service, "spec", "selector")):
        return Unreachable(
            f"Service {namespace}/{endpoint.service} {'selects no pods' if service else 'does not exist'}"
        )
    pods, _ = client.list(POD.labelled(",".join(f"{key}={value}" for key, value in selector.items())), namespace)
    for pod in pods:
        if is_ready(pod) and dig(pod, "status", "podIP") and (port := pod_port(service, endpoint.port, pod)):
            return pod, port
    return Unreachable(f"Service {namespace}/{endpoint.service} has no ready pod")


def _dial(host: str, port: int) -> Reached | Unreachable:
    place = Reached(host, port)
    try:
        socket.create_connection((host, port), CONNECT_SECONDS).close()
    except OSError as error:
        why = f"{place.target} cannot be reached: {error.strerror or error}"
        return Unreachable(why, closed=isinstance(error, ConnectionRefusedError))
    return place
