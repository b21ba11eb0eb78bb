"""The `gateways` and `apps` sections."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from certshift.pki.sources import CertificateSource
from certshift.values import Address, DnsLabel, Duration, Hostname, Model, ObjectName, Port


def _request_path(path: str) -> str:
    if not re.fullmatch(r"/[!-~]*", path):
        raise ValueError(f"{path!r} must begin with / and have spaces and other special characters percent-encoded")
    return path


class GatewayProbe(Model):
    """How real requests reach the Gateway."""

    address: Address | None = None
    """`HOST:PORT`. The default is the address in the Gateway's status, and the listener's port."""
    http_address: Address | None = None
    """`HOST:PORT` for plain HTTP, by which an ACME challenge is tried. The default is port 80 of that address."""
    ingress_address: Address | None = None
    """`HOST:PORT` of ingress-nginx, for apps with `fromIngress`. The default is the address in the Ingress's status."""
    ca_file: str | None = None
    """A PEM file of the roots that clients trust, relative to the project. The default is the system's roots."""
    ca_bundle: str | None = None
    """Those roots as PEM text, in place of `caFile`."""
    status_only: bool = False
    """Send no request, and rely on status alone. Outputs then say `probed: false`."""

    @model_validator(mode="after")
    def _one_source_of_roots(self) -> Self:
        if self.ca_file and self.ca_bundle:
            raise ValueError("give only one of caFile and caBundle")
        return self


class NewGateway(Model):
    """A Gateway that the stack makes."""

    class_name: ObjectName
    """Its GatewayClass."""
    listeners: Annotated[tuple[dict[str, Any], ...], Field(min_length=1, max_length=64)] = (
        {"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}},
    )
    """Its own listeners, as in the Gateway API. The default is `http` on port 80, open to all namespaces' routes."""
    infrastructure: dict[str, Any] | None = None
    """Its `spec.infrastructure`."""

    @model_validator(mode="after")
    def _listeners_are_named(self) -> Self:
        if not all({"name", "protocol", "port"} <= listener.keys() for listener in self.listeners):
            raise ValueError("each listener needs a name, a protocol and a port")
        return self


class GatewaySpec(Model):
    namespace: DnsLabel
    """The Gateway's namespace."""
    name: ObjectName
    """The Gateway's name."""
    create: NewGateway | None = None
    """Make the Gateway. Without this it must exist."""
    probe: GatewayProbe = GatewayProbe()
    """How to send real requests before and after a move."""
    wave_size: Annotated[int, Field(ge=1)] | None = None
    """Move this many apps at a time, and stop if one had to go back. The default is all at once."""
    rollback_window: Duration = timedelta(days=7)
    """How long a moved app's old Certificate is kept. The first `up` after that deletes it."""
    drain_time: Duration | None = None
    """How long Envoy keeps old connections. The default is the EnvoyProxy's `drainTimeout`, or 60s."""
    ignore_other_writers: bool = False
    """Write directly to what Git or a controller owns, with no commit and no hold. Stop that writer first."""
    allow_untested_controller: bool | None = None
    """Move apps although no order of steps has been tested on the Gateway's controller."""
    ignore_policy_kinds: tuple[str, ...] | None = None
    """Other projects' kinds of policy, such as `AuthPolicy`, that no host here loses by moving to a ListenerSet."""


class Backend(Model):
    name: ObjectName
    """A Service in the app's namespace."""
    port: Port = 80
    """The Service's port."""


class Owner(Model):
    """An object in the app's namespace, or a cluster-wide one."""

    api_version: str
    """The owner's `apiVersion`."""
    kind: str
    """The owner's kind."""
    name: str
    """The owner's name."""


class AppProbe(Model):
    path: Annotated[str, AfterValidator(_request_path)] | None = None
    """What to request. The default is a path from each of the app's routes, up to three."""
    status_only: bool = False
    """Send no request for this app, such as when its listener demands a client certificate."""


class AppSpec(Model):
    namespace: DnsLabel
    """Where the app's ListenerSet and Certificate go."""
    hostname: Hostname
    """The app's listener and routes are found from this."""
    extra_hostnames: Annotated[tuple[Hostname, ...], Field(max_length=15)] | None = None
    """More hosts on the same ListenerSet and certificate. Each moves by itself, and is reported as `APP/HOSTNAME`."""
    port: Port | None = None
    """The HTTPS port. The default is that of the host's only listener, or else 443."""
    certificate: CertificateSource | None = None
    """Where the ListenerSet's certificate comes from. Needed unless `tls` is `disabled` or `attach` is `gateway`."""
    attach: Literal["listenerSet", "gateway"] = "listenerSet"
    """Where the app's listener is. `gateway` moves it back."""
    tls: Literal["enabled", "disabled"] = "enabled"
    """`disabled` removes the app's HTTPS listener, and leaves its routes on the Gateway's HTTP listener."""
    service: Backend | None = None
    """For a new app: make an HTTPRoute to this Service."""
    from_ingress: ObjectName | Annotated[tuple[ObjectName, ...], Field(min_length=1)] | None = None
    """The Ingress in `namespace` that serves the host today, or a list. Others of its class and host merge with it."""
    accept_loss: tuple[str, ...] | None = None
    """Annotations, ConfigMap keys and paths that do not convert, and that the Gateway may go without."""
    accept_differences: tuple[Annotated[str, AfterValidator(_request_path)], ...] | None = None
    """Request paths to which the Ingress and the Gateway may answer differently."""
    owner: Owner | None = None
    """Have the app's Certificate and ListenerSet collected with this object."""
    probe: AppProbe = AppProbe()
    """What to request before and after a move."""
    allow_http1: bool = False
    """Accept that Envoy Gateway stops offering HTTP/2 when the app's certificate overlaps another listener's."""
    allow_dns_change: bool | None = None
    """Move the app although external-dns may delete or change its record."""
    allow_untrusted_certificate: bool | None = None
    """Serve a certificate that the host's clients may not trust, such as one from a staging CA."""
    drop_other_certificates: bool | None = None
    """Serve only `certificate`, although the host also had one with another type of key."""
    own_policy_kinds: tuple[str, ...] | None = None
    """Kinds, such as `SecurityPolicy`, whose policies on the app's set or routes replace those of its old listener."""
    ignore_other_writers: bool = False
    """As on the gateway, for this app alone."""

    @model_validator(mode="after")
    def _has_certificate(self) -> Self:
        if self.certificate is None and self.tls == "enabled" and self.attach == "listenerSet":
            raise ValueError("certificate is missing; give certManager or secretName, or set `tls: disabled`")
        clashing = {
            "service": self.service,
            "extraHostnames": self.extra_hostnames,
            "port": self.port not in (None, 443),
        }
        if self.from_ingress and (key := next((key for key, given in clashing.items() if given), None)):
            raise ValueError(f"fromIngress gives one host its routes on port 443, so leave out {key}")
        if self.from_ingress and self.attach == "gateway":
            raise ValueError("an app with fromIngress has no listener to go back to; take it out of the stack instead")
        return self

    @property
    def ingress_names(self) -> tuple[str, ...]:
        return (self.from_ingress,) if isinstance(self.from_ingress, str) else self.from_ingress or ()


class AppEntry(AppSpec):
    """An app in the stack file."""

    gateway: str
    """The key of a `gateways` entry."""
