"""The `clusters` section, and the objects that an entry asks for."""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, without_nulls
from certshift.pki.certificates import CLIENT_USAGES, certificate_manifest
from certshift.pki.consent import Allowance
from certshift.pki.sources import CertManager, IssuerLookup, IssuerRef, PrivateKey
from certshift.planning import Intent, World
from certshift.planning.targets import name_from_key
from certshift.probes.grpc_channel import key_fault
from certshift.probes.reach import ProbeSettings
from certshift.values import DnsLabel, Duration, Hostname, Model, ObjectName, Port, fit_name

# Default names, on which an entry and the client resolver agree.
SERVER_NAME, CLIENT_SECRET, TRUST = "{}.{}.svc", "{}-operator-client-tls", "{}-ca-bundle"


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
    ignore_other_writers: bool | None = None
    """Write the object directly, although Git or a controller owns it and may undo that."""
    probe: ProbeSettings = ProbeSettings()
    """How probes reach the servers."""
    allow_disruption: Allowance = False
    """Accept failed calls from one change of a running cluster, such as of its TLS fields or its issuer."""

    @model_validator(mode="after")
    def _can_be_seen(self) -> Self:
        if self.resource and self.resource.pod_annotations and not self.service:
            raise ValueError("resource.podAnnotations needs `service`, by which the pods are found")
        if self.probe.address and not self.service and not re.search(r":\d+$", self.probe.address):
            raise ValueError("probe.address needs a port, as in HOST:PORT")
        return self


class ClusterIntent(Intent):
    section = "clusters"
    spec: ClusterSpec
    name: str
    issuer: IssuerRef

    @staticmethod
    def of(key: str, spec: ClusterSpec, issuers: IssuerLookup) -> "ClusterIntent":
        """Raises ValueError for a mistake that only shows beside the issuer or the key."""
        intent = ClusterIntent(key=key, spec=spec, name=spec.name or name_from_key(key), issuer=issuers(spec.issuer))
        intent.issuer.check_leaf("the server certificate", spec.server.duration, spec.server.renew_before)
        intent.issuer.check_leaf("the client certificate", spec.client.duration, spec.client.renew_before)
        for side, kind in (("server", spec.server.private_key), ("client", spec.client.private_key)):
            if fault := key_fault(kind.algorithm, kind.bits):
                raise ValueError(f"{side}.privateKey: {fault}")
        if intent.server_secret == intent.client_secret:
            raise ValueError("server.secretName and client.secretName must differ")
        return intent

    @property
    def identity(self) -> str:
        return f"{self.spec.namespace}/{self.name}"

    @property
    def server_name(self) -> str:
        return self.spec.server.name or SERVER_NAME.format(self.name, self.spec.namespace)

    @property
    def server_secret(self) -> str:
        return self.spec.server.secret_name or f"{self.name}-server-tls"

    @property
    def client_secret(self) -> str:
        return self.spec.client.secret_name or CLIENT_SECRET.format(self.name)

    @property
    def secrets(self) -> tuple[str, str]:
        return self.server_secret, self.client_secret

    @property
    def trust_name(self) -> str:
        return TRUST.format(self.name)

    def resource_kind(self, world: World) -> Kind | None:
        resource = self.spec.resource
        if resource is None:
            return None
        wanted = (resource.api_version, resource.kind)
        unserved = Kind(*wanted, f"{resource.kind.lower()}s")
        return next((kind for kind in world.cluster.kinds() if (kind.api_version, kind.name) == wanted), unserved)

    def certificates(self, labels: dict[str, str]) -> tuple[Obj, Obj]:
        """The server's may act as a client too, because a cluster's members call each other."""
        spec, namespace = self.spec, self.spec.namespace
        hosts = list(dict.fromkeys([self.server_name, *spec.server.dns_names]))
        leaf = partial(certificate_manifest, namespace, issuer=self.issuer, labels=labels)
        server = leaf(self.server_secret, spec.server.source, dns_names=hosts, usages=(*CLIENT_USAGES, "server auth"))
        client = leaf(self.client_secret, spec.client.source, dns_names=(), usages=CLIENT_USAGES)
        client["spec"]["commonName"] = fit_name(f"operator.{self.name}.{namespace}", 64)
        return server, client

    def manifests(self) -> Sequence[Obj]:
        return [without_nulls(found) for found in self.certificates({})]

    def issuer_refs(self) -> Iterable[IssuerRef]:
        return (self.issuer,)
