"""What the clients of a server would lose if its certificate were replaced."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cryptography import x509

from certshift.certs.material import covers, dns_names, key_type
from certshift.kube.objects import Obj

KeyType = tuple[str, int | None]
_CURVES = (256, 384)
"""With RSA, these are the keys that every TLS library takes. BoringSSL, and so gRPC, takes no other by default."""


class Face(NamedTuple):
    """What a client judges a server's certificate by, besides its signer and its dates."""

    names: Sequence[str]
    key: KeyType

    @staticmethod
    def of(leaf: x509.Certificate) -> "Face":
        return Face(dns_names(leaf), key_type(leaf))

    @staticmethod
    def asked_by(spec: Obj) -> "Face":
        """Of a cert-manager Certificate."""
        key = spec.get("privateKey") or {}
        return Face(spec.get("dnsNames") or (), (key.get("algorithm", "RSA"), key.get("size")))


def lost_names(before: Iterable[str], after: Iterable[str]) -> str:
    """A cause, if a client that verifies one of the earlier names would refuse the new certificate."""
    kept = [name.lower() for name in after]
    lost = [name for name in dict.fromkeys(before) if not covers(kept, name.lower())]
    return f"would no longer cover {', '.join(lost)}, which clients may verify" if lost else ""


def rare_key(before: KeyType, after: KeyType) -> str:
    """A cause, if the key changes to a type that some clients cannot use."""
    algorithm, size = after
    if after == before or algorithm == "RSA" or (algorithm == "ECDSA" and size in _CURVES):
        return ""
    return f"would get a key of the type {algorithm}{f' {size}' if size else ''}, which some clients cannot use"
