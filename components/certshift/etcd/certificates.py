"""etcd's CA, which certshift reads and never writes, and the stored client certificate: what is wrong with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from certshift.certs.material import (
    Material,
    allows,
    chain_fault,
    common_names,
    material_in,
    read_material,
    signed_by,
    stored_certificates,
)
from certshift.etcd.find import Found
from certshift.etcd.rules import unreadable_key
from certshift.kube.objects import Obj, describe, dig, secret_value
from certshift.planning import Hold, Reason
from certshift.probes.etcd import ClientPair


@dataclass(frozen=True)
class Authority:
    secret: Obj
    certificates: tuple[x509.Certificate, ...]
    signer: x509.Certificate | None
    """The certificate whose key the Secret holds."""
    trusted: tuple[x509.Certificate, ...]
    """What the control plane verifies etcd with."""

    @property
    def expires(self) -> datetime:
        return max(each.not_valid_after_utc for each in ([self.signer] if self.signer else self.certificates))

    def vouches_for(self, chain: Sequence[x509.Certificate], now: datetime) -> bool:
        """Whether the first of the chain is under this CA, whatever the dates of a direct child."""
        leaf = chain[0]
        direct = any(leaf == ca or signed_by(leaf, ca) for ca in self.certificates)
        return direct or chain_fault(leaf, chain, self.certificates, min(now, leaf.not_valid_after_utc)) is None


def read_authority(found: Found, now: datetime) -> Authority | Hold:
    intent = found.intent
    secret = found.managed_ca or found.trusted_ca
    if secret is None:
        name = intent.managed_ca_secret if found.etcdadm else intent.trusted_ca_secret
        return Hold(
            "CAMissing",
            f"Secret {intent.spec.namespace}/{name}, which holds etcd's CA, does not exist",
            "restore it from a backup or from /etc/etcd/pki on a member; certshift never makes a new etcd CA",
        )
    if not (certificates := stored_certificates(secret)):
        return Hold(
            "CAInvalid", f"{describe(secret)} has no readable certificate in tls.crt", "restore etcd's CA in it"
        )
    material = material_in(secret)
    signer = material.leaf if material else None
    authority = Authority(secret, certificates, signer, stored_certificates(found.trusted_ca) or certificates)
    return _rotated(authority, found, now) or _expired(authority, now) or authority


def _rotated(authority: Authority, found: Found, now: datetime) -> Hold | None:
    current = authority.signer or authority.certificates[0]
    if found.trusted_ca is None or any(
        current.public_key() == each.public_key() or signed_by(current, each) for each in authority.trusted
    ):
        return None
    if chain_fault(current, authority.certificates, authority.trusted, now) is None:
        return None
    return Hold(
        "CARotationRefused",
        f"The CA in {describe(authority.secret)} is not the one that the control plane trusts, in "
        f"{describe(found.trusted_ca)}. Neither etcdadm nor the KubeadmControlPlane can change etcd's CA",
        "put the original CA back; to change it, build a new cluster and restore an etcd snapshot there",
    )


def _expired(authority: Authority, now: datetime) -> Hold | None:
    if now < authority.expires:
        return None
    return Hold(
        "CAExpired",
        f"etcd's CA in {describe(authority.secret)} expired on {authority.expires:%F}, so nothing under it is accepted",
        "sign the CA certificate again with its own key and subject, and install it on every member and "
        "control-plane node and in the cluster's etcd Secrets",
    )


def cannot_sign(authority: Authority, found: Found) -> Hold | None:
    if authority.signer:
        return None
    what, has_key = describe(authority.secret), bool(secret_value(authority.secret, "tls.key"))
    cause = f"tls.key in {what} is damaged, or is not its CA's key" if has_key else f"{what} has no tls.key"
    restore = f"restore the CA's certificate and key in Secret {found.intent.managed_ca_secret}"
    return Hold(
        "CAKeyMissing",
        f"{cause}, so no client certificate can be signed",
        f"{restore}, from a backup or from /etc/etcd/pki on a member"
        if found.etcdadm
        else f"give `certificate: {{certManager: {{issuer: ...}}}}` with an issuer under etcd's CA, or {restore}",
    )


def unreadable_for_etcdadm(authority: Authority, found: Found) -> Hold | None:
    form = found.etcdadm and authority.signer and unreadable_key(secret_value(authority.secret, "tls.key"))
    if not form:
        return None
    return Hold(
        "CAUnreadable",
        f"{describe(authority.secret)} holds {form}, which etcdadm cannot read, so an etcd rollout cannot finish",
        "store the same RSA key as PKCS#1, with `openssl rsa -traditional`",
    )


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
