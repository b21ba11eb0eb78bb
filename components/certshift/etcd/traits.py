"""What etcd can tell two client certificates apart by. One that differs is not written on trust."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields

from cryptography import x509

from certshift.certs.material import USAGES, allows, dns_names, key_type, signed_by, stored_certificate
from certshift.etcd.find import Found
from certshift.kube.objects import Obj, dig
from certshift.planning import Hold
from certshift.values import short_hash


@dataclass(frozen=True)
class Traits:
    subject: str
    names: str
    usages: str
    key_type: str

    @staticmethod
    def of(leaf: x509.Certificate) -> "Traits":
        subject = _listed(each.rfc4514_string() for each in leaf.subject)
        usages = _listed(name for name, usage in USAGES.items() if allows(leaf, usage))
        return Traits(subject, _listed(dns_names(leaf)), usages, _key(*key_type(leaf)))

    @staticmethod
    def are_stated_in(spec: Obj) -> bool:
        """A Certificate that was handed to the stack may leave some to cert-manager."""
        return bool(spec.get("commonName") and spec.get("usages") and dig(spec, "privateKey", "algorithm"))

    @staticmethod
    def asked_by(spec: Obj) -> "Traits":
        """Of a Certificate that states them all, as certshift's do."""
        subject = x509.NameAttribute(x509.NameOID.COMMON_NAME, spec["commonName"]).rfc4514_string()
        usages, key = _listed(USAGES.keys() & spec["usages"]), spec["privateKey"]
        return Traits(subject, _listed(spec.get("dnsNames") or ()), usages, _key(key["algorithm"], key.get("size")))

    def changes_from(self, old: "Traits") -> list[str]:
        rows = zip(fields(self), astuple(old), astuple(self), strict=True)
        return [f"its {each.name.replace('_', ' ')}: {new}, not {was}" for each, was, new in rows if was != new]


def _listed(words: Iterable[str]) -> str:
    return " + ".join(sorted(words)) or "none"


def _key(algorithm: str, size: int | None) -> str:
    return f"{algorithm} {size}" if size else algorithm


def differences(found: Found, new: Traits, signer: x509.Certificate | None) -> list[str]:
    """From the certificate in the Secret. `signer` is None where it cannot be seen."""
    old = stored_certificate(found.client_secret)
    if old is None:
        return ["all, since the Secret has none to compare it with"] if found.plane else []
    return new.changes_from(Traits.of(old)) + ([] if signer and signed_by(old, signer) else ["its signer"])


def unproven(found: Found, new: Traits, signer: str, differs: list[str]) -> Hold | None:
    """For a certificate that no member could be asked about."""
    name = f"client-{short_hash(' '.join((signer, *astuple(new))))}"
    if not differs or found.intent.spec.probe.vouch_for == name:
        return None
    return Hold(
        "CertificateUnproven",
        f"No member of etcd has tried the new certificate for {found.secret_name}, and it may differ from the one in "
        f"use in {'; '.join(differs)}",
        f"give probe.endpoints that this machine can reach; or, if etcd will accept it, set probe.vouchFor: {name}",
    )
