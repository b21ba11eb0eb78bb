"""The `temporal` section."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj
from certshift.kube.writes import manifest
from certshift.pki.consent import Allowance
from certshift.planning.targets import TargetIntent, name_from_key
from certshift.probes.reach import ProbeSettings
from certshift.temporal import rules
from certshift.temporal.hierarchy import BUILT_IN_CLIENTS, CORE_CERTIFICATES, TEMPORAL_CLIENT, TEMPORAL_CLUSTER
from certshift.values import DnsLabel, Duration, Hostname, Model

_LONGEST_CLIENT_NAME = 64 - len(" client certificate")
_OPERATOR_KEYS = {"certificates_duration", "renew_before", "refresh_interval"}


class CertificatesDuration(Model):
    """Lifetimes, under the operator's own names. One that is left out stays as the cluster has it."""

    root: Duration | None = Field(default=None, alias=rules.ROOT)
    """The root's. The operator's default is 87600h. A change replaces the root."""
    intermediates: Duration | None = Field(default=None, alias=rules.INTERMEDIATES)
    """Both intermediates'. The operator's default is 43830h."""
    internode_certificate: Duration | None = None
    """The internode certificate's. The operator's default is 8766h."""
    frontend_certificate: Duration | None = None
    """The frontend certificate's. The operator's default is 8766h."""
    client_certificates: Duration | None = None
    """Each client's. The operator's default is 8766h."""


class TemporalClient(Model):
    """A TemporalClusterClient: a certificate for one caller."""

    namespace: DnsLabel | None = None
    """Where the caller runs, and its Secret goes. The default is the cluster's namespace."""


class TemporalSpec(Model):
    """mTLS for one TemporalCluster."""

    namespace: DnsLabel
    """The cluster's namespace."""
    name: DnsLabel | None = None
    """The TemporalCluster's name. The default is the entry's key."""
    internode: bool | None = None
    """mTLS between the servers. It must be given; `false` turns it off."""
    frontend: bool | None = None
    """mTLS for callers, which needs `internode`. Left out, it stays as it is."""
    allow_disruption: Allowance = False
    """Accept failed calls from one change of a running cluster: mTLS on or off, a new root, or a name that goes."""
    extra_dns_names: tuple[Hostname, ...] | None = None
    """More names for the frontend's certificate."""
    certificates_duration: CertificatesDuration | None = None
    """The lifetime of each tier."""
    renew_before: Duration | None = None
    """How long before expiry to renew, for every tier at once. The operator's default is a third of each lifetime."""
    refresh_interval: Duration | None = None
    """How often the servers re-read their certificates. The operator's default is 1h."""
    generation: Annotated[int, Field(ge=1)] = 1
    """Raise this to replace the root and all below it. That needs `allowDisruption`."""
    intermediate_generation: Annotated[int, Field(ge=1)] = 1
    """Raise this to replace both intermediates and every leaf, under the same root."""
    clients: dict[DnsLabel, TemporalClient | None] = Field(default_factory=dict)
    """TemporalClusterClients to make, by name."""
    ignore_other_writers: bool | None = None
    """Write the object directly, although Git or a controller owns it and may undo that."""
    probe: ProbeSettings = ProbeSettings()
    """How to reach the servers. An `address` is the frontend's, or without frontend mTLS a history server's."""
    spec: dict[str, Any] | None = None
    """Make the TemporalCluster from this spec, without `mTLS`. Left out, the cluster must exist."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        problems = [fault.message for fault in rules.mtls_faults(self.mtls())]
        if self.internode is None and not self.frontend:
            problems.append("say `internode: true`, or `internode: false` for a cluster without mTLS.")
        if self.spec and "mTLS" in self.spec:
            problems.append("spec.mTLS is written from this entry's own keys; move its settings there.")
        if (self.clients or self.extra_dns_names) and not self.frontend:
            problems.append("clients and extraDnsNames need `frontend: true`.")
        for client in self.clients:
            if client in (*BUILT_IN_CLIENTS, *CORE_CERTIFICATES):
                problems.append(f"the client {client!r} would share a Certificate of the operator's own; rename it.")
            elif len(client) > _LONGEST_CLIENT_NAME:
                problems.append(
                    f"the client {client!r} overflows its common name; {_LONGEST_CLIENT_NAME} characters fit."
                )
        if problems:
            raise ValueError(" ".join(problems))
        return self

    def mtls(self) -> Obj:
        """The fields of `spec.mTLS` that the entry sets, with durations as Go writes them."""
        block = self.model_dump(mode="json", include=_OPERATOR_KEYS, exclude_none=True)
        for feature, enabled in (("internode", self.internode), ("frontend", self.frontend)):
            if enabled is not None:
                block[feature] = {"enabled": enabled}
        if self.extra_dns_names is not None:
            block.setdefault("frontend", {})["extraDnsNames"] = list(self.extra_dns_names)
        return {"provider": "cert-manager", **block} if self.internode else block

    def intent(self, key: str) -> "TemporalIntent":
        return TemporalIntent(key=key, name=self.name or name_from_key(key), spec=self)


class TemporalIntent(TargetIntent):
    section = "temporal"
    spec: TemporalSpec

    @property
    def kind(self) -> Kind:
        return TEMPORAL_CLUSTER

    @property
    def clients(self) -> dict[str, str]:
        """Each client's namespace, by its name."""
        return {
            name: (client and client.namespace) or self.spec.namespace for name, client in self.spec.clients.items()
        }

    def client_manifest(self, name: str, metadata: Obj | None = None) -> Obj:
        reference = {"name": self.name, "namespace": self.spec.namespace}
        return manifest(TEMPORAL_CLIENT, self.clients[name], name, metadata, spec={"clusterRef": reference})

    def manifests(self) -> Sequence[Obj]:
        spec = (self.spec.spec or {}) | {"mTLS": self.spec.mtls()}
        cluster = manifest(TEMPORAL_CLUSTER, self.spec.namespace, self.name, spec=spec)
        return [cluster, *map(self.client_manifest, self.clients)]
