"""A local port that leads to a pod's port through the API server, as `kubectl port-forward` does."""

import base64
import os
import selectors
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from typing import Self

import httpcore2
import httpx2 as httpx
from lightkube import ConfigError
from wsproto.connection import Connection, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Ping
from wsproto.utilities import ProtocolError

from certshift.errors import ClusterError
from certshift.kube.client import Client
from certshift.kube.kinds import POD

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERRORS = 0, 1
_CHUNK = 65536
_POLL_SECONDS = 0.05


class PortForward:
    """Each local connection gets a WebSocket of its own. Entering opens the first, or raises ClusterError."""

    def __init__(self, client: Client, namespace: str, pod: str, port: int) -> None:
        self._client, self._namespace, self._pod, self._port = client, namespace, pod, port
        self._closed = threading.Event()
        self.local_port = 0
        self.fault = ""
        """The last error from the far end."""

    def __enter__(self) -> Self:
        first = self._open()
        listener = socket.create_server(("127.0.0.1", 0))
        listener.settimeout(_POLL_SECONDS)
        self.local_port = listener.getsockname()[1]
        threading.Thread(target=self._accept, args=(listener, first), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def _open(self) -> httpx.Response:
        http = self._client.http
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
            "Sec-WebSocket-Protocol": _PROTOCOL,
        }
        path = f"{POD.path(self._namespace, self._pod)}/portforward"
        try:
            request = http.build_request("GET", path, params={"ports": self._port}, headers=headers)
            response = http.send(request, stream=True)
            if response.status_code == 101:
                return response
            cause = response.read().decode(errors="replace").strip()[:300] or response.reason_phrase
            with suppress(ValueError, KeyError, TypeError):
                cause = response.json()["message"]
        except (httpx.HTTPError, ConfigError, OSError, RuntimeError) as error:
            cause = str(error) or type(error).__name__
        raise ClusterError(f"a port forward to Pod {self._namespace}/{self._pod} failed: {cause}")

    def _accept(self, listener: socket.socket, spare: httpx.Response | None) -> None:
        with listener:
            while not self._closed.is_set():
                with suppress(TimeoutError):
                    local, _ = listener.accept()
                    threading.Thread(target=self._serve, args=(local, spare), daemon=True).start()
                    spare = None
        if spare:
            spare.close()

    def _serve(self, local: socket.socket, response: httpx.Response | None) -> None:
        with local, ExitStack() as stack:
            try:
                response = response or self._open()
                stack.callback(response.close)
                self._relay(local, response)
            except ClusterError as error:
                self.fault = str(error)
            except (httpcore2.NetworkError, httpcore2.TimeoutException) as error:
                self.fault = f"the port forward broke: {error}"
            except (OSError, ProtocolError, httpx.HTTPError):
                return  # Either end hung up, which the other sees as its connection closing.

    def _relay(self, local: socket.socket, response: httpx.Response) -> None:
        """One thread serves both directions, because a TLS socket cannot be read and written at once."""
        stream = response.extensions["network_stream"]
        remote: socket.socket = stream.get_extra_info("socket")
        websocket, message, started = Connection(ConnectionType.CLIENT), b"", set[int]()
        # The kubelet speaks first, and those bytes may have been read together with the response's headers.
        received = stream.read(_CHUNK, timeout=30)
        remote.settimeout(30)
        local.settimeout(30)
        with selectors.DefaultSelector() as selector:
            selector.register(local, selectors.EVENT_READ)
            selector.register(remote, selectors.EVENT_READ)
            while not self._closed.is_set():
                websocket.receive_data(received)
                for event in websocket.events():
                    if isinstance(event, CloseConnection):
                        return
                    if isinstance(event, Ping):
                        remote.sendall(websocket.send(event.response()))
                    elif isinstance(event, BytesMessage):
                        message += event.data
                        if not event.message_finished or not message:
                            continue
                        # A message begins with its channel's number, and a channel's first two bytes repeat the port.
                        channel = message[0]
                        payload, message = message[1 if channel in started else 3 :], b""
                        started.add(channel)
                        if channel == _DATA:
                            local.sendall(payload)
                        elif channel == _ERRORS and payload:
                            self.fault = payload.decode(errors="replace")
                            return
                buffered = isinstance(remote, ssl.SSLSocket) and remote.pending()
                ready = [remote] if buffered else [key.fileobj for key, _ in selector.select(_POLL_SECONDS)]
                received = b""
                if remote in ready and not (received := remote.recv(_CHUNK)):
                    return
                if local in ready:
                    if not (sent := local.recv(_CHUNK)):
                        remote.sendall(websocket.send(CloseConnection(1000)))
                        return
                    remote.sendall(websocket.send(BytesMessage(bytes([_DATA]) + sent)))
