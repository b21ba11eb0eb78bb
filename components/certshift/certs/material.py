"""Certificates and keys as bytes: reading them, and judging them without trusting any status."""

import base64
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import pairwise

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID
from OpenSSL import crypto

from certshift.kube.objects import Obj, describe, secret_value
from certshift.planning import Hold, Reason

# Some public roots have the serial number 0, which is nothing that a user can mend.
warnings.filterwarnings("ignore", "Parsed a serial number which wasn't positive", module=r"certshift\.")
USAGES = {"server auth": ExtendedKeyUsageOID.SERVER_AUTH, "client auth": ExtendedKeyUsageOID.CLIENT_AUTH}
_WEAK_SIGNATURES = (
    x509.SignatureAlgorithmOID.RSA_WITH_MD5,
    x509.SignatureAlgorithmOID.RSA_WITH_SHA1,
    x509.SignatureAlgorithmOID.ECDSA_WITH_SHA1,
    x509.SignatureAlgorithmOID.DSA_WITH_SHA1,
)


def _as_utf8(pem: bytes) -> bytes:
    return pem.decode(json.detect_encoding(pem), "replace").encode()


@lru_cache(maxsize=4096)
def read_certificates(pem: bytes) -> tuple[x509.Certificate, ...]:
    """Every certificate in the text, in its order. Raises ValueError if one is damaged."""
    pem = _as_utf8(pem)
    begun = len(re.findall(rb"-----BEGIN [A-Z0-9 ]{0,30}CERTIFICATE-----", pem))
    try:
        found = tuple(x509.load_pem_x509_certificates(pem)) if begun else ()
        # The parser would skip a last block that is cut short, and a part that was appended in another encoding.
        if len(found) < begun or b"-\0-\0-" in pem:
            raise ValueError
        for each in found:
            # These are parsed on first use, and would raise in the middle of a planner.
            _ = each.subject, each.issuer, each.not_valid_before_utc, each.not_valid_after_utc
    except (ValueError, TypeError, KeyError, x509.InvalidVersion):
        raise ValueError("a certificate in it is damaged") from None
    return found


def certificates_in(pem: bytes) -> tuple[x509.Certificate, ...]:
    """Like `read_certificates`, where damaged text is as good as none."""
    try:
        return read_certificates(pem)
    except ValueError:
        return ()


def stored_certificates(secret: Obj | None, key: str = "tls.crt") -> tuple[x509.Certificate, ...]:
    return certificates_in(secret_value(secret, key)) if secret else ()


def first_certificate(pem: bytes) -> x509.Certificate | None:
    return next(iter(certificates_in(pem)), None)


def stored_certificate(secret: Obj | None) -> x509.Certificate | None:
    return next(iter(stored_certificates(secret)), None)


def read_key(pem: bytes) -> PrivateKeyTypes:
    """The one private key in the text: PKCS#1, SEC 1 or PKCS#8. Raises ValueError, which never quotes it."""
    pem = _as_utf8(pem)
    if (count := pem.count(b"PRIVATE KEY-----") // 2) != 1:
        raise ValueError(f"it holds {count} PEM private keys, not one")
    try:
        # The check takes a third of a second for a large key, and guards against keys from strangers.
        return serialization.load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("its private key is damaged or encrypted") from None


def to_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(serialization.Encoding.PEM) for certificate in certificates)


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


@lru_cache(maxsize=64)
def key_hash(certificate: x509.Certificate) -> str:
    """Short, and the same after a renewal that keeps the key."""
    return x509.SubjectKeyIdentifier.from_public_key(certificate.public_key()).digest.hex()[:8]


def summary(certificate: x509.Certificate) -> dict[str, object]:
    """For an entry's output."""
    serial, expiry = f"{certificate.serial_number:x}", f"{certificate.not_valid_after_utc:%Y-%m-%dT%H:%M:%SZ}"
    return {"serial": serial, "fingerprint": fingerprint(certificate), "notAfter": expiry}


def common_names(name: x509.Name) -> list[str]:
    return [str(each.value) for each in name.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]


def dns_names(certificate: x509.Certificate) -> tuple[str, ...]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType, ValueError):
        return ()
    return tuple(name.lower() for name in names.get_values_for_type(x509.DNSName))


def wildcard_for(hostname: str) -> str:
    """The one wildcard name that stands for this host in a certificate."""
    return f"*.{hostname.partition('.')[2]}"


def covers(names: Iterable[str], hostname: str) -> bool:
    """As a TLS client matches: a wildcard stands for exactly one label."""
    return any(name in (hostname, wildcard_for(hostname)) for name in names)


def allows(certificate: x509.Certificate, *usages: x509.ObjectIdentifier) -> bool:
    """Whether it has one of these extended usages. A certificate that lists none may be used for anything."""
    try:
        listed = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    except x509.ExtensionNotFound:
        return True
    except (ValueError, x509.DuplicateExtension):
        return False
    return any(usage in listed for usage in usages)


def key_type(certificate: x509.Certificate) -> tuple[str, int | None]:
    """The algorithm, in cert-manager's words, and the size."""
    try:
        key = certificate.public_key()
    except (ValueError, UnsupportedAlgorithm):
        return "unknown", None
    if isinstance(key, rsa.RSAPublicKey):
        return "RSA", key.key_size
    if isinstance(key, ec.EllipticCurvePublicKey):
        return "ECDSA", key.curve.key_size
    return type(key).__name__.removesuffix("PublicKey"), None


@dataclass(frozen=True)
class Material:
    """The public half of a TLS Secret whose key matches."""

    leaf: x509.Certificate
    chain: tuple[x509.Certificate, ...]
    """All of `tls.crt`, in its order."""
    ca: tuple[x509.Certificate, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return dns_names(self.leaf)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.leaf)


