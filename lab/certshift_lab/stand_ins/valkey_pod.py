"""Stands in for the kubelet's part: a real valkey-server with a new address, empty data and a mounted Secret."""

import itertools
import shutil
import socket
import time
from datetime import UTC, datetime
from ipaddress import IPv4Network
from pathlib import Path

from certshift_lab import programs
from certshift_lab.kube import Kube, Object
from certshift_lab.manifests import manifest
from certshift_lab.processes import Server
from certshift_lab.stand_ins.valkey_client import PORT

POD = ("v1", "Pod")
_ADDRESSES = itertools.cycle(map(str, IPv4Network("198.19.200.0/22").hosts()))
_RELOAD = "tls-auto-reload-interval"


class ValkeyPod:
    def __init__(
        self, kube: Kube, namespace: str, name: str, template: Object, config: dict[str, str], folder: Path, lag: float
    ) -> None:
        """A change to the Secret reaches the files `lag` seconds late, as it reaches real pods at different times."""
        self.name, self.template, self.address = name, template, next(_ADDRESSES)
        self.secret_name: str | None = next((v["secret"]["secretName"] for v in template["spec"]["volumes"]), None)
        self.ready = False
        self._kube, self._namespace, self._lag = kube, namespace, lag
        self._folder = folder / f"{name}-{self.address}"
        self._mounted: dict[str, bytes] = {}
        self._changed_at: float | None = None
        self._swaps = itertools.count()
        self._server = Server(f"{name}-{self.address}", self._command(config), folder)
        self._started = False
        kube.create(manifest(*POD, namespace, name, **template))

    @property
    def files(self) -> Path:
        return self._folder / "tls"

    @property
    def log(self) -> Path:
        return self._server.log

    def sync(self) -> None:
        """Start the server once its Secret exists, and keep the mounted files current."""
        data = self._kube.secret(self._namespace, self.secret_name) if self.secret_name else {}
        if data and data != self._mounted:
            self._changed_at = self._changed_at or time.monotonic()
            if not self._mounted or time.monotonic() >= self._changed_at + self._lag:
                self._mount(data)
        if not self._started and (self._mounted or not self.secret_name):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._server.start()
            self._started = True
        if not self.ready and self._server.running and self._listens():
            self._announce()

    def delete(self) -> None:
        self._server.stop()
        shutil.rmtree(self._folder, ignore_errors=True)
        self._kube.delete(*POD, self._namespace, self.name)

    def _command(self, config: dict[str, str]) -> list[str | Path]:
        settings = {"port": str(PORT), "protected-mode": "no"} | config
        settings |= {"bind": self.address, "bind-source-addr": self.address}
        settings |= {"dir": str(self._folder), "save": "", "repl-diskless-sync-delay": "0"}
        if _RELOAD in settings and ":9.0" in self.template["spec"]["containers"][0]["image"]:
            # Every image runs the same 9.1 binary here, so give it a key that it knows as little as 9.0 knows this one.
            settings[f"{_RELOAD}-is-not-in-9.0"] = settings.pop(_RELOAD)
        values = {key: f"{self._folder}{value}" if value[:5] == "/tls/" else value for key, value in settings.items()}
        flags = (word for key, value in values.items() for word in (f"--{key}", value))
        return [programs.path("valkey-server"), *flags]

    def _mount(self, data: dict[str, bytes]) -> None:
        """As the kubelet does it: all files are written anew, and one link is renamed."""
        version = self.files / f"..{next(self._swaps)}"
        version.mkdir(parents=True)
        for key, value in data.items():
            (version / key).write_bytes(value)
            if not (self.files / key).is_symlink():
                (self.files / key).symlink_to(f"..data/{key}")
        (self.files / "..next").symlink_to(version.name)
        (self.files / "..next").rename(self.files / "..data")
        self._mounted, self._changed_at = data, None

    def _listens(self) -> bool:
        with socket.socket() as attempt:
            return attempt.connect_ex((self.address, PORT)) == 0

    def _announce(self) -> None:
        running = {"running": {"startedAt": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}}
        image = self.template["spec"]["containers"][0]["image"]
        status = {
            "phase": "Running",
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"name": "server", "image": image, "ready": True, "state": running}],
        }
        self._kube.patch(*POD, self._namespace, self.name, {"status": status}, "status")
        self.ready = True
