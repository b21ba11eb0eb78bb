"""A strict HTTP client: one request at a time on one connection, and never a retry."""

import asyncio
import ssl
from dataclasses import dataclass
from pathlib import Path

import h2.connection
import h2.events
import h2.exceptions
import h11

HTTP1 = "http/1.1"
HTTP2 = "h2"
# Long enough that a starved machine does not look like an outage.
TIMEOUT_SECONDS = 60
REQUEST_ERRORS = (OSError, h11.ProtocolError, h2.exceptions.ProtocolError)

_FRAME_HEADER_BYTES = 9
_GOAWAY = 7


@dataclass(frozen=True)
class Response:
    status: int
    body: str
    headers: dict[str, str]
    alpn: str | None
    serial: int | None


def tls_context(ca_file: Path, protocols: list[str], identity: Path | None = None) -> ssl.SSLContext:
    """`identity` is a PEM file with a client certificate and its key."""
    context = ssl.create_default_context(cafile=ca_file)
    context.set_alpn_protocols(protocols)
    if identity:
        context.load_cert_chain(identity)
    return context


class Connection(asyncio.Protocol):
    """Reads all the time, so that it knows of a close or a GOAWAY before the next request is sent."""

    def __init__(self, hostname: str) -> None:
        self.reusable = True
        self.alpn: str | None = None
        self.serial: int | None = None
        self._hostname = hostname
        self._http1 = h11.Connection(h11.CLIENT)
        self._http2: h2.connection.H2Connection | None = None
        self._unread = b""
        self._stream = 0
        self._answer: asyncio.Future[Response] | None = None
        self._status, self._body = 0, b""
        self._headers: dict[str, str] = {}

    @classmethod
    async def open(cls, address: str, port: int, hostname: str, tls: ssl.SSLContext | None) -> "Connection":
        _, connection = await asyncio.get_running_loop().create_connection(
            lambda: cls(hostname), address, port, ssl=tls, server_hostname=hostname if tls else None
        )
        return connection

    async def get(self, path: str) -> Response:
        if not self.reusable:
            raise ConnectionError("the server closed the connection before the request")
        self._answer = asyncio.get_running_loop().create_future()
        self._status, self._headers, self._body = 0, {}, b""
        if self._http2:
            self._stream = self._http2.get_next_available_stream_id()
            headers = [(":method", "GET"), (":scheme", "https"), (":authority", self._hostname), (":path", path)]
            self._http2.send_headers(self._stream, headers, end_stream=True)
            self._transport.write(self._http2.data_to_send())
        else:
            request = h11.Request(method="GET", target=path, headers=[("host", self._hostname)])
            self._transport.write(self._http1.send(request) + self._http1.send(h11.EndOfMessage()))
        return await self._answer

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]
        if tls := transport.get_extra_info("ssl_object"):
            self.alpn = tls.selected_alpn_protocol()
            self.serial = int(transport.get_extra_info("peercert")["serialNumber"], 16)
        if self.alpn == HTTP2:
            self._http2 = h2.connection.H2Connection()
            self._http2.initiate_connection()
            self._transport.write(self._http2.data_to_send())

    def data_received(self, data: bytes) -> None:
        try:
            if self._http2:
                self._receive_frames(self._http2, data)
            else:
                self._receive_http1(data)
        except REQUEST_ERRORS as error:
            self._fail(error)

    def eof_received(self) -> None:
        if not self._http2 and self._status:
            self.data_received(b"")  # A body may end with the connection.
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(error or ConnectionError("the server closed the connection"))

    def _fail(self, error: Exception) -> None:
        self.reusable = False
        if self._answer and not self._answer.done():
            self._answer.set_exception(error)

    def _finish(self) -> None:
        if self._answer and not self._answer.done():
            body = self._body.decode(errors="replace")
            self._answer.set_result(Response(self._status, body, self._headers, self.alpn, self.serial))

    def _receive_http1(self, data: bytes) -> None:
        self._http1.receive_data(data)
        while (event := self._http1.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Response):
                self._status = event.status_code
                self._headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
            elif isinstance(event, h11.Data):
                self._body += event.data
            elif isinstance(event, h11.EndOfMessage):
                self._finish()
                if self._http1.their_state is not h11.DONE:
                    self.reusable = False
                    return
                self._http1.start_next_cycle()
            elif isinstance(event, h11.ConnectionClosed):
                return

    def _receive_frames(self, http2: h2.connection.H2Connection, data: bytes) -> None:
        self._unread += data
        while len(self._unread) >= (size := _FRAME_HEADER_BYTES + int.from_bytes(self._unread[:3])):
            frame, self._unread = self._unread[:size], self._unread[size:]
            if frame[3] != _GOAWAY:
                for event in http2.receive_data(frame):
                    self._handle(http2, event)
                continue
            # Kept from the h2 library, which would refuse the answer that may still follow a GOAWAY.
            self.reusable = False
            last_stream = int.from_bytes(frame[_FRAME_HEADER_BYTES : _FRAME_HEADER_BYTES + 4]) & 0x7FFFFFFF
            if self._stream > last_stream:
                raise ConnectionError("the server refused the request with GOAWAY")
        self._transport.write(http2.data_to_send())

    def _handle(self, http2: h2.connection.H2Connection, event: h2.events.Event) -> None:
        if isinstance(event, h2.events.ResponseReceived):
            self._headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
            self._status = int(self._headers.pop(":status"))
        elif isinstance(event, h2.events.DataReceived):
            self._body += event.data
            http2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            self._finish()
        elif isinstance(event, h2.events.StreamReset) and event.stream_id == self._stream:
            raise ConnectionError(f"the server reset the stream ({event.error_code!r})")


def request(address: str, port: int, hostname: str, path: str, tls: ssl.SSLContext | None) -> Response:
    """One GET on a new connection. Raises one of REQUEST_ERRORS if no answer comes."""

    async def once() -> Response:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            connection = await Connection.open(address, port, hostname, tls)
            try:
                return await connection.get(path)
            finally:
                connection.close()

    return asyncio.run(once())
