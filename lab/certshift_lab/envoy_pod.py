"""One real Envoy, run as its Deployment describes."""

import json
import re
import socket
from pathlib import Path

import httpx2

from certshift_lab.addresses import HOST_ADDRESS
from certshift_lab.kube import Object
from certshift_lab.network import PodNetwork
from certshift_lab.processes import Server
from certshift_lab.relay import Relay

READINESS_PORT = 19003


def pod_name(deployment: Object, replica: int) -> str:
    return str(deployment["metadata"]["name"]) + (f"-{replica}" if replica else "")


def envoy_arguments(deployment: Object, sds_folder: Path, replica: int = 0) -> list[str]:
    """The container's arguments, with what a kubelet, cluster DNS and volumes would supply."""
    (container,) = (each for each in deployment["spec"]["template"]["spec"]["containers"] if each["name"] == "envoy")
    variables = {"ENVOY_POD_NAME": pod_name(deployment, replica), "ENVOY_SERVICE_ZONE": "lab"}
    arguments = []
    for argument in container["args"]:
        argument = re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), argument)
        argument = re.sub(r"address: envoy-gateway\.\S+", f"address: {HOST_ADDRESS}", argument)
        argument = re.sub(
            r"path: /sds/(\S+)", lambda match: f"path: {json.dumps(str(sds_folder / match[1]))}", argument
        )
        # Envoy Gateway 1.8 puts a flag and its value in one argument.
        arguments += argument.split(" ", 1) if argument.startswith("--") else [argument]
    if "--concurrency" not in arguments:
        arguments += ["--concurrency", "2"]
    return [*(each for each in arguments if each != "--cpuset-threads"), "--disable-hot-restart"]


def write_sds_files(folder: Path, secret: dict[str, bytes]) -> None:
    """Write Envoy's credentials for the xDS server."""
    inline = {key: {"inline_string": value.decode()} for key, value in secret.items()}
    certificate = {"certificate_chain": inline["tls.crt"], "private_key": inline["tls.key"]}
    files = {
        "xds-certificate.json": {"name": "xds_certificate", "tls_certificate": certificate},
        "xds-trusted-ca.json": {"name": "xds_trusted_ca", "validation_context": {"trusted_ca": inline["ca.crt"]}},
    }
    folder.mkdir(0o700, exist_ok=True)
    for name, content in files.items():
        resource = {"@type": "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret", **content}
        (folder / name).write_text(json.dumps({"resources": [resource]}))


class EnvoyPod:
    def __init__(self, name: str, envoy: Path, logs: Path) -> None:
        self._network = PodNetwork()
        self._server = Server(name, [envoy], logs, thread=self._network.thread)
        self._relays: dict[tuple[int, int], Relay] = {}
        self._ready = False
        self.address = self._network.address

    def run(self, arguments: list[str]) -> None:
        """Start Envoy, or start it again if it has stopped or its arguments have changed."""
        if self._server.running and self._server.command[1:] == arguments:
            return
        self._server.stop()
        self._server.command[1:] = arguments
        self._ready = False
        self._server.start()

    def is_ready(self) -> bool:
        if not self._ready:
            try:
                url = f"http://{self.address}:{READINESS_PORT}/ready"
                self._ready = httpx2.get(url, trust_env=False, verify=False, timeout=2).is_success
            except httpx2.TransportError:
                return False
        return self._ready

    def expose(self, service: Object) -> None:
        """Make the pod's address serve the Service's TCP ports, where Envoy does not bind them itself."""
        ports = {(each["port"], each["targetPort"]) for each in service["spec"]["ports"] if each["protocol"] == "TCP"}
        for unwanted in self._relays.keys() - ports:
            self._relays.pop(unwanted).close()
        for port, target in ports - self._relays.keys():
            if port != target:
                listener = self._network.thread.submit(socket.create_server, (self.address, port)).result()
                self._relays[port, target] = Relay(listener, (self.address, target))

    def stop(self) -> None:
        self._server.stop()
        for relay in self._relays.values():
            relay.close()
        self._network.close()
