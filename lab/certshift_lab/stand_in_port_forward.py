"""A stand-in for the kubelet's port-forward endpoint. The real API server relays to it, as it would to a node."""

import selectors
import socket
import socketserver
import ssl
import struct
import threading
import uuid
from contextlib import suppress
from typing import Self
from urllib.parse import parse_qs, urlsplit

from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, BytesMessage, CloseConnection, Request
from wsproto.utilities import ProtocolError

from certshift_lab.api_server import ClusterAccess
from certshift_lab.kube import Object

_DATA, _ERRORS = b"\x00", b"\x01"


class StandInPortForward:
    """A Node of its own. A pod with `spec.nodeName` set to `node` is reached at its `status.podIP`."""

    def __init__(self, cluster: ClusterAccess) -> None:
        self.kube = cluster.kube
        self.node = f"node-{uuid.uuid4().hex[:8]}"
        self.forwarded = 0
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(cluster.folder / "credentials/server.pem")

    def __enter__(self) -> Self:
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._handle)  # type: ignore[arg-type]
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_address[1]}},
        }
        self.kube.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": self.node}, "status": status})
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        self.kube.delete("v1", "Node", None, self.node)

    def add_pod(self, namespace: str, name: str, ip: str, labels: Object, annotations: Object | None = None) -> None:
        """A ready pod on this node. It is only an object: the caller runs its server at `ip`."""
        metadata = {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations or {}}
        spec = {
            "nodeName": self.node,
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "server", "image": "stand-in"}],
        }
        self.kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        status = {"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]}
        self.kube.patch("v1", "Pod", namespace, name, {"status": status}, subresource="status")

    def _handle(self, plain: socket.socket, *_: object) -> None:
        with suppress(OSError, ProtocolError), self._tls.wrap_socket(plain, server_side=True) as remote:
            websocket = WSConnection(ConnectionType.SERVER)
            request = None
            while not isinstance(request, Request):
                if not (data := remote.recv(65536)):
                    return
                websocket.receive_data(data)
                request = next(websocket.events(), None)
            url = urlsplit(request.target)
            namespace, name = url.path.split("/")[2:4]
            port = int(parse_qs(url.query)["port"][0])
            remote.sendall(websocket.send(AcceptConnection(subprotocol=request.subprotocols[0])))
            for channel in (_DATA, _ERRORS):
                remote.sendall(websocket.send(BytesMessage(channel + struct.pack("<H", port))))
            pod = self.kube.get("v1", "Pod", namespace, name) or {}
            try:
                local = socket.create_connection((pod["status"]["podIP"], port))
            except OSError as error:
                text = f"error forwarding port {port} to pod {name}: {error.strerror}"
                remote.sendall(websocket.send(BytesMessage(_ERRORS + text.encode())))
            else:
                self.forwarded += 1
                with local:
                    _relay(websocket, remote, local)
            remote.sendall(websocket.send(CloseConnection(1000)))
            # Closing with unread bytes would reset the connection, and lose what was just sent.
            remote.settimeout(1)
            while remote.recv(65536):
                pass


def _relay(websocket: WSConnection, remote: ssl.SSLSocket, local: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(remote, selectors.EVENT_READ)
        selector.register(local, selectors.EVENT_READ)
        starts_message = True
        while True:
            for key, _ in selector.select():
                source = remote if key.fileobj is remote else local
                if not (data := source.recv(65536)):
                    return
                if source is local:
                    remote.sendall(websocket.send(BytesMessage(_DATA + data)))
                    continue
                websocket.receive_data(data)
                for event in websocket.events():
                    if not isinstance(event, BytesMessage):
                        return
                    local.sendall(event.data[1:] if starts_message else event.data)
                    starts_message = event.message_finished or (starts_message and not event.data)
