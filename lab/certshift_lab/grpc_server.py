"""A real gRPC server that demands client certificates, and takes up new files without a restart."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import grpc

from certshift_lab.kube import ApiError, Kube

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
SERVING = b"\x08\x01"

Files = Mapping[str, bytes]
"""`tls.crt`, `tls.key` and `ca.crt`."""


class GrpcServer:
    """Without `files` it speaks plaintext. `methods` maps a full method name to a function of the request's bytes."""

    def __init__(
        self,
        files: Files | None,
        host: str = "127.0.0.1",
        port: int = 0,
        methods: Mapping[str, Callable[[bytes], bytes]] | None = None,
        require_client_certificate: bool = True,
    ) -> None:
        self.files = files
        """Assign to it, and the next connection gets the new ones."""
        self.host = host
        self._loaded = files
        self._stopped = threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.so_reuseport", 0)])
        for method, answer in {HEALTH_CHECK: lambda _: SERVING, **(methods or {})}.items():
            service, _, name = method.lstrip("/").partition("/")
            handler = grpc.unary_unary_rpc_method_handler(lambda request, _, answer=answer: answer(request))
            self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {name: handler})])
        if files is None:
            self.port: int = self._server.add_insecure_port(f"{host}:{port}")
        else:
            tls = grpc.dynamic_ssl_server_credentials(_configuration(files), self._reload, require_client_certificate)
            self.port = self._server.add_secure_port(f"{host}:{port}", tls)

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._server.stop(None).wait()

    def follow(self, read: Callable[[], Files], delay: float = 0) -> None:
        """A stand-in for the kubelet's updates of mounted files, which arrive `delay` seconds late."""

        def poll() -> None:
            due: deque[tuple[float, Files]] = deque()
            while not self._stopped.wait(0.1):
                with suppress(ApiError, RuntimeError):
                    due.append((time.monotonic() + delay, read()))
                while due and due[0][0] <= time.monotonic():
                    if (files := due.popleft()[1]).keys() >= {"tls.crt", "tls.key", "ca.crt"}:
                        self.files = files

        threading.Thread(target=poll, daemon=True).start()

    def _reload(self) -> Any:
        files = self.files
        if files is None or files == self._loaded:
            return None
        self._loaded = files
        return _configuration(files)


def mounted(kube: Kube, namespace: str, secret: str, trust: str | None = None) -> Files:
    """What a pod sees that mounts a Secret, and takes `ca.crt` from a ConfigMap if one is named."""
    files = kube.secret(namespace, secret)
    if trust is None:
        return files
    bundle = (kube.get("v1", "ConfigMap", namespace, trust) or {}).get("data", {})
    return {key: value for key, value in files.items() if key != "ca.crt"} | {
        key: value.encode() for key, value in bundle.items()
    }


def _configuration(files: Files) -> Any:
    return grpc.ssl_server_certificate_configuration([(files["tls.key"], files["tls.crt"])], files["ca.crt"])
