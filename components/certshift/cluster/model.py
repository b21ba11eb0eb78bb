"""The `clusters` section."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from certshift.pki.sources import CertManager, PrivateKey
from certshift.probes.reach import ProbeSettings
from certshift.values import DnsLabel, Duration, Hostname, Model, ObjectName, Port


def _method(text: str) -> str:
    if not re.fullmatch(r"/[\w.]+/\w+", text, re.ASCII):
        raise ValueError(f"{text!r} is not a full gRPC method name, such as /grpc.health.v1.Health/Check")
    return text


def _exact(name: str) -> str:
    if name.startswith("*"):
        raise ValueError(f"{name!r} is a wildcard, and clients verify one exact name; put it under dnsNames")
    return name


def _field_path(text: str) -> str:
    if not re.fullmatch(r"spec(\.[A-Za-z_][\w-]*)+", text, re.ASCII):
        raise ValueError(f"{text!r} is not the path of a field under spec, such as spec.podAnnotations")
    return text


class Leaf(Model):
    secret_name: ObjectName | None = None
    """The name of the Certificate and of its Secret."""
    duration: Duration | None = None
    """The certificate's lifetime. The default is 90 days."""
    renew_before: Duration | None = None
    """How long before expiry to renew. The default is a third of the lifetime."""
    private_key: PrivateKey = PrivateKey()
    """The key's type."""

    @property
    def source(self) -> CertManager:
        return CertManager(duration=self.duration, renew_before=self.renew_before, private_key=self.private_key)


class ClusterServer(Leaf):
    """The servers' certificate. Its Secret is `NAME-server-tls` by default."""

    name: Annotated[Hostname, AfterValidator(_exact)] | None = None
    """The name that clients verify. It need not be in DNS. The default is `NAME.NAMESPACE.svc`."""
    dns_names: tuple[Hostname, ...] = ()
    """More names."""
    reload_time: Duration = timedelta(minutes=3)
    """The longest that a server takes to load changed files, the kubelet's delay included."""


class ClusterClient(Leaf):
    """The operator's client certificate. Its Secret is `NAME-operator-client-tls` by default."""

    reload_time: Duration | None = None
    """For clients that use no certshift resolver: how long a rotation gives them to load each phase."""


class ClusterService(Model):
    name: DnsLabel | None = None
    """A Service that selects the servers' pods. The default is the cluster's name."""
    port: Port
    """The Service's gRPC port."""


class ClusterResource(Model):
    """The operator's object for the cluster. It has the cluster's name, and owns what certshift makes."""

    api_version: Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9.]*/[a-z0-9]+$")]
    """Its `apiVersion`."""
    kind: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*$")]
    """Its kind."""
    tls: dict[str, Any] = Field(default_factory=dict)
    """Fields of its `spec` that turn TLS on. They are written once the Secrets exist, and nothing else is changed."""
    spec: dict[str, Any] | None = None
    """Make the object with this `spec`. Without this it must exist."""
    pod_annotations: Annotated[str, AfterValidator(_field_path)] | None = None
    """For servers that read their files once: a map, such as `spec.podAnnotations`, whose change rolls the pods."""


class ClusterSpec(Model):
    namespace: DnsLabel
    """The cluster's namespace."""
    name: DnsLabel | None = None
    """The cluster's name. The default is the entry's key."""
    issuer: str | None = None
    """The key of an `issuers` entry. A component takes its issuer as an argument instead."""
    resource: ClusterResource | None = None
    """The operator's object. Without it the certificates stay until the entry is removed."""
    server: ClusterServer = ClusterServer()
    """The servers' certificate."""
    client: ClusterClient = ClusterClient()
    """The operator's client certificate."""
    service: ClusterService | None = None
    """Where the servers are, so that each can be probed."""
    method: Annotated[str, AfterValidator(_method)] = "/grpc.health.v1.Health/Check"
    """What a probe calls, with an empty request. Any reply counts, `UNIMPLEMENTED` too."""
    probe: ProbeSettings = ProbeSettings()
    """How probes reach the servers."""
    allow_disruption: bool = False
    """Accept failed calls from changing the TLS fields of a running cluster, or from changing its issuer."""

    @model_validator(mode="after")
    def _can_be_seen(self) -> Self:
        if self.resource and self.resource.pod_annotations and not self.service:
            raise ValueError("resource.podAnnotations needs `service`, by which the pods are found")
        if self.probe.address and not self.service and not re.search(r":\d+$", self.probe.address):
            raise ValueError("probe.address needs a port, as in HOST:PORT")
        return self
