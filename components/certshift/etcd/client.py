"""The stored client certificate: what is wrong with it, and when it was written."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from certshift.certs.material import Material, allows, common_names, material_in, read_material
from certshift.etcd.authority import Authority
from certshift.etcd.find import Found
from certshift.kube.objects import Obj, dig, secret_value
from certshift.planning import Reason
from certshift.probes.etcd import ClientPair

_CONTROLLER_LIFETIME = timedelta(days=365)
_BACKDATING = timedelta(hours=2)
_CLIENT_USAGES = (ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE)


class Renewal(StrEnum):
    MISSING = "Missing"
    KEY_MISMATCH = "KeyMismatch"
    INVALID = "Invalid"
    FOREIGN_CA = "ForeignCA"
    EXPIRED = "Expired"
    EXPIRING = "Expiring"
    STALE = "Stale"


@dataclass(frozen=True)
class Due:
    """Why a renewal is due."""

    reason: Renewal
    cause: str
    usable: bool = False


@dataclass(frozen=True)
class Stored:
    secret: Obj
    material: Material

    @property
    def leaf(self) -> x509.Certificate:
        return self.material.leaf

    @property
    def serial(self) -> str:
        return f"{self.leaf.serial_number:x}"

    @property
    def pair(self) -> ClientPair:
        return ClientPair(secret_value(self.secret, "tls.crt"), secret_value(self.secret, "tls.key"))

    @property
    def common_name(self) -> str | None:
        return next(iter(common_names(self.leaf.subject)), None)

    @property
    def written(self) -> datetime | None:
        """When `tls.crt` was last written, or a later time, by the API server's clock and in whole seconds."""
        entries = self.secret["metadata"].get("managedFields") or []
        times = [each.get("time") for each in entries if dig(each, "fieldsV1", "f:data", "f:tls.crt") is not None]
        return max(map(datetime.fromisoformat, filter(None, times)), default=None)

    @property
    def rewritten(self) -> bool:
        created = self.secret["metadata"].get("creationTimestamp")
        return not (created and self.written) or self.written > datetime.fromisoformat(created)

    def issued(self, authority: Authority) -> datetime:
        """The best guess. A restore or `clusterctl move` writes an old certificate anew, so its own dates count too."""
        start = self.leaf.not_valid_before_utc
        if any(start == ca.not_valid_before_utc for ca in authority.certificates):
            # etcdadm and kubeadm copy NotBefore from the CA.
            start = max(start, self.leaf.not_valid_after_utc - _CONTROLLER_LIFETIME)
        return self.written if self.written and self.written <= start + _BACKDATING else start


def read_stored(found: Found) -> Stored | None:
    material = material_in(found.client_secret)
    return Stored(found.client_secret, material) if found.client_secret and material else None


def unusable(found: Found, authority: Authority, now: datetime) -> Due | None:
    if found.client_secret is None:
        return Due(Renewal.MISSING, f"{found.secret_name} does not exist")
    material, what = read_material(found.client_secret), f"the certificate in {found.secret_name}"
    if not isinstance(material, Material):
        return Due(
            Renewal.KEY_MISMATCH if material.reason == Reason.SECRET_KEY_MISMATCH else Renewal.INVALID, material.cause
        )
    leaf = material.leaf
    if material.chain[0] != leaf:
        return Due(Renewal.KEY_MISMATCH, f"{what} is not paired with its key")
    if not authority.vouches_for(material.chain, now):
        return Due(Renewal.FOREIGN_CA, f"{what} is from another CA than etcd's")
    if now >= leaf.not_valid_after_utc:
        return Due(Renewal.EXPIRED, f"{what} expired on {leaf.not_valid_after_utc:%F}")
    if leaf.not_valid_before_utc > now + _BACKDATING:
        return Due(Renewal.INVALID, f"{what} is not valid until {leaf.not_valid_before_utc:%F}")
    return None if allows(leaf, *_CLIENT_USAGES) else Due(Renewal.INVALID, f"{what} is not for client authentication")


def expiring(found: Found, stored: Stored, authority: Authority, window: timedelta, now: datetime) -> Due | None:
    """Nothing is due where the CA ends no later than the certificate, since a new one would gain no time."""
    ends = stored.leaf.not_valid_after_utc
    if ends - now > window or authority.expires <= ends:
        return None
    return Due(Renewal.EXPIRING, f"the certificate in {found.secret_name} expires on {ends:%F}", usable=True)
