"""A real etcd and kube-apiserver on free loopback ports. It needs no namespace and no compiler."""

import json
import socket
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from certshift_lab import programs
from certshift_lab.credentials import Credentials
from certshift_lab.kube import Kube
from certshift_lab.processes import Server


def reserve_port(holders: ExitStack) -> int:
    """A bound socket that never listens keeps the port from others, yet lets a server with SO_REUSEADDR bind."""
    holder = holders.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return int(holder.getsockname()[1])


class ClusterAccess:
    """The ways into an API server whose files are in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.logs = folder / "logs"
        self.kubeconfig = folder / "kubeconfig"
        self._credentials = Credentials(folder / "credentials")

    @cached_property
    def kube(self) -> Kube:
        return Kube(self.kubeconfig)

    def kubeconfig_for(self, user: str) -> Path:
        """A kubeconfig for a user who has no rights until a binding names them."""
        return self._credentials.write_kubeconfig(self.kube.server, user)


class ApiServer(ClusterAccess):
    """No controller runs here, so nothing gets a status and a deleted namespace never goes."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._reserved = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        programs.install(programs.find("etcd"), programs.find("kube-apiserver"))
        self._credentials.create()
        etcd, peer, port = (reserve_port(self._reserved) for _ in range(3))
        self._credentials.write_kubeconfig(f"https://127.0.0.1:{port}", "admin", "system:masters", file=self.kubeconfig)
        self.etcd = self._etcd(f"http://127.0.0.1:{etcd}", f"http://127.0.0.1:{peer}")
        self.server = self._kube_apiserver(f"http://127.0.0.1:{etcd}", port)
        for server in (self.etcd, self.server):
            server.start()
            self._reserved.callback(server.stop)
        self._reserved.callback(self.kube.close)
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            self.etcd.require_running()
            return self.kube.is_ready()

        self.server.wait_until(ready)

    def stop(self) -> None:
        self._reserved.close()

    def install_gateway_crds(self, envoy_gateway_version: str | None = None) -> None:
        """Add the real CRDs of Gateway API, Envoy Gateway and cert-manager."""
        files = [programs.path("envoy-gateway-crds", envoy_gateway_version), programs.path("cert-manager-crds")]
        self.kube.install_crds(*(crd for file in files for crd in json.loads(file.read_text())))

    def _etcd(self, clients: str, peers: str) -> Server:
        flags = [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        ]
        return Server("etcd", [programs.path("etcd"), *flags], self.logs)

    def _kube_apiserver(self, etcd: str, port: int) -> Server:
        flags = [
            f"--etcd-servers={etcd}",
            f"--secure-port={port}",
            "--permit-address-sharing",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self._credentials.server_file}",
            f"--tls-private-key-file={self._credentials.server_file}",
            f"--client-ca-file={self._credentials.ca_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._credentials.key_file}",
            f"--service-account-signing-key-file={self._credentials.key_file}",
            # Streaming lists need progress reports that this etcd lacks; without them a new watch times out.
            "--feature-gates=WatchList=false",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount",
        ]
        return Server("kube-apiserver", [programs.path("kube-apiserver"), *flags], self.logs)
