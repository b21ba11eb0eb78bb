"""The real programs of a workload cluster: an etcd that demands client certificates, and API servers that use it."""

import ssl
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import httpx2

from certshift_lab import programs
from certshift_lab.api_server import ApiServer, reserve_port
from certshift_lab.processes import Server
from certshift_lab.stand_ins.etcd_pki import CLIENT, SERVER, Pair, issue, write_files
from certshift_lab.waiting import until


class EtcdMembers:
    """One member, and two during a rollout. `client_ca` is whom it lets in, if that is not its own CA."""

    def __init__(self, folder: Path, ca: Pair, client_ca: Pair | None = None) -> None:
        self._folder = folder
        self._stack = ExitStack()
        self._members: list[tuple[Server, str, str]] = []
        self._made = 0
        own, clients = ca.data["tls.crt"], (client_ca or ca).data["tls.crt"]
        served = issue(ca, "etcd", usages=(SERVER, CLIENT)).data
        self._pki = write_files(served | {"ca.crt": clients}, folder / "pki")
        admin = write_files(issue(client_ca or ca, "admin").data, folder / "admin")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=own.decode())
        context.load_cert_chain(admin / "tls.crt", admin / "tls.key")
        self._http = self._stack.enter_context(httpx2.Client(verify=context, trust_env=False, timeout=30))

    def __enter__(self) -> Self:
        try:
            self.add()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def endpoint(self) -> str:
        """Of the newest member."""
        return self._members[-1][1]

    def add(self) -> None:
        self._made += 1
        name, clients = f"etcd-{self._made}", f"https://127.0.0.1:{reserve_port(self._stack)}"
        peers = f"http://127.0.0.1:{reserve_port(self._stack)}"
        if self._members:
            self._call("add", peerURLs=[peers])
        everyone = [*(f"{server.name}={url}" for server, _, url in self._members), f"{name}={peers}"]
        flags = [
            f"--name={name}",
            f"--data-dir={self._folder / name}",
            *(f"--{flag}={clients}" for flag in ("listen-client-urls", "advertise-client-urls")),
            *(f"--{flag}={peers}" for flag in ("listen-peer-urls", "initial-advertise-peer-urls")),
            f"--initial-cluster={','.join(everyone)}",
            f"--initial-cluster-state={'existing' if self._members else 'new'}",
            "--client-cert-auth",
            f"--trusted-ca-file={self._pki / 'ca.crt'}",
            f"--cert-file={self._pki / 'tls.crt'}",
            f"--key-file={self._pki / 'tls.key'}",
            "--strict-reconfig-check=false",
            "--unsafe-no-fsync",
        ]
        server = Server(name, [programs.path("etcd"), *flags], self._folder / "logs")
        self._members.append((server, clients, peers))
        self._stack.callback(server.stop)
        server.start()
        server.wait_until(self._healthy)

    def remove_old(self) -> None:
        while len(self._members) > 1:
            server = self._members.pop(0)[0]
            member = next(each for each in self._call("list")["members"] if each.get("name") == server.name)
            self._call("remove", ID=member["ID"])
            server.stop()
        until(self._healthy, "etcd to elect a leader")

    def _healthy(self) -> bool:
        try:
            return self._http.get(f"{self.endpoint}/health").is_success
        except httpx2.TransportError:
            return False

    def _call(self, verb: str, **body: object) -> Any:
        return self._http.post(f"{self.endpoint}/v3/cluster/member/{verb}", json=body).raise_for_status().json()


class ControlPlaneNode(ApiServer):
    """A kube-apiserver that, like a new machine, has the copy of the client Secret that it was given at its start."""

    def __init__(self, folder: Path, endpoint: str, etcd_ca: bytes, client: dict[str, bytes]) -> None:
        super().__init__(folder)
        self._endpoint = endpoint
        self._pki = write_files(client | {"ca.crt": etcd_ca}, folder / "etcd-client")

    def start(self) -> None:
        """Returns at once. Ask `reaches_etcd` for the outcome."""
        self._credentials.create()
        port = reserve_port(self._reserved)
        self._credentials.write_kubeconfig(f"https://127.0.0.1:{port}", "admin", "system:masters", file=self.kubeconfig)
        self.server = self._kube_apiserver(self._endpoint, port)
        files = {"cafile": "ca.crt", "certfile": "tls.crt", "keyfile": "tls.key"}
        self.server.command += [f"--etcd-{flag}={self._pki / name}" for flag, name in files.items()]
        self._reserved.callback(self.server.stop)
        self._reserved.callback(self.kube.close)
        self.server.start()

    def reaches_etcd(self) -> bool:
        """True once it is ready, and False once it has given up and exited."""
        until(lambda: not self.server.running or self.kube.is_ready(), f"an outcome in {self.server.log}", 300)
        return self.server.running

    @property
    def last_words(self) -> str:
        return self.server.log.read_text().strip().rpartition("\n")[2]
