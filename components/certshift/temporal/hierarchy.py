"""temporal-operator's kinds, and the certificates that it gives a cluster: their names, subjects and signers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from certshift.kube.kinds import DEPLOYMENT, POD, Kind
from certshift.kube.objects import Obj, dig
from certshift.temporal import rules

TEMPORAL_CLUSTER = Kind("temporal.io/v1beta1", "TemporalCluster", "temporalclusters")
TEMPORAL_CLIENT = Kind("temporal.io/v1beta1", "TemporalClusterClient", "temporalclusterclients")
TEMPORAL_POD = POD.labelled("app.kubernetes.io/part-of=temporal")
TEMPORAL_DEPLOYMENT = replace(DEPLOYMENT, by_name=True)

BUILT_IN_CLIENTS = ("worker", "ui", "admintools")
CORE_CERTIFICATES = (
    "root-ca-certificate",
    "internode-intermediate-ca-certificate",
    "frontend-intermediate-ca-certificate",
    "internode-certificate",
    "frontend-certificate",
)
"""After the cluster's name and a hyphen. A client with one of these names would get the same Certificate."""


@dataclass(frozen=True)
class Member:
    certificate: str
    secret: str
    common_name: str
    dns_names: tuple[str, ...]
    tier: str
    """Its key in `certificatesDuration`."""
    life: timedelta
    issuer: str
    """The name of the operator's Issuer that signs it."""
    parent: "Member | None" = None

    @property
    def is_ca(self) -> bool:
        return self.tier in (rules.ROOT, rules.INTERMEDIATES)

    @property
    def signs_as(self) -> str:
        return f"{self.certificate.removesuffix('-certificate')}-issuer"

    @property
    def usages(self) -> list[str]:
        if self.is_ca:
            return ["digital signature", "crl sign", "cert sign"]
        return ["digital signature", *(["key encipherment"] if self.tier == rules.CLIENTS else [])]


@dataclass(frozen=True)
class Hierarchy:
    """As the operator derives it from a cluster's spec."""

    namespace: str
    name: str
    spec: Obj

    @property
    def mtls(self) -> Obj:
        return self.spec.get("mTLS") or {}

    def has(self, feature: str) -> bool:
        return rules.uses_cert_manager(self.mtls) and rules.is_enabled(self.mtls, feature)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(feature for feature in ("internode", "frontend") if self.has(feature))

    @property
    def members(self) -> list[Member]:
        """Those that pods mount or depend on, parents first."""
        clients = [name for name in BUILT_IN_CLIENTS if self.has("frontend") and self._runs(name)]
        return self.members_for(self.features, clients) if self.features else []

    def members_for(self, features: Sequence[str], clients: Sequence[str]) -> list[Member]:
        return [self.root, *map(self.intermediate, features), *map(self.server, features), *map(self.client, clients)]

    @property
    def root(self) -> Member:
        return self._member("root-ca-certificate", "Root CA certificate", (self._domain,), rules.ROOT, None)

    def intermediate(self, feature: str) -> Member:
        subject = f"{feature.title()} intermediate CA certificate"
        role = f"{feature}-intermediate-ca-certificate"
        return self._member(role, subject, (self._domain,), rules.INTERMEDIATES, self.root)

    def server(self, feature: str) -> Member:
        names = (self.server_name(feature), *(dig(self.mtls, feature, "extraDnsNames") or ()))
        tier = rules.FRONTEND if feature == "frontend" else rules.INTERNODE
        subject = f"{feature.title()} Certificate"
        return self._member(f"{feature}-certificate", subject, names, tier, self.intermediate(feature))

    def client(self, name: str) -> Member:
        names, parent = (f"{name}.{self._domain}",), self.intermediate("frontend")
        return self._member(name, f"{name} client certificate", names, rules.CLIENTS, parent, "-mtls-certificate")

    def server_name(self, feature: str) -> str:
        return f"{self.name}-{feature}.{self.namespace}.svc.cluster.local"

    @property
    def _domain(self) -> str:
        return f"{self.name}.{self.namespace}.svc.cluster.local"

    def _runs(self, client: str) -> bool:
        if client == "worker":
            return not dig(self.spec, "services", "internalFrontend", "enabled")
        return bool(dig(self.spec, client, "enabled"))

    def _member(
        self, role: str, subject: str, names: tuple[str, ...], tier: str, parent: Member | None, suffix: str = ""
    ) -> Member:
        life = rules.lifetimes(self.mtls).get(tier, rules.DEFAULT_DURATIONS[tier])
        issuer = parent.signs_as if parent else f"{self.name}-bootstrap-issuer"
        return Member(f"{self.name}-{role}", f"{self.name}-{role}{suffix}", subject, names, tier, life, issuer, parent)
