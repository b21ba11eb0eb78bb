"""One HTTPS request on a new connection, with a chosen SNI."""

import errno
import hashlib
import http.client
import socket
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

_TIMEOUT_SECONDS = 10
_USER_AGENT = "certshift-probe"
_MOST_READS = 64
_NO_NETWORK = (errno.ENETUNREACH, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


@dataclass(frozen=True)
class Answer:
    status: int | None = None
    """None unless the bytes of a reply came back."""
    alpn: str = ""
    fingerprint: str = ""
    """SHA-256 of the certificate that was served."""
    distrust: str = ""
    """Why the certificate does not verify, if it does not."""
    error: str = ""
    location: str = ""
    refused_under: str = ""
    """The fingerprint, if the server presented a certificate and then gave no reply, as to a client that has none."""
    unrouted: bool = False
    """It is the proxy's own 404, for a request that no route takes."""
    out_of_reach: bool = False
    """This machine has no network for the address, as is common with IPv6. That says nothing of the server."""


@dataclass(frozen=True)
class HttpsProbe:
    address: str
    port: int
    hostname: str
    path: str = "/"
    roots: str = field(default="", repr=False)
    """PEM. Without it the system's roots are used."""
    occasion: str = ""
    """Tells apart requests that are otherwise the same, such as the ones before and after a change."""
    key: str | None = None
    """`RSA` or `ECDSA`, to ask as a TLS 1.2 client that can use no other type of key."""
    headers: tuple[tuple[str, str], ...] = ()
    plain: bool = False
    """Use no TLS."""
    sni: str = ""
    """Another name to connect under, as a client does that reuses a connection."""

    def run(self, client: object = None) -> Answer:
        try:
            if self.plain:
                with socket.create_connection((self.address, self.port), _TIMEOUT_SECONDS) as plain:
                    return _answer(*self._http1(plain), "http/1.1")
            try:
                return self._request(_context(self.roots, self.key, verify=True), "")
            except ssl.SSLCertVerificationError as error:
                # The request carries no credentials, and what is served is evidence even when it is not trusted.
                return self._request(_context("", self.key, verify=False), error.verify_message)
        except (OSError, http.client.HTTPException, ValueError) as error:
            return Answer(error=self._failure(error), out_of_reach=getattr(error, "errno", None) in _NO_NETWORK)

    def _failure(self, error: Exception) -> str:
        return f"{self.address}:{self.port}: {str(error) or type(error).__name__}"

    def _request(self, context: ssl.SSLContext, distrust: str) -> Answer:
        with (
            socket.create_connection((self.address, self.port), _TIMEOUT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=self.sni or self.hostname) as tls,
        ):
            tls.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            served = hashlib.sha256(tls.getpeercert(binary_form=True) or b"").hexdigest()
            alpn = tls.selected_alpn_protocol() or "http/1.1"
            try:
                status, headers = self._http2(tls) if alpn == "h2" else self._http1(tls)
            except OSError as error:
                return Answer(error=self._failure(error), refused_under=served)
            return _answer(status, headers, alpn, served, distrust)

    def _http1(self, stream: socket.socket) -> tuple[int, dict[str, str]]:
        connection = http.client.HTTPConnection(self.hostname)
        connection.sock = stream
        headers = {"User-Agent": _USER_AGENT, "Connection": "close", **dict(self.headers)}
        connection.request("GET", self.path, headers=headers)
        with connection.getresponse() as response:
            return response.status, {name.lower(): value for name, value in response.getheaders()}

    def _http2(self, tls: ssl.SSLSocket) -> tuple[int, dict[str, str]]:
        import h2.connection
        import h2.events
        import h2.exceptions

        connection = h2.connection.H2Connection()
        connection.initiate_connection()
        target = [(":method", "GET"), (":scheme", "https"), (":authority", self.hostname), (":path", self.path)]
        try:
            connection.send_headers(1, [*target, ("user-agent", _USER_AGENT), *self.headers], end_stream=True)
            for _ in range(_MOST_READS):
                tls.sendall(connection.data_to_send())
                if not (data := tls.recv(65536)):
                    break
                for event in connection.receive_data(data):
                    if isinstance(event, h2.events.ResponseReceived):
                        said = {name.decode("latin-1"): value.decode("latin-1") for name, value in event.headers}
                        return int(said[":status"]), said
                    if isinstance(event, h2.events.StreamReset):
                        raise ConnectionResetError("the server reset the stream")
        except h2.exceptions.H2Error as error:
            raise ConnectionError(f"HTTP/2 failed: {error}") from None
        raise ConnectionError("the connection ended with no reply")


def _answer(status: int, headers: dict[str, str], alpn: str, served: str = "", distrust: str = "") -> Answer:
    bare = "content-type" not in headers and headers.get("server", "envoy") == "envoy"
    return Answer(status, alpn, served, distrust, location=headers.get("location", ""), unrouted=status == 404 and bare)


@lru_cache(maxsize=16)
def _context(roots: str, key: str | None = None, *, verify: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2", "http/1.1"])
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if key:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(f"a{key}")
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif roots:
        context.load_verify_locations(cadata=roots)
    else:
        context.load_default_certs()
    return context


@lru_cache(maxsize=1)
def system_roots() -> bytes:
    """The PEM of the roots that a probe trusts by default."""
    context = ssl.create_default_context()
    # OpenSSL reads a folder of roots only on demand, and some systems, such as Ubuntu 22.04, have nothing else.
    if not context.get_ca_certs() and (folder := ssl.get_default_verify_paths().capath):
        for file in Path(folder).glob("*.[0-9]"):
            with suppress(OSError):
                context.load_verify_locations(file)
    return "".join(map(ssl.DER_cert_to_PEM_cert, context.get_ca_certs(binary_form=True))).encode()
