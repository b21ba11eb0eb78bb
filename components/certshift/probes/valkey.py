"""One PING on a new TLS connection. Only a reply counts: under TLS 1.3 a refused client still ends its handshake."""

import socket
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from cryptography import x509

from certshift.certs.material import to_pem
from certshift.errors import ClusterError
from certshift.kube.kinds import SECRET
from certshift.probes.client_key import present
from certshift.probes.grpc_causes import refusal_cause
from certshift.probes.grpc_channel import Credentials, read_credentials
from certshift.probes.grpc_greeting import served_chain
from certshift.probes.reach import CONNECT_SECONDS, Endpoint, Reached, Unreachable, reach

if TYPE_CHECKING:
    from certshift.kube.client import Client

_REPLY_SECONDS = 10


@dataclass(frozen=True)
class ValkeyResult:
    outcome: Literal["answered", "refused", "down", "unreachable"]
    """`down`: the way there works and no server answers. `unreachable`: no way gets through, so nothing is known."""
    reason: str
    detail: str = ""
    served: x509.Certificate | None = None


@dataclass(frozen=True)
class ValkeyProbe:
    """It sends no password, since `-NOAUTH` proves the transport as well as `+PONG` does."""

    endpoint: Endpoint
    server_name: str
    """What the server's certificate must be for."""
    client_secret: tuple[str, str] | None
    """The namespace and name of a Secret with the certificate to present."""
    roots: bytes = field(repr=False)
    epoch: str = ""
    """Anything that changes when earlier results no longer count."""

    def run(self, client: "Client") -> ValkeyResult:
        try:
            secret = client.get(SECRET, *self.client_secret) if self.client_secret else None
            if self.client_secret and secret is None:
                return ValkeyResult("down", "SecretNotFound", f"Secret {'/'.join(self.client_secret)} does not exist")
            credentials = read_credentials(secret, self.roots)
            with reach(client, self.endpoint) as place:
                if isinstance(place, Unreachable):
                    return ValkeyResult(place.outcome, "Unreachable", place.why)
                return ping(place, self.server_name, credentials)
        except ClusterError as error:
            return ValkeyResult("unreachable", "Unreachable", str(error))
        except (ValueError, ssl.SSLError) as error:
            return ValkeyResult("down", "SecretInvalid", str(error))


def ping(place: Reached, server_name: str, credentials: Credentials) -> ValkeyResult:
    context = _context(credentials)
    try:
        with (
            socket.create_connection((place.host, place.port), CONNECT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=server_name) as secured,
        ):
            leaf = x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b"")
            secured.settimeout(_REPLY_SECONDS)
            secured.sendall(b"*1\r\n$4\r\nPING\r\n")
            if reply := secured.recv(256):
                if reply[:1] in b"+-":
                    return ValkeyResult("answered", "Answered", served=leaf)
                return ValkeyResult("down", "NotValkey", "the reply is not in Valkey's protocol", leaf)
    except TimeoutError:
        # A plaintext server takes the TLS greeting for the start of a command, and waits for the rest.
        return ValkeyResult("down", "NoReply", "no reply came over TLS; the server may be in plaintext")
    except OSError:
        pass
    if failure := place.failure():
        return ValkeyResult(failure.outcome, "Unreachable", failure.why)
    if not (served := served_chain(place, server_name)):
        return ValkeyResult("down", "NoTls", "the server does not speak TLS, or is not up")
    return ValkeyResult("refused", *refusal_cause(served, server_name, credentials, datetime.now(UTC)), served[0])


def _context(credentials: Credentials) -> ssl.SSLContext:
    if not credentials.roots:
        raise ValueError("there is no CA certificate to verify the server against")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=to_pem(credentials.roots).decode())
    if credentials.identity:
        present(context, credentials.chain, credentials.key)
    return context
