"""etcd's CA, which certshift reads and never writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from cryptography import x509

from certshift.certs.material import (
    chain_fault,
    material_in,
    signed_by,
    stored_certificates,
)
from certshift.etcd.find import Found
from certshift.etcd.rules import unreadable_key
from certshift.kube.objects import Obj, describe, secret_value
from certshift.planning import Hold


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
