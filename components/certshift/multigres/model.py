"""The `multigres` section."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, Self

from pydantic import Field, model_validator

from certshift.certs.kinds import CLUSTER_ISSUER, GROUP
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj
from certshift.kube.schema import declares
from certshift.kube.writes import manifest
from certshift.multigres.kinds import DEFAULT_ISSUER, MULTIGRES_CLUSTER
from certshift.pki.consent import Allowance
from certshift.pki.sources import IssuerLookup, IssuerRef
from certshift.planning import World
from certshift.planning.targets import TargetIntent, name_from_key
from certshift.probes.reach import ProbeSettings
from certshift.values import DnsLabel, Hostname, Model

LEAF_LIFE = timedelta(days=1860)
_LONGEST_NAME = 25
_OWN_FIELDS = ("internalTLS", "issuerName")


class MultigresSpec(Model):
    """Internal mTLS for one MultigresCluster."""

    namespace: DnsLabel
    """The cluster's namespace."""
    name: DnsLabel | None = None
    """The MultigresCluster's name, of at most 25 characters. The default is the entry's key."""
    issuer: str | None = None
    """The key of an `issuers` entry that is a ClusterIssuer. A component takes its issuer as an argument instead."""
    internal_tls: bool = Field(default=True, alias="internalTLS")
    """mTLS between the components. `false` turns it off, and the operator then deletes its Certificates and Secrets."""
    cert_common_name: Hostname | None = None
    """Also serve PostgreSQL over TLS at the gateway, under this name. Left out, it stays as it is."""
    allow_disruption: Allowance = False
    """Accept failed queries from one change of a running cluster: mTLS on or off, a new root, or a name that goes."""
    ignore_other_writers: bool | None = None
    """Write the object directly, although Git or a controller owns it and may undo that."""
    probe: ProbeSettings = ProbeSettings()
    """How to reach the poolers. An `address` is one pooler's gRPC port."""
    spec: dict[str, Any] | None = None
    """Make the MultigresCluster from this spec, without `internalTLS` and `issuerName`. Left out, it must exist."""

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if repeated := [field for field in _OWN_FIELDS if field in (self.spec or {})]:
            raise ValueError(f"spec.{repeated[0]} is written from this entry's own keys; take it out of spec")
        if self.cert_common_name and not self.internal_tls:
            raise ValueError("certCommonName is written only together with internalTLS")
        return self

    def intent(self, key: str, issuers: IssuerLookup) -> "MultigresIntent":
        name = self.name or name_from_key(key)
        if len(name) > _LONGEST_NAME:
            raise ValueError(f"{name!r} has {len(name)} characters, and a MultigresCluster's name at most 25")
        if not self.internal_tls:
            return MultigresIntent(key=key, name=name, spec=self)
        try:
            ref = issuers(self.issuer)
        except ValueError:
            if self.issuer is not None:
                raise
            raise ValueError("internalTLS needs `issuer`: a private CA, or an existing ClusterIssuer") from None
        if (ref.group, ref.kind) != (GROUP, CLUSTER_ISSUER.name):
            raise ValueError(f"the operator takes only a cert-manager ClusterIssuer, and {ref} is not one")
        if ref.longest_leaf is not None and ref.longest_leaf < LEAF_LIFE:
            raise ValueError(
                f"the operator's certificates last {LEAF_LIFE.days}d and could outlive the intermediate of "
                f"issuers.{ref.made_by}; give privateCA.intermediate a renewBefore of at least that"
            )
        return MultigresIntent(key=key, name=name, spec=self, issuer=ref)


class MultigresIntent(TargetIntent):
    section = "multigres"
    spec: MultigresSpec
    issuer: IssuerRef | None = None
    """None when the entry turns mTLS off."""

    @property
    def kind(self) -> Kind:
        return MULTIGRES_CLUSTER

    def tls_fields(self, *, issuer_name: bool) -> Obj:
        fields: Obj = {"internalTLS": {"enabled": self.spec.internal_tls}}
        if self.issuer and issuer_name:
            fields["issuerName"] = self.issuer.name
        return fields | ({"certCommonName": self.spec.cert_common_name} if self.spec.cert_common_name else {})

    def needs_alias(self, world: World) -> bool:
        """Whether the operator can only reach this entry's issuer under its own default name."""
        other_name = self.issuer is not None and self.issuer.name != DEFAULT_ISSUER
        return other_name and not declares(self.target.schema(world), "spec", "issuerName")

    def manifests(self) -> Sequence[Obj]:
        spec = (self.spec.spec or {}) | self.tls_fields(issuer_name=True)
        return [manifest(MULTIGRES_CLUSTER, self.spec.namespace, self.name, spec=spec)]

    def issuer_refs(self) -> Iterable[IssuerRef]:
        return [self.issuer] if self.issuer else []