def read_material(secret: Obj) -> Material | Hold:
    data = secret.get("data") or {}
    found = _read_material(data.get("tls.crt", ""), data.get("tls.key", ""), data.get("ca.crt", ""))
    if isinstance(found, Material):
        return found
    return Hold(found[0], f"{describe(secret)} cannot be used: {found[1]}", "store a certificate and its key in it")


def material_in(secret: Obj | None) -> Material | None:
    """Like `read_material`, where the cause does not matter."""
    found = read_material(secret) if secret else None
    return found if isinstance(found, Material) else None


@lru_cache(maxsize=4096)
def _read_material(*encoded: str) -> Material | tuple[str, str]:
    certificate_pem, key_pem, ca_pem = (base64.b64decode(value or "") for value in encoded)
    try:
        chain, ca = read_certificates(certificate_pem), read_certificates(ca_pem)
        if not chain:
            return "SecretInvalid", "tls.crt holds no certificate"
        public = read_key(key_pem).public_key()
        leaf = next((certificate for certificate in chain if certificate.public_key() == public), None)
    except (ValueError, UnsupportedAlgorithm) as error:
        return "SecretInvalid", str(error)
    return Material(leaf, chain, ca) if leaf else (Reason.SECRET_KEY_MISMATCH, "tls.key is not the key of tls.crt")


def serving_material(secret: Obj, hostnames: Sequence[str], now: datetime) -> Material | Hold:
    """The Secret's contents, if a server could present them now for all these names."""
    material = read_material(secret)
    if isinstance(material, Hold):
        return material
    what, leaf = describe(secret), material.leaf
    if material.chain[0] != leaf:
        return Hold("SecretInvalid", f"In {what}, tls.crt does not begin with the key's certificate", "put it first")
    if missing := [hostname for hostname in hostnames if not covers(material.names, hostname)]:
        return Hold(
            Reason.SECRET_WRONG_HOST,
            f"The certificate in {what} is for {', '.join(material.names) or 'no DNS name'}, not {missing[0]}",
            "use a certificate for that name",
        )
    if now > leaf.not_valid_after_utc:
        return Hold("SecretExpired", f"The certificate in {what} expired on {leaf.not_valid_after_utc:%F}", "renew it")
    return material


def chain_fault(
    leaf: x509.Certificate,
    intermediates: Sequence[x509.Certificate],
    roots: Sequence[x509.Certificate],
    now: datetime,
) -> str | None:
    """Why the leaf does not lead to one of the roots. Names and usages are not judged: internal PKI often has none."""
    if not roots:
        return "there is no CA certificate to verify it against"
    # A certificate issued a moment ago may be ahead of this machine's clock.
    moment = max(now, leaf.not_valid_before_utc).astimezone(UTC)
    names = {each.issuer for each in (leaf, *intermediates)} | {leaf.subject}
    candidates = [root for name in names for root in _by_subject(tuple(roots)).get(name, ())]
    # One at a time, since OpenSSL tries only the first of several roots that share a name.
    faults = [
        _path_fault(leaf, tuple(intermediates), root, _since(moment, leaf, root, *intermediates)) for root in candidates
    ]
    if None in faults:
        return None
    top = (leaf, *intermediates)[-1].issuer.rfc4514_string() or "a CA with no name"
    return min(filter(None, faults), default=f"it is from {top}, which is not trusted")


def _since(moment: datetime, *certificates: x509.Certificate) -> datetime:
    """When one of them last began or expired. The verdict has been the same since then, so it can be cached."""
    starts = [each.not_valid_before_utc for each in certificates if each.not_valid_before_utc <= moment]
    ends = [each.not_valid_after_utc for each in certificates if each.not_valid_after_utc < moment]
    return max(starts + [end + timedelta(seconds=1) for end in ends])


@lru_cache(maxsize=64)
def _by_subject(roots: tuple[x509.Certificate, ...]) -> dict[x509.Name, list[x509.Certificate]]:
    found: dict[x509.Name, list[x509.Certificate]] = {}
    for root in roots:
        found.setdefault(root.subject, []).append(root)
    return found


_for_openssl = lru_cache(maxsize=4096)(crypto.X509.from_cryptography)


@lru_cache(maxsize=4096)
def _path_fault(
    leaf: x509.Certificate, intermediates: tuple[x509.Certificate, ...], root: x509.Certificate, moment: datetime
) -> str | None:
    """By OpenSSL, because cryptography's own verifier keeps to the web's rules, which forbid an Ed25519 CA."""
    store = crypto.X509Store()
    store.set_flags(crypto.X509StoreFlags.PARTIAL_CHAIN)
    store.set_time(moment)
    try:
        store.add_cert(_for_openssl(root))
        context = crypto.X509StoreContext(store, _for_openssl(leaf), [*map(_for_openssl, intermediates)])
        path = [each.to_cryptography() for each in context.get_verified_chain()]
    except crypto.X509StoreContextError as error:
        return f"{error} ({error.certificate.to_cryptography().subject.rfc4514_string() or 'the leaf'})"
    except crypto.Error:
        return "a certificate in its chain is damaged"
    for signed, signer in pairwise(path):
        algorithm, size = key_type(signer)
        if signed.signature_algorithm_oid in _WEAK_SIGNATURES or (algorithm == "RSA" and (size or 0) < 2048):
            return f"the signature of {signer.subject.rfc4514_string()} is too weak for today's clients"
    return None


@lru_cache(maxsize=4096)
def signed_by(certificate: x509.Certificate, signer: x509.Certificate) -> bool:
    """By name and key, so a renewal of the signer that keeps its key changes nothing."""
    try:
        certificate.verify_directly_issued_by(signer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True
