"""One request on a new connection. Only a reply counts: under TLS 1.3 a refused client still ends its handshake."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from certshift.certs.material import allows, chain_fault, covers, dns_names, read_certificates
from certshift.errors import ClusterError
from certshift.kube.client_key import present
from certshift.kube.kinds import SECRET
from certshift.planning import Reason
from certshift.probes.grpc_channel import Credentials, expiry_fault, read_credentials
from certshift.probes.reach import CONNECT_SECONDS, Endpoint, Reached, Unreachable, reach

if TYPE_CHECKING:
    from certshift.kube.client import Client

Chain = tuple[x509.Certificate, ...]
REPLY_SECONDS = 10
CERTIFICATE_REFUSED = (Reason.CLIENT_EXPIRED, Reason.CLIENT_WRONG_USAGE, Reason.CLIENT_UNTRUSTED, Reason.CLIENT_REFUSED)
CLIENT_REFUSED = (Reason.NO_CLIENT_CERTIFICATE, *CERTIFICATE_REFUSED)
"""The causes for which the server's certificate is good, so that it was the server that said no."""


@dataclass(frozen=True)
class TlsResult:
    outcome: Literal["answered", "refused", "down", "unreachable"]
    """`down`: the way there works and no server answers. `unreachable`: no way gets through, so nothing is known."""
    reason: str
    """For an answer its status code, such as `OK` or `UNIMPLEMENTED`. For a refusal its cause, such as `WrongName`."""
    detail: str = ""
    served: Chain = ()
    """The chain that the server presents, leaf first."""
    reply: bytes = field(default=b"", repr=False)

    @property
    def answered(self) -> bool:
        return self.outcome == "answered"


@dataclass(frozen=True)
class TlsProbe:
    endpoint: Endpoint
    server_name: str
    """What the server's certificate must be for. Empty means plaintext."""
    client_secret: tuple[str, str] | None = None
    """The namespace and name of a Secret with the client's certificate and key. None presents no certificate."""
    roots: bytes = field(default=b"", repr=False, kw_only=True)
    """PEM to verify the server against. The default is the Secret's `ca.crt`."""
    epoch: str = field(default="", kw_only=True)
    """Anything that changes when earlier results no longer count."""

    def ask(self, place: Reached, credentials: Credentials) -> TlsResult:
        """Speak the server's protocol."""
        raise NotImplementedError

    def run(self, client: "Client") -> TlsResult:
        try:
            secret = client.get(SECRET, *self.client_secret) if self.client_secret else None
            if self.client_secret and secret is None:
                return TlsResult("down", "SecretNotFound", f"Secret {'/'.join(self.client_secret)} does not exist")
            credentials = read_credentials(secret, self.roots)
            with reach(client, self.endpoint) as place:
                return _not_reached(place) if isinstance(place, Unreachable) else self.ask(place, credentials)
        except ClusterError as error:
            return _not_reached(Unreachable(str(error)))
        except (ValueError, ssl.SSLError) as error:
            return TlsResult("down", "SecretInvalid", str(error))


def refused(place: Reached, served: Chain, server_name: str, credentials: Credentials) -> TlsResult:
    """The result of a connection that gave no reply."""
    if failure := place.failure():
        return _not_reached(failure)
    if not server_name:
        return TlsResult("refused", "PlaintextRefused", "the server does not answer in plaintext")
    if not served:
        return TlsResult("down", Reason.NO_TLS, "the server does not speak TLS, or is not up")
    return TlsResult("refused", *_refusal_cause(served, server_name, credentials, datetime.now(UTC)), served)


def _not_reached(failure: Unreachable) -> TlsResult:
    return TlsResult("down" if failure.closed else "unreachable", Reason.UNREACHABLE, failure.why)


def _refusal_cause(served: Chain, server_name: str, credentials: Credentials, now: datetime) -> tuple[str, str]:
    """Servers rarely say, so it is worked out from the certificates, in the order in which the two sides check."""
    leaf, client = served[0], credentials.identity
    if fault := expiry_fault(served, now):
        return "ServerExpired", f"the server's certificate {fault}"
    if chain_fault(leaf, served[1:], credentials.roots, now):
        return "ServerUntrusted", f"the server's certificate is from {_issuer(served)}, which the client does not trust"
    if not covers(names := dns_names(leaf), server_name):
        return "WrongName", f"the server's certificate is for {', '.join(names) or 'no DNS name'}, not {server_name}"
    if not allows(leaf, ExtendedKeyUsageOID.SERVER_AUTH):
        return "ServerWrongUsage", "the server's certificate lacks the usage `server auth`"
    if client is None:
        return Reason.NO_CLIENT_CERTIFICATE, "the server demands a client certificate"
    if fault := expiry_fault(client.chain, now):
        return Reason.CLIENT_EXPIRED, f"the client certificate {fault}"
    if not allows(client.leaf, ExtendedKeyUsageOID.CLIENT_AUTH):
        return Reason.CLIENT_WRONG_USAGE, "the client certificate lacks the usage `client auth`"
    own_roots = [root for root in credentials.roots if not chain_fault(leaf, served[1:], [root], now)]
    if chain_fault(client.leaf, client.chain, own_roots, now):
        issuer = _issuer(client.chain)
        return Reason.CLIENT_UNTRUSTED, f"the server does not trust {issuer}, where the client certificate is from"
    cause = "the server refused a valid client certificate under its own root; check what it trusts"
    return Reason.CLIENT_REFUSED, cause


def _issuer(chain: Chain) -> str:
    return chain[-1].issuer.rfc4514_string() or "a CA with no name"


def served_chain(place: Reached, server_name: str) -> Chain:
    """What a server presents, unverified. It does so before it judges the client, so this needs no key."""
    with suppress(OSError, ValueError), connect(place, server_name, Credentials(())) as secured:
        with suppress(OSError):
            secured.do_handshake()
        return presented_chain(secured)
    return ()


@contextmanager
def connect(place: Reached, server_name: str, credentials: Credentials) -> Iterator[ssl.SSLSocket]:
    """Before the handshake, which verifies nothing. gRPC hides the served chain, and logs each refusal to stderr."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    if credentials.identity:
        present(context, credentials.chain, credentials.key)
    with (
        socket.create_connection((place.host, place.port), CONNECT_SECONDS) as plain,
        context.wrap_socket(plain, server_hostname=server_name, do_handshake_on_connect=False) as secured,
    ):
        yield secured


def presented_chain(secured: ssl.SSLSocket) -> Chain:
    # Public only from Python 3.13.
    found = secured._sslobj.get_unverified_chain()  # type: ignore[attr-defined]
    return read_certificates("".join(each.public_bytes() for each in found or ()).encode())
