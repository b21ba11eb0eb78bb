"""Trying a client certificate against a member of etcd."""

import http.client
import socket
import ssl
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from certshift.kube.client_key import present
from certshift.probes.etcd_signing import ClientPair
from certshift.probes.reach import CONNECT_SECONDS
from certshift.probes.tls import presented_chain

if TYPE_CHECKING:
    from certshift.kube.client import Client


@dataclass(frozen=True)
class Answer:
    outcome: Literal["accepted", "refused", "untrusted", "unreachable"]
    detail: str = ""


@dataclass(frozen=True)
class EtcdHealth:
    """`GET /health` on a new connection. Under TLS 1.3 a refusal comes after the handshake, so only a reply counts."""

    host: str
    port: int
    roots: bytes = field(repr=False)
    pair: ClientPair

    def run(self, client: "Client") -> Answer:
        try:
            context = self._context()
        except (ssl.SSLError, ValueError):
            return Answer("refused", "this machine's OpenSSL cannot load the certificate")
        try:
            with (
                socket.create_connection((self.host, self.port), CONNECT_SECONDS) as plain,
                context.wrap_socket(plain, do_handshake_on_connect=False) as connection,
            ):
                return _ask(connection)
        except (OSError, UnicodeError) as error:
            return Answer("unreachable", str(error))

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # The CA serves this etcd alone, and a tunnel's address is in no member's certificate.
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=self.roots.decode())
        present(context, self.pair.certificate, self.pair.key)
        return context


def _ask(connection: ssl.SSLSocket) -> Answer:
    try:
        connection.do_handshake()
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: etcd\r\nConnection: close\r\n\r\n")
        with http.client.HTTPResponse(connection) as response:
            response.begin()
    except ssl.SSLCertVerificationError as error:
        return Answer("untrusted", error.verify_message)
    except TimeoutError:
        return Answer("unreachable", "no answer in time")
    except (OSError, http.client.HTTPException):
        if not presented_chain(connection):
            # A tunnel or a load balancer with no member behind it takes the connection, and drops it.
            return Answer("unreachable", "the connection ended before any server showed a certificate")
        # The same refusal shows as an alert, an empty read or a failed write, so its form says nothing.
        return Answer("refused")
    return Answer("accepted")
