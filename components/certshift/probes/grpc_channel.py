"""A gRPC client from the contents of a Secret. The resolver hands these out, and each probe uses a new one."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from certshift.certs.material import Material, read_certificates, read_key, read_material, to_pem
from certshift.errors import CertshiftError
from certshift.kube.objects import Obj, describe, secret_value
from certshift.planning import Hold

if TYPE_CHECKING:
    import grpc

ChannelOptions = Sequence[tuple[str, object]]
MAX_CHANNELS = 1024
# Without a pool of its own a new channel would share an open connection, and prove nothing about a new one.
_OPTIONS = (("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0))


@dataclass(frozen=True)
class Credentials:
    roots: tuple[x509.Certificate, ...]
    identity: Material | None = None
    key: bytes = field(default=b"", repr=False)

    @property
    def chain(self) -> bytes:
        """The PEM to present, with the key's own certificate first."""
        own = self.identity
        return to_pem([own.leaf, *(each for each in own.chain if each != own.leaf)]) if own else b""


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


def key_fault(algorithm: str, size: int | None) -> str | None:
    """Why gRPC could not shake hands with such a key on either side. A CA may have any."""
    if algorithm == "RSA" or (algorithm == "ECDSA" and size in (256, 384)):
        return None
    return f"gRPC cannot use an {algorithm}{f' {size}' if size else ''} key; choose RSA, or ECDSA 256 or 384"


def expiry_fault(chain: tuple[x509.Certificate, ...], now: datetime) -> str | None:
    for place, certificate in enumerate(chain):
        if now > certificate.not_valid_after_utc:
            return f"{'has an issuer that ' if place else ''}expired on {certificate.not_valid_after_utc:%F}"
    return None


class GrpcClient:
    """One identity towards one server name, with a channel for each address. Safe across threads."""

    def __init__(
        self,
        server_name: str,
        credentials: Credentials | None,
        options: ChannelOptions = (),
        max_channels: int = MAX_CHANNELS,
    ) -> None:
        """Only `credentials=None` speaks plaintext. Past `max_channels`, the one asked for longest ago is closed."""
        if credentials and not credentials.roots:
            # gRPC would fall back to the public roots.
            raise ValueError("there is no CA certificate to verify the server against")
        self.server_name = server_name
        self.credentials = credentials
        self._options = (*_OPTIONS, *options)
        self._channels: dict[str, grpc.Channel] = {}
        self._max_channels = max_channels
        self._lock = threading.Lock()
        self.closed = False

    def channel(self, address: str) -> "grpc.Channel":
        """The same channel each time. Do not close it."""
        with self._lock:
            if self.closed:
                raise CertshiftError("This gRPC client was replaced or closed. Ask the resolver before each call.")
            channel = self._channels[address] = self._channels.pop(address, None) or self._open(address)
            full = len(self._channels) > self._max_channels
            oldest = self._channels.pop(next(iter(self._channels))) if full else None
        if oldest:
            oldest.close()
        return channel

    def release(self, address: str) -> None:
        """Close the channel to an address that is gone."""
        with self._lock:
            channel = self._channels.pop(address, None)
        if channel:
            channel.close()

    def close(self) -> None:
        with self._lock:
            self.closed, channels, self._channels = True, self._channels, {}
        for channel in channels.values():
            channel.close()

    def _open(self, address: str) -> "grpc.Channel":
        import grpc

        if self.credentials is None:
            return grpc.insecure_channel(address, self._options)
        own = self.credentials
        tls = grpc.ssl_channel_credentials(to_pem(own.roots), own.key or None, own.chain or None)
        return grpc.secure_channel(address, tls, [("grpc.ssl_target_name_override", self.server_name), *self._options])
