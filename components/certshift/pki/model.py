"""The `issuers` section."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from certshift.certs.kinds import GROUP
from certshift.kube.objects import Obj, without_nulls
from certshift.pki.ca_model import PrivateCA
from certshift.pki.ca_objects import CaObjects
from certshift.pki.sources import IssuerRef
from certshift.planning import Intent, Settings
from certshift.values import Model, ObjectName, fit_name, short_hash

RootName = Annotated[str, Field(pattern=r"^root-\d+-[0-9a-f]+$")]


class ExistingIssuer(Model):
    """An issuer that is already on the cluster."""

    kind: str = "ClusterIssuer"
    """`ClusterIssuer`, `Issuer` (one in each namespace that uses it), or an external issuer's kind."""
    name: ObjectName
    """The issuer's name."""
    group: ObjectName = GROUP
    """The API group of an external issuer."""
    certificates_per_domain: Annotated[int, Field(ge=1)] | None = None
    """An ACME server's weekly limit for a registered domain. The default is 50 for Let's Encrypt, and else none."""

    @model_validator(mode="before")
    @classmethod
    def _own_kinds_in_any_case(cls, data: Any) -> Any:
        if not isinstance(data, dict) or (data.get("group") or GROUP) != GROUP or data.get("kind") is None:
            return data
        kind = {"issuer": "Issuer", "clusterissuer": "ClusterIssuer"}.get(str(data["kind"]).lower())
        if kind is None:
            raise ValueError(f"kind must be ClusterIssuer or Issuer, not {data['kind']!r}; an external one needs group")
        return data | {"kind": kind}


def _unseen(name: str) -> str:
    if not re.fullmatch(r"valkey\..+|stack/[^/]+|(certificate|lease)/[^/]+/[^/]+", name):
        forms = "valkey.KEY, stack/LABEL, certificate/NAMESPACE/NAME or lease/NAMESPACE/NAME"
        raise ValueError(f"{name!r} is nothing that a rotation waits for; write {forms}, as the hold does")
    return name


class IssuerSpec(Model):
    """Exactly one of `existing` and `privateCA`."""

    existing: ExistingIssuer | None = None
    """Use an issuer that is already on the cluster."""
    private_ca: PrivateCA | None = Field(default=None, alias="privateCA")
    """Make a CA on the cluster, and a ClusterIssuer that signs with it."""
    vouch_for: dict[Annotated[str, AfterValidator(_unseen)], RootName] | None = None
    """What a rotation cannot see, and the root that it is known to trust. The hold gives both names."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.existing is None) == (self.private_ca is None):
            raise ValueError("give exactly one of existing and privateCA, such as `privateCA: {generation: 1}`")
        return self

    def intent(self, key: str) -> "IssuerIntent":
        return IssuerIntent(key=key, spec=self)


class IssuerIntent(Intent):
    section = "issuers"
    spec: IssuerSpec

    @property
    def identity(self) -> str:
        return f"private/{self.ref.name}" if self.spec.private_ca else f"existing/{self.key}"

    @property
    def claim(self) -> str:
        return str(self.ref) if self.spec.private_ca else self.identity

    @property
    def ref(self) -> IssuerRef:
        existing, ca = self.spec.existing, self.spec.private_ca
        if existing:
            return IssuerRef.model_validate(dict(existing))
        assert ca is not None
        longest = ca.intermediate.lifetime("the intermediate").renew_before
        return IssuerRef(name=ca.name or _label_for(self.key), made_by=self.key, longest_leaf=longest)

    def manifests(self) -> Sequence[Obj]:
        ca = self.spec.private_ca
        if ca is None:
            return ()
        objects = CaObjects(self.ref.name, Settings().cluster_resource_namespace, "")
        root = (objects.bootstrap(), objects.root(ca.generation, ca.root), objects.root_issuer(ca.generation))
        signer = (objects.intermediate(ca.wanted, ca.intermediate), objects.cluster_issuer(ca.wanted))
        return [without_nulls(found) for found in (*root, *signer)]


def _label_for(key: str) -> str:
    safe = re.sub(r"[^a-z0-9]+", "-", key.lower()).strip("-")
    return fit_name(safe if safe == key else f"{safe}-{short_hash(key)}".lstrip("-"), 63)
