"""The start of a TLS connection, without gRPC, which hides the served chain and logs each refusal to stderr."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cryptography import x509

from certshift.certs.material import read_certificates
from certshift.kube.client_key import present
from certshift.probes.grpc_channel import Credentials
from certshift.probes.reach import CONNECT_SECONDS, Reached

Chain = tuple[x509.Certificate, ...]
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def served_chain(place: Reached, server_name: str) -> Chain:
    """What a server presents, unverified. It does so before it judges the client, so this needs no key."""
    with suppress(OSError, ValueError), _connect(place, server_name, Credentials(())) as secured:
        with suppress(OSError):
            secured.do_handshake()
        return presented_chain(secured)
    return ()


def greet(place: Reached, server_name: str, credentials: Credentials) -> tuple[Chain, bool]:
    """The served chain, and whether the server then turned this client away: by an alert, a reset or a bare close."""
    with suppress(OSError, ValueError), _connect(place, server_name, credentials) as secured:
        try:
            secured.do_handshake()
            secured.sendall(_HTTP2_PREFACE)
            turned_away = not secured.recv(1)
        except OSError as error:
            turned_away = not isinstance(error, TimeoutError)
        return presented_chain(secured), turned_away
    return (), False


@contextmanager
def _connect(place: Reached, server_name: str, credentials: Credentials) -> Iterator[ssl.SSLSocket]:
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
