"""The apps behind the Gateway. One server answers for them all, and tells them apart by the address dialled.

HTTP/1.1 and h2c get 200 with the backend's name as the body; `/status/NNN` gets that status instead.
Any gRPC method gets a message whose field 1 is the name; the health check gets SERVING.
"""

import asyncio
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import h2.config
import h2.connection
import h2.events
import h2.exceptions
import h11

from certshift_lab.addresses import BACKEND_NETWORK, BACKEND_PORT

_HTTP2_PREFACE = b"PRI"
_SERVING = b"\x08\x01"


class Backends:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        listener = socket.create_server(("0.0.0.0", BACKEND_PORT), backlog=1024)
        threading.Thread(target=asyncio.run, args=[self._serve(listener)], daemon=True).start()

    def add(self, name: str) -> str:
        """Return a new address that answers with this name."""
        with self._lock:
            address = str(BACKEND_NETWORK[256 + len(self._names)])
            self._names[address] = name
        return address

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._answer, sock=listener, backlog=1024)
        await server.serve_forever()

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        name = self._names.get(writer.get_extra_info("sockname")[0], "unknown").encode()
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, EOFError, h11.ProtocolError, h2.exceptions.ProtocolError):
            data = await reader.readexactly(len(_HTTP2_PREFACE))
            respond = _http2(name) if data == _HTTP2_PREFACE else _http1(name)
            while data:
                writer.write(respond(data))
                data = await reader.read(65536)
        writer.close()


def _status_for(path: bytes) -> int:
    asked = re.fullmatch(rb"/status/([2-5]\d\d)", path)
    return int(asked[1]) if asked else 200


def _body_for(name: bytes, method: bytes, status: int) -> bytes:
    return b"" if method == b"HEAD" or status in (204, 304) else name


def _http1(name: bytes) -> Callable[[bytes], bytes]:
    connection = h11.Connection(h11.SERVER)
    requests: list[h11.Request] = []

    def respond(data: bytes) -> bytes:
        connection.receive_data(data)
        reply = b""
        while (event := connection.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Request):
                requests.append(event)
            elif isinstance(event, h11.EndOfMessage):
                request = requests.pop()
                status = _status_for(request.target)
                body = _body_for(name, request.method, status)
                headers = [(b"content-length", b"%d" % len(body)), (b"x-backend", name)]
                reply += connection.send(h11.Response(status_code=status, headers=headers))
                reply += connection.send(h11.Data(body)) + connection.send(h11.EndOfMessage())
                if connection.our_state is h11.DONE:
                    connection.start_next_cycle()
        return reply

    return respond


def _http2(name: bytes) -> Callable[[bytes], bytes]:
    connection = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    connection.initiate_connection()
    requests: dict[int, dict[bytes, bytes]] = {}

    def finish(stream: int, request: dict[bytes, bytes]) -> None:
        if request.get(b"content-type", b"").startswith(b"application/grpc"):
            message = _SERVING if request[b":path"] == b"/grpc.health.v1.Health/Check" else _protobuf_string(name)
            headers = [(b":status", b"200"), (b"content-type", b"application/grpc"), (b"x-backend", name)]
            connection.send_headers(stream, headers)
            connection.send_data(stream, b"\0" + len(message).to_bytes(4) + message)
            connection.send_headers(stream, [(b"grpc-status", b"0")], end_stream=True)
        else:
            status = _status_for(request[b":path"])
            connection.send_headers(stream, [(b":status", b"%d" % status), (b"x-backend", name)])
            connection.send_data(stream, _body_for(name, request[b":method"], status), end_stream=True)

    def respond(data: bytes) -> bytes:
        for event in connection.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                requests[event.stream_id] = dict(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                connection.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                with suppress(h2.exceptions.StreamClosedError):
                    finish(event.stream_id, requests.pop(event.stream_id))
        return connection.data_to_send()

    return respond


def _protobuf_string(text: bytes) -> bytes:
    """Field 1. A namespace, a slash and a Service's name never pass 127 bytes, so the length is one byte."""
    return b"\x0a" + bytes([len(text)]) + text
