"""Following a certificate to its root by signatures, and judging each link by the share of its life that is left."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from cryptography import x509

from certshift.certs.material import certificates_in, common_names, dns_names, fingerprint, key_type, signed_by
from certshift.files.mistakes import counted
from certshift.status.report import Link, Severity, Thresholds

_LONGEST = 10


def chain_of(leaf: x509.Certificate, pools: Sequence[bytes]) -> list[x509.Certificate]:
    """`pools` are PEM, in the order to prefer. An unrelated certificate in a bundle is no part of the chain."""
    chain = [leaf]
    while len(chain) < _LONGEST and not (signed_by(chain[-1], chain[-1])):
        for pool in pools:
            named = _by_subject(pool).get(chain[-1].issuer, ())
            if signers := [each for each in named if each not in chain and signed_by(chain[-1], each)]:
                # A bundle may hold a CA beside its renewal, and a verifier takes the one that is valid.
                chain.append(max(signers, key=lambda each: each.not_valid_after_utc))
                break
        else:
            break
    return chain


@lru_cache(maxsize=256)
def _by_subject(pem: bytes) -> dict[x509.Name, list[x509.Certificate]]:
    found: dict[x509.Name, list[x509.Certificate]] = {}
    for certificate in certificates_in(pem):
        found.setdefault(certificate.subject, []).append(certificate)
    return found


def short_name(name: x509.Name) -> str:
    return next(iter(common_names(name)), name.rfc4514_string())


def link(certificate: x509.Certificate, now: datetime, thresholds: Thresholds, issued: datetime | None = None) -> Link:
    start, end = issued or certificate.not_valid_before_utc, certificate.not_valid_after_utc
    left = min(max((end - now) / max(end - start, timedelta(seconds=1)), 0), 1)
    severity: Severity = "warning" if left < thresholds.warning else "ok"
    return Link(
        name=short_name(certificate.subject) or next(iter(dns_names(certificate)), "(no name)"),
        subject=certificate.subject.rfc4514_string(),
        issuer=certificate.issuer.rfc4514_string(),
        serial=f"{certificate.serial_number:x}",
        fingerprint=fingerprint(certificate),
        key=" ".join(str(part) for part in key_type(certificate) if part),
        is_ca=_is_ca(certificate),
        not_before=certificate.not_valid_before_utc,
        not_after=end,
        life_left=round(left, 4),
        severity="critical" if end <= now or left < thresholds.critical else severity,
    )


def _is_ca(certificate: x509.Certificate) -> bool:
    try:
        return certificate.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    except (x509.ExtensionNotFound, x509.DuplicateExtension, x509.UnsupportedGeneralNameType, ValueError):
        return False


def time_left(end: datetime, now: datetime) -> str:
    seconds = abs((end - now).total_seconds())
    units = (("year", 365.25 * 86400), ("day", 86400), ("hour", 3600))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("minute", 60))
    words = counted(int(seconds // size), unit)
    return f"in {words}" if end > now else f"{words} ago"
