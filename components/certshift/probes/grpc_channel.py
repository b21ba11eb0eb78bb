"""gRPC channels from the contents of a Secret. The resolver and the probe both open theirs here."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from certshift.kube.objects import Obj, describe, secret_value
from certshift.pki.material import Material, read_certificates, read_key, read_material, to_pem
from certshift.planning import Hold

if TYPE_CHECKING:
    import grpc

# Without a pool of its own a new channel would share an open connection, and prove nothing about a new one.
_OPTIONS = (("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0))


@dataclass(frozen=True)
class Credentials:
    roots: tuple[x509.Certificate, ...]
    identity: Material | None = None
    key: bytes = field(default=b"", repr=False)


def read_credentials(secret: Obj | None, roots: bytes = b"") -> Credentials:
    """`roots` replaces the Secret's `ca.crt`. Raises ValueError, which never quotes the key."""
    trusted = read_certificates(roots)
    if secret is None:
        return Credentials(trusted)
    material = read_material(secret)
    if isinstance(material, Hold):
        raise ValueError(material.cause)
    if not (trusted or material.ca):
        raise ValueError(f"{describe(secret)} has no ca.crt, and no trust bundle is given")
    key = read_key(secret_value(secret, "tls.key")).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return Credentials(trusted or material.ca, material, key)


def expiry_fault(chain: tuple[x509.Certificate, ...], now: datetime) -> str | None:
    for place, certificate in enumerate(chain):
        if now > certificate.not_valid_after_utc:
            return f"{'has an issuer that ' if place else ''}expired on {certificate.not_valid_after_utc:%F}"
    return None


def secure_channel(
    target: str, server_name: str, credentials: Credentials, options: tuple[tuple[str, object], ...] = ()
) -> "grpc.Channel":
    import grpc

    if not credentials.roots:
        # gRPC would fall back to the public roots.
        raise ValueError("there is no CA certificate to verify the server against")
    identity = credentials.identity
    chain = to_pem([identity.leaf, *(each for each in identity.chain if each != identity.leaf)]) if identity else None
    tls = grpc.ssl_channel_credentials(to_pem(credentials.roots), credentials.key or None, chain)
    return grpc.secure_channel(target, tls, [*options, *_OPTIONS, ("grpc.ssl_target_name_override", server_name)])


def plaintext_channel(target: str, options: tuple[tuple[str, object], ...] = ()) -> "grpc.Channel":
    import grpc

    return grpc.insecure_channel(target, [*options, *_OPTIONS])
