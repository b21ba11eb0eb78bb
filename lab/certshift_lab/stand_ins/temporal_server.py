"""A real Temporal server, set up as temporal-operator would, with all four services in one process on SQLite."""

import json
import socket
import tempfile
from pathlib import Path

from certshift_lab import programs
from certshift_lab.kube import Kube, Object
from certshift_lab.processes import Server
from certshift_lab.stand_ins.pods import write_files

PORTS = {"frontend": 7233, "history": 7234, "matching": 7235, "worker": 7239}
_MEMBERSHIP_OFFSET = -300


class TemporalServer:
    def __init__(self, kube: Kube, namespace: str, name: str, address: str, logs: Path) -> None:
        self.address = address
        self._kube = kube
        self._namespace = namespace
        self._name = name
        self._mounts: list[str] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="certshift-temporal-")
        self._folder = Path(self._scratch.name)
        command = ["--config-file", str(self._folder / "config.yaml"), "--allow-no-auth", "start"]
        self._process = Server(f"temporal-{namespace}-{name}", [programs.path("temporal-server"), *command], logs)

    def restart(self, mounts: list[str]) -> None:
        """Serve with the mTLS that these Secrets stand for."""
        self._process.stop()
        self._mounts = mounts
        self.sync_mounts()
        (self._folder / "config.yaml").write_text(json.dumps(self._config()))
        self._process.start()
        self._process.wait_until(lambda: all(map(self._listens, ("frontend", "history", "matching"))))

    def sync_mounts(self) -> None:
        for secret in self._mounts:
            if files := self._kube.secret(self._namespace, secret):
                write_files(self._folder / secret, files)

    def close(self) -> None:
        self._process.stop()
        self._scratch.cleanup()

    def _listens(self, service: str) -> bool:
        with socket.socket() as connection:
            return connection.connect_ex((self.address, PORTS[service])) == 0

    def _config(self) -> Object:
        sql = {
            "pluginName": "sqlite",
            "databaseName": "default",
            "connectAddr": "localhost",
            "connectProtocol": "tcp",
            "connectAttributes": {"mode": "memory", "cache": "private"},
            "maxConns": 1,
            "maxIdleConns": 1,
        }
        frontend = f"{self.address}:{PORTS['frontend']}"
        return {
            "log": {"stdout": True, "level": "warn"},
            "persistence": {
                "defaultStore": "main",
                "visibilityStore": "visibility",
                "numHistoryShards": 1,
                "datastores": {"main": {"sql": sql}, "visibility": {"sql": sql}},
            },
            "global": {"membership": {"broadcastAddress": self.address}, "tls": self._tls()},
            "services": {
                service: {
                    "rpc": {"grpcPort": port, "membershipPort": port + _MEMBERSHIP_OFFSET, "bindOnIP": self.address}
                }
                for service, port in PORTS.items()
            },
            "clusterMetadata": {
                "failoverVersionIncrement": 10,
                "masterClusterName": "lab",
                "currentClusterName": "lab",
                "clusterInformation": {"lab": {"enabled": True, "initialFailoverVersion": 1, "rpcAddress": frontend}},
            },
            "publicClient": {"hostPort": frontend},
        }

    def _tls(self) -> Object:
        def pair(role: str) -> Object:
            folder = self._folder / f"{self._name}-{role}"
            return {"certFile": str(folder / "tls.crt"), "keyFile": str(folder / "tls.key")}

        def trust(feature: str) -> str:
            return str(self._folder / f"{self._name}-{feature}-intermediate-ca-certificate/ca.crt")

        def client(feature: str) -> Object:
            server_name = f"{self._name}-{feature}.{self._namespace}.svc.cluster.local"
            return {"serverName": server_name, "rootCaFiles": [trust(feature)], "forceTLS": True}

        tls: Object = {"refreshInterval": "1s"}
        for feature in ("internode", "frontend"):
            if f"{self._name}-{feature}-certificate" in self._mounts:
                trusted = [trust(each) for each in dict.fromkeys(("internode", feature))]
                server = pair(f"{feature}-certificate") | {"clientCaFiles": trusted, "requireClientAuth": True}
                tls[feature] = {"server": server, "client": client(feature)}
        if f"{self._name}-worker-mtls-certificate" in self._mounts:
            tls["systemWorker"] = pair("worker-mtls-certificate") | {"client": client("frontend")}
        return tls
