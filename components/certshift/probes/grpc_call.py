"""One gRPC call on a new connection. Only a reply counts: under TLS 1.3 a refused client still ends its handshake."""

import socket
import ssl
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from cryptography import x509

from certshift.errors import ClusterError
from certshift.kube.kinds import SECRET
from certshift.pki.material import read_certificates
from certshift.probes.grpc_causes import refusal_cause
from certshift.probes.grpc_channel import Credentials, GrpcClient, read_credentials
from certshift.probes.reach import CONNECT_SECONDS, Endpoint, Reached, Unreachable, reach

if TYPE_CHECKING:
    from certshift.kube.client import Client

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_CALL_SECONDS = 10
# gRPC makes these up itself when no server was heard.
_LOCAL_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


@dataclass(frozen=True)
class GrpcResult:
    outcome: Literal["answered", "refused", "down", "unreachable"]
    """`down`: the way there works and no server answers. `unreachable`: no way gets through, so nothing is known."""
    reason: str
    """For an answer its status code, such as `OK` or `UNIMPLEMENTED`. For a refusal its cause, such as `WrongName`."""
    detail: str = ""
    served: tuple[x509.Certificate, ...] = ()
    """The chain that the server presents, leaf first."""
    reply: bytes = field(default=b"", repr=False)

    @property
    def answered(self) -> bool:
        return self.outcome == "answered"


@dataclass(frozen=True)
class GrpcProbe:
    endpoint: Endpoint
    server_name: str
    """What the server's certificate must be for. Empty means a plaintext call."""
    client_secret: tuple[str, str] | None = None
    """The namespace and name of a Secret with the client's certificate and key. None presents no certificate."""
    method: str = HEALTH_CHECK
    roots: bytes = field(default=b"", repr=False)
    """PEM to verify the server against. The default is the Secret's `ca.crt`."""
    request: bytes = b""
    epoch: str = ""
    """Anything that changes when earlier results no longer count."""

    def run(self, client: "Client") -> GrpcResult:
        try:
            secret = client.get(SECRET, *self.client_secret) if self.client_secret else None
            if self.client_secret and secret is None:
                return GrpcResult("down", "SecretNotFound", f"Secret {'/'.join(self.client_secret)} does not exist")
            credentials = read_credentials(secret, self.roots)
            with reach(client, self.endpoint) as place:
                if isinstance(place, Unreachable):
                    return GrpcResult("down" if place.closed else "unreachable", "Unreachable", place.why)
                return call(place, self.server_name, credentials, self.method, self.request)
        except ClusterError as error:
            return GrpcResult("unreachable", "Unreachable", str(error))
        except ValueError as error:
            return GrpcResult("down", "SecretInvalid", str(error))


def call(place: Reached, server_name: str, credentials: Credentials, method: str, request: bytes = b"") -> GrpcResult:
    import grpc

    # Before the call, so that an answer cannot be credited to a certificate that was loaded after it.
    served = served_chain(place, server_name) if server_name else ()
    with closing(GrpcClient(server_name, credentials if server_name else None)) as client:
        try:
            reply = client.channel(place.target).unary_unary(method)(request, timeout=_CALL_SECONDS)
            return GrpcResult("answered", "OK", served=served, reply=reply)
        except grpc.RpcError as error:
            code, said = error.code().name, error.details() or ""
            if code not in _LOCAL_CODES:
                return GrpcResult("answered", code, said, served)
    if fault := place.fault():
        return GrpcResult("down", "Unreachable", fault)
    if code == "DEADLINE_EXCEEDED":
        return GrpcResult("down", "NoReply", f"no reply came in {_CALL_SECONDS} s", served)
    if not server_name:
        return GrpcResult("refused", "PlaintextRefused", "the server does not answer in plaintext")
    if not served:
        return GrpcResult("down", "NoTls", "the server does not speak TLS, or is not up")
    return GrpcResult("refused", *refusal_cause(served, server_name, credentials, datetime.now(UTC)), served)


def served_chain(place: Reached, server_name: str) -> tuple[x509.Certificate, ...]:
    """What a server presents, unverified. It does so before it judges the client, so this needs no key."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with (
            socket.create_connection((place.host, place.port), CONNECT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=server_name, do_handshake_on_connect=False) as secured,
        ):
            with suppress(OSError):
                secured.do_handshake()
            # Public only from Python 3.13.
            chain = secured._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
            return read_certificates("".join(each.public_bytes() for each in chain or ()).encode())
    except (OSError, ValueError):
        return ()
