"""The `valkey` section."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, dig, without_nulls
from certshift.kube.writes import manifest
from certshift.pki.certificates import CLIENT_USAGES, certificate_manifest
from certshift.pki.consent import Allowance
from certshift.pki.sources import CertificateSource, IssuerLookup, IssuerRef, PlainSource
from certshift.planning.records import owned_labels
from certshift.planning.targets import TargetIntent, merged, name_from_key
from certshift.probes.reach import ProbeSettings
from certshift.valkey import rules
from certshift.valkey.kinds import KINDS, LAYOUTS, MADE_FOR_LABEL, SLOTS, VALKEY_CLUSTER, layout_for
from certshift.values import DnsLabel, Duration, Hostname, Model, ObjectName, fit_name, short_hash


class ValkeyCertificates(Model):
    """A slot that the installed CRD lacks is refused. So far, released CRDs have only `server`."""

    server: PlainSource
    """What each node serves. Without `outbound` it is also presented for replication, so it needs client auth too."""
    server_ca: PlainSource | None = Field(default=None, alias="serverCA")
    """A Secret whose `ca.crt` is trusted in place of the one in `server`."""
    outbound: PlainSource | None = None
    """What nodes present to each other, for replication and the cluster bus."""
    operator: PlainSource | None = None
    """What the operator presents to the nodes."""

    def by_slot(self) -> dict[str, CertificateSource]:
        sources = (self.server, self.server_ca, self.outbound, self.operator)
        return {slot: source for slot, source in zip(SLOTS, sources, strict=True) if source}


class ValkeySpec(Model):
    """TLS for a ValkeyCluster, or for a ValkeyNode that belongs to no cluster."""

    namespace: DnsLabel
    """The object's namespace."""
    name: ObjectName | None = None
    """The object's name. The default is the entry's key."""
    kind: Literal["ValkeyCluster", "ValkeyNode"] = "ValkeyCluster"
    """The object's kind."""
    certificates: ValkeyCertificates | None = None
    """Where each certificate comes from. Required unless `tls` is false."""
    tls: bool = True
    """False turns TLS off, which needs `allowDataLoss`. Taking the entry out of the stack leaves TLS on."""
    spec: dict[str, Any] | None = None
    """Make the object from this spec, less its TLS fields. Without it the object must exist."""
    dns_names: tuple[Hostname, ...] = ()
    """More names for the server's certificate, beside those of the Service and its pods."""
    cluster_domain: Hostname | None = None
    """The cluster's DNS domain. The default is the object's own setting, or else `cluster.local`."""
    reload: bool | None = None
    """Whether servers reload certificates without a restart. By default 9.1 and later do, from their next restart."""
    reload_interval: Duration = timedelta(seconds=5)
    """How often they look for new files."""
    bridge_roots: Allowance = False
    """Move to a certificate under another root in three rolls that keep the data. Clients must already trust it."""
    allow_data_loss: Allowance = False
    """Accept one change that may empty the cluster, such as a restart that no replica or volume outlasts."""
    allow_disruption: Allowance | None = None
    """Accept one change that keeps the data but fails commands, such as a name that goes from the certificate."""
    ignore_other_writers: bool | None = None
    """Write the object directly, although Git or a controller owns it and may undo that."""
    probe: ProbeSettings = ProbeSettings()
    """How real connections reach the pods."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        problems = self._spec_problems()
        if self.tls and self.certificates is None:
            problems.append("give certificates.server, with certManager or secretName")
        if not self.tls and self.certificates is not None:
            problems.append("certificates cannot go with `tls: false`; remove one of them")
        if self.reload_interval < timedelta(seconds=1):
            problems.append("reloadInterval must be 1s or more; to turn reloading off, set `reload: false`")
        if self.reload and self.kind != VALKEY_CLUSTER.name:
            problems.append("reload cannot be on for a ValkeyNode: the operator does not pass its config to the server")
        if problems:
            raise ValueError("; ".join(problems))
        return self

    def _spec_problems(self) -> list[str]:
        given = manifest(KINDS[self.kind], self.namespace, "", spec=self.spec or {})
        problems = [f"{fault.field} {fault.message}".rstrip(".") for fault in rules.operator_owned_config(given)]
        paths = [(*layout.block, layout.holder) for layout in LAYOUTS[self.kind]]
        return problems + [
            f"{'.'.join(path)} is for certshift to write; name the Secret under certificates"
            for path in paths
            if dig(given, *path) is not None
        ]


class ValkeyIntent(TargetIntent):
    section = "valkey"
    spec: ValkeySpec
    issuers: dict[str, IssuerRef] = Field(default_factory=dict)
    """By slot, for those that cert-manager fills."""

    @classmethod
    def of(cls, key: str, spec: ValkeySpec, issuer: IssuerLookup) -> "ValkeyIntent":
        name = spec.name or name_from_key(key, ObjectName)
        issuers = {}
        for slot, source in (spec.certificates.by_slot() if spec.certificates else {}).items():
            if issued := source.cert_manager:
                issuers[slot] = issuer(issued.issuer)
                issuers[slot].check_leaf(f"certificates.{slot}", issued.duration, issued.renew_before)
        return cls(key=key, name=name, spec=spec, issuers=issuers)

    @property
    def identity(self) -> str:
        return f"{self.spec.kind} {self.namespace}/{self.name}"

    @property
    def namespace(self) -> str:
        return self.spec.namespace

    @property
    def kind(self) -> Kind:
        return KINDS[self.spec.kind]

    @property
    def is_cluster(self) -> bool:
        return self.kind == VALKEY_CLUSTER

    @property
    def sources(self) -> dict[str, CertificateSource]:
        return self.spec.certificates.by_slot() if self.spec.certificates else {}

    @property
    def prefix(self) -> str:
        """Starts the name of all that is made for this entry."""
        return fit_name(f"{'valkey' if self.is_cluster else 'valkeynode'}-{self.name}", 63)

    def labels(self, stack: str) -> dict[str, str]:
        return (owned_labels(stack) if stack else {}) | {MADE_FOR_LABEL: self.prefix}

    def certificate_name(self, slot: str) -> str:
        return f"{self.prefix}-{slot.lower()}"

    def certificate_names(self, slot: str) -> tuple[str, ...]:
        """A slot's Certificate has the first that is free. The last is for when a commit may name the second."""
        first = self.certificate_name(slot)
        return first, f"{first}-b", f"{first}-for-{short_hash(str(self.issuers[slot]))}"

    def server_name(self, spec: Obj) -> str:
        """What the operator verifies, whatever the cluster's domain is."""
        return dig(spec, "networking", "tls", "serverName") or f"valkey-{self.name}.{self.namespace}.svc.cluster.local"

    def certificate(self, slot: str, name: str, spec: Obj, stack: str) -> Obj:
        """For `ensure`. `spec` is the Valkey object's."""
        source, issuer = self.sources[slot].cert_manager, self.issuers[slot]
        assert source is not None
        short = f"valkey-{self.name}.{self.namespace}"
        names, usages = [f"{slot.lower()}.{short}"], [*CLIENT_USAGES]
        if slot in ("server", "outbound"):
            domain = self.spec.cluster_domain or dig(spec, "networking", "clusterDomain") or "cluster.local"
            service = f"{short}.svc.{domain.rstrip('.')}"
            # The metrics exporter dials localhost, and clients may be sent to a pod's own hostname.
            names = [self.server_name(spec), service, f"*.{service}", f"{short}.svc", short, f"valkey-{self.name}"]
            names = [*dict.fromkeys([*names, "localhost", *self.spec.dns_names])]
            usages.append("server auth")
        return certificate_manifest(self.namespace, name, source, issuer, names, self.labels(stack), usages=usages)

    def manifests(self) -> Sequence[Obj]:
        given = without_nulls(self.spec.spec or {})
        names = {slot: source.secret_name or self.certificate_name(slot) for slot, source in self.sources.items()}
        spec = merged(given, layout_for(self.spec.kind).patch(names)["spec"]) if names else given
        issued = (self.certificate(slot, names[slot], given, "") for slot in self.issuers)
        return [*map(without_nulls, issued), manifest(self.kind, self.namespace, self.name, spec=spec)]

    def issuer_refs(self) -> Iterable[IssuerRef]:
        return self.issuers.values()
