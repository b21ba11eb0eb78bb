"""Where a certificate comes from, as the stack file says it."""

from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError, model_validator

from certshift.certs.kinds import GROUP
from certshift.kube.objects import Obj, dig
from certshift.pki.lifetimes import Lifetime, in_words, unusable
from certshift.values import DnsLabel, Duration, Model, ObjectName

_KEY_SIZES = {"ECDSA": (256, 384, 521), "RSA": (2048, 3072, 4096, 8192), "Ed25519": ()}
_ALGORITHMS = {name.lower(): name for name in _KEY_SIZES}
_OWN_KEYS = {
    "secretName": "certshift names the Secret after the host",
    "issuerRef": "use issuer",
    **{
        key: f"give it as {key}, beside spec"
        for key in ("duration", "renewBefore", "privateKey.algorithm", "privateKey.size")
    },
}
_SHAPES: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(
        ("privateKey", "secretTemplate", "subject", "keystores", "keystores.jks", "keystores.pkcs12"),
        ("a mapping", dict),
    ),
    **dict.fromkeys(
        ("secretTemplate.labels", "secretTemplate.annotations"), ("a mapping of texts", dict[str, str | None])
    ),
    **dict.fromkeys(("dnsNames", "ipAddresses", "uris", "emailAddresses", "usages"), ("a list of texts", list[str])),
    **dict.fromkeys(("commonName", "literalSubject"), ("a text", str)),
    "renewBeforePercentage": ("a whole number, with no quotes", int),
}
"""The fields that certshift reads. The API server judges the others."""


class IssuerRef(Model):
    """The cert-manager issuer that signs."""

    kind: str = "ClusterIssuer"
    name: ObjectName
    group: ObjectName = GROUP
    made_by: str | None = None
    """The key of the `issuers` entry that makes it, if this stack does."""
    longest_leaf: Duration | None = None
    """For a private CA, the longest lifetime that cannot outlast the signer."""
    certificates_per_domain: int | None = None

    @staticmethod
    def of(certificate: Obj) -> "IssuerRef":
        """The one that a Certificate on the cluster names, with cert-manager's defaults."""
        ref = certificate["spec"]["issuerRef"]
        kind, group = ref.get("kind") or "Issuer", ref.get("group") or GROUP
        return IssuerRef.model_construct(kind=kind, name=ref["name"], group=group)

    def is_named_by(self, certificate: Obj) -> bool:
        """Also by a reference that leaves its kind or its group to cert-manager."""
        return "spec" in certificate and IssuerRef.of(certificate).as_reference() == self.as_reference()

    def as_reference(self) -> Obj:
        return {"group": self.group, "kind": self.kind, "name": self.name}

    def check_leaf(self, what: str, duration: timedelta | None, renew_before: timedelta | None = None) -> None:
        """Raise ValueError if cert-manager would refuse such a certificate, or if it could outlive a private CA."""
        leaf = Lifetime.of(what, duration, renew_before)
        # Other issuers choose their own default lifetime.
        if (duration is not None or self.longest_leaf) and (fault := unusable(leaf)):
            raise ValueError(f"{fault.cause}; {fault.fix}")
        if self.longest_leaf and leaf.duration > self.longest_leaf:
            raise ValueError(
                f"{what} lasts {in_words(leaf.duration)} and could outlive the intermediate of issuers.{self.made_by}, "
                f"which signs until it has {in_words(self.longest_leaf)} left; shorten it, or raise "
                "privateCA.intermediate.renewBefore"
            )

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


IssuerLookup = Callable[[str | None], IssuerRef]
"""From the key of an `issuers` entry to its issuer. Raises ValueError for an unknown key."""


class PrivateKey(Model):
    algorithm: Annotated[
        Literal["ECDSA", "RSA", "Ed25519"], BeforeValidator(lambda name: _ALGORITHMS.get(str(name).lower(), name))
    ] = "ECDSA"
    """The kind of key."""
    size: int | None = None
    """Bits. The default is 256 for ECDSA and 2048 for RSA."""

    @model_validator(mode="after")
    def _size_fits(self) -> Self:
        sizes = _KEY_SIZES[self.algorithm]
        if self.size is not None and self.size not in sizes:
            allowed = f"one of {', '.join(map(str, sizes))}" if sizes else "left out"
            raise ValueError(f"the size of an {self.algorithm} key must be {allowed}, not {self.size}")
        return self

    @property
    def bits(self) -> int | None:
        return self.size or next(iter(_KEY_SIZES[self.algorithm]), None)

    def __str__(self) -> str:
        return f"{self.algorithm} {self.bits}" if self.bits else self.algorithm


class CertManager(Model):
    """A certificate that cert-manager issues and renews."""

    issuer: str | None = None
    """The key of an `issuers` entry. A component takes its issuer as an argument instead."""
    duration: Duration | None = None
    """The certificate's lifetime. The default is the issuer's, usually 90 days."""
    renew_before: Duration | None = None
    """How long before expiry to renew. The default is a third of the lifetime."""
    private_key: PrivateKey = PrivateKey()
    """The key's type. An app that has a certificate keeps that one's type, unless this is given."""
    spec: dict[str, Any] | None = None
    """For an app: any other fields of the Certificate's `spec`. An empty text removes one that it would inherit."""
    labels: dict[str, str] | None = None
    """For an app: the Certificate's labels, which can choose an ACME solver. An empty text removes one."""
    annotations: dict[str, str] | None = None
    """For an app: the Certificate's annotations. An empty text removes one."""
    inherit: bool | None = None
    """For an app: `false` takes nothing over from the Certificate that serves it now."""

    @model_validator(mode="after")
    def _each_field_has_one_place(self) -> Self:
        for path, place in _OWN_KEYS.items():
            if dig(self.spec, *path.split(".")):
                raise ValueError(f"spec.{path} cannot be set there; {place}")
        for path, (words, shape) in _SHAPES.items():
            try:
                if value := dig(self.spec, *path.split(".")):
                    TypeAdapter(shape).validate_python(value, strict=True)
            except ValidationError:
                raise ValueError(f"spec.{path} must be {words}") from None
        return self


class CertificateSource(Model):
    """Exactly one of `certManager` and `secretName`."""

    cert_manager: CertManager | None = None
    """Have cert-manager issue the certificate."""
    secret_name: ObjectName | None = None
    """Use a Secret that you provide and renew."""
    namespace: DnsLabel | None = None
    """The namespace of `secretName`, if it is not the entry's own."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.cert_manager is None) == (self.secret_name is None):
            raise ValueError("give exactly one of certManager and secretName")
        if self.namespace and not self.secret_name:
            raise ValueError("namespace goes with secretName; an issued certificate lives in the entry's namespace")
        return self


def _without_app_keys(source: CertificateSource) -> CertificateSource:
    for key in ("spec", "labels", "annotations", "inherit"):
        if getattr(source.cert_manager, key, None) is not None:
            raise ValueError(f"certManager.{key} is only for apps; here the server decides what its certificate has")
    return source


PlainSource = Annotated[CertificateSource, AfterValidator(_without_app_keys)]
