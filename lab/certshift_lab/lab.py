"""A handle on a running lab, for any process inside its namespace."""

import subprocess
import sys
import xmlrpc.client
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from certshift_lab import namespace, processes, programs
from certshift_lab.addresses import CONTROL_PORT, HOST_ADDRESS
from certshift_lab.api_server import ClusterAccess
from certshift_lab.errors import LabError
from certshift_lab.programs.catalog import ENVOY_FOR_GATEWAY

DEFAULT_ENVOY_GATEWAY = "1.9.1"
VERSION_FILE = "envoy-gateway-version"


class Lab(ClusterAccess):
    # Not loopback, yet local: for a server of your own that an EndpointSlice or a certificate must name.
    host_address = HOST_ADDRESS

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.ca_file = folder / "ca.crt"
        self.envoy_gateway_version = (folder / VERSION_FILE).read_text()

    def stop(self, name: str) -> None:
        """Kill etcd, kube-apiserver, kube-controller-manager, cert-manager or envoy-gateway."""
        self._call("stop", name)

    def start(self, name: str, *flags: str) -> None:
        """Have a program run with these extra flags and no others. For kube-apiserver, wait until it is ready."""
        self._call("start", name, list(flags))

    def restart(self, name: str, *flags: str) -> None:
        self.stop(name)
        self.start(name, *flags)

    @contextmanager
    def certificate_owner_refs(self) -> Iterator[None]:
        """Meanwhile, cert-manager makes each Certificate the owner of its Secret."""
        self.start("cert-manager", "--enable-certificate-owner-ref")
        try:
            yield
        finally:
            self.start("cert-manager")

    def add_backend(self, name: str) -> str:
        """Return an address whose backend port answers with this name."""
        return str(self._call("add_backend", name))

    def envoy_addresses(self) -> list[str]:
        """The address of each running Envoy."""
        return list(self._call("envoy_addresses"))

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            with xmlrpc.client.ServerProxy(f"http://127.0.0.1:{CONTROL_PORT}") as daemon:
                return getattr(daemon, method)(*arguments)
        except xmlrpc.client.Fault as fault:
            raise LabError(fault.faultString.partition(">:")[2] or fault.faultString) from None


def install_programs(envoy_gateway_version: str, *more: str) -> None:
    """Install all that a lab runs, and more by name, in one go."""
    names = ["cert-manager", "cert-manager-crds", "etcd", "kube-apiserver", "kube-controller-manager", *more]
    programs.install(
        programs.find("envoy-gateway", envoy_gateway_version),
        programs.find("envoy-gateway-crds", envoy_gateway_version),
        programs.find("envoy", ENVOY_FOR_GATEWAY[envoy_gateway_version]),
        *map(programs.find, names),
    )


def start_daemon(folder: Path, envoy_gateway_version: str, *, detached: bool = False) -> "subprocess.Popen[str]":
    """Start the lab's daemon: here, or detached in namespaces of its own."""
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    (folder / VERSION_FILE).write_text(envoy_gateway_version)
    command = processes.module("certshift_lab.daemon", folder, envoy_gateway_version)
    with (folder / "logs/lab.log").open("w") as log:
        return subprocess.Popen(
            namespace.wrap(command) if detached else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            cwd=folder,
            # Its own group, so that Ctrl-C does not stop the cluster under code that is tidying up.
            start_new_session=detached,
            process_group=None if detached else 0,
        )


def await_daemon(daemon: "subprocess.Popen[str]", folder: Path) -> None:
    assert daemon.stdout is not None
    complaint = ""
    for line in daemon.stdout:
        if line == "ready\n":
            return
        if line.startswith("step "):
            print(f"lab: {line.removeprefix('step ')}", end="", file=sys.stderr, flush=True)
        else:
            complaint += line
    cause = complaint or processes.last_lines((folder / "logs/lab.log").read_text())
    raise LabError(f"the lab did not start: {cause}")


@contextmanager
def running(folder: Path, envoy_gateway_version: str = DEFAULT_ENVOY_GATEWAY) -> Iterator[Lab]:
    """Run a lab in the namespace that this process is already in."""
    if not namespace.is_inside():
        raise LabError("a lab needs its own namespace: run lab tests with `python -m certshift_lab.testing`")
    install_programs(envoy_gateway_version)
    with start_daemon(folder, envoy_gateway_version) as daemon:
        await_daemon(daemon, folder)
        yield Lab(folder)
