"""The `issuers` section."""

from collections.abc import Iterable

from certshift.pki.issuers import issuer_needs
from certshift.pki.kinds import GROUP
from certshift.pki.sources import IssuerRef
from certshift.planning import Intent, Need, World
from certshift.values import Model, ObjectName


class ExistingIssuer(Model):
    """An issuer that is already on the cluster."""

    kind: str = "ClusterIssuer"
    """`ClusterIssuer`, `Issuer` (one in each namespace that uses it), or an external issuer's kind."""
    name: ObjectName
    """The issuer's name."""
    group: ObjectName = GROUP
    """The API group of an external issuer."""


class IssuerSpec(Model):
    existing: ExistingIssuer
    """Use an issuer that is already on the cluster."""

    def intent(self, key: str) -> "IssuerIntent":
        return IssuerIntent(key=key, spec=self)


class IssuerIntent(Intent):
    section = "issuers"
    spec: IssuerSpec

    @property
    def identity(self) -> str:
        return f"existing/{self.key}"

    @property
    def ref(self) -> IssuerRef:
        existing = self.spec.existing
        return IssuerRef(kind=existing.kind, name=existing.name, group=existing.group)

    def needs(self, world: World) -> Iterable[Need]:
        return issuer_needs(self.ref, None, world)
