"""Starts the lab's programs in order, and holds them."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from certshift_lab import manifests, processes, programs
from certshift_lab.api_server import ApiServer
from certshift_lab.backends import Backends
from certshift_lab.errors import LabError
from certshift_lab.kube import is_true
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CLASS_NAME, ENVOY_NAMESPACE, ISSUER, manifest
from certshift_lab.processes import Server
from certshift_lab.programs.catalog import ENVOY_FOR_GATEWAY
from certshift_lab.stand_in_kubelet import StandInKubelet

CONTROLLER_NAME = "gateway.envoyproxy.io/gatewayclass-controller"
ENVOY_GATEWAY_CONFIG = {
    "apiVersion": "gateway.envoyproxy.io/v1alpha1",
    "kind": "EnvoyGateway",
    "gateway": {"controllerName": CONTROLLER_NAME},
    "provider": {
        "type": "Kubernetes",
        "kubernetes": {
            "leaderElection": {"disable": True},
            "proxyTopologyInjector": {"disabled": True},
            "client": {"rateLimit": {"qps": 1000, "burst": 2000}},
        },
    },
    "extensionApis": {"enableEnvoyPatchPolicy": True, "enableBackend": True},
    "telemetry": {"metrics": {"prometheus": {"disable": True}}},
}


class Cluster:
    def __init__(self, folder: Path, envoy_gateway_version: str) -> None:
        self._folder = folder
        self._version = envoy_gateway_version
        self._api = ApiServer(folder)
        self._servers: dict[str, tuple[Server, list[str | Path]]] = {}
        self.backends = Backends()

    def start(self, report: Callable[[str], None]) -> None:
        report("starting etcd and kube-apiserver")
        self._api.start()
        self._hold(self._api.etcd)
        self._hold(self._api.server)
        kube = self._api.kube
        report("creating the CRDs")
        self._api.install_gateway_crds(self._version)
        kube.apply(manifests.namespace(ENVOY_NAMESPACE), manifests.namespace(CERT_MANAGER_NAMESPACE))
        report(f"starting cert-manager and Envoy Gateway {self._version}")
        self._create_issuer_and_class()
        cert_manager = self._hold(self._cert_manager())
        self._hold(self._controller_manager())
        envoy_gateway = self._hold(self._envoy_gateway())
        self.backends.start()
        envoy = programs.path("envoy", ENVOY_FOR_GATEWAY[self._version])
        self.kubelet = StandInKubelet(kube, envoy, self._folder, self._api.logs)
        self.kubelet.start()
        cert_manager.wait_until(lambda: is_true(kube.get(*manifests.CLUSTER_ISSUER, None, ISSUER), "Ready"))
        (self._folder / "ca.crt").write_bytes(kube.secret(CERT_MANAGER_NAMESPACE, ISSUER)["tls.crt"])
        envoy_gateway.wait_until(lambda: is_true(kube.get(*manifests.GATEWAY_CLASS, None, CLASS_NAME), "Accepted"))

    def stop(self) -> None:
        for server, _ in self._servers.values():
            server.stop()

    def stop_program(self, name: str) -> None:
        self._find(name)[0].stop()

    def start_program(self, name: str, flags: list[str]) -> None:
        server, usual_command = self._find(name)
        if server.running and server.command[len(usual_command) :] != flags:
            server.stop()
        server.command = [*usual_command, *flags]
        server.start()
        if server is self._api.server:
            self._api.wait_until_ready()

    def _find(self, name: str) -> tuple[Server, list[str | Path]]:
        if name not in self._servers:
            raise LabError(f"the lab runs no program named {name!r}; it runs {', '.join(self._servers)}")
        return self._servers[name]

    def _hold(self, server: Server) -> Server:
        self._servers[server.name] = (server, list(server.command))
        server.start()
        return server

    def _create_issuer_and_class(self) -> None:
        proxy = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": ENVOY_NAMESPACE, "name": "lab"}
        root = {"isCA": True, "commonName": "certshift lab CA", "duration": "87600h"}
        self._api.kube.apply(
            manifest(*manifests.CLUSTER_ISSUER, None, "lab-self-signed", spec={"selfSigned": {}}),
            manifests.certificate(CERT_MANAGER_NAMESPACE, ISSUER, ISSUER, issuer="lab-self-signed", **root),
            manifest(*manifests.CLUSTER_ISSUER, None, ISSUER, spec={"ca": {"secretName": ISSUER}}),
            manifests.envoy_proxy(ENVOY_NAMESPACE, "lab"),
            manifest(
                *manifests.GATEWAY_CLASS,
                None,
                CLASS_NAME,
                spec={"controllerName": CONTROLLER_NAME, "parametersRef": proxy},
            ),
        )

    def _cert_manager(self) -> Server:
        flags = [f"--kubeconfig={self._api.kubeconfig}", f"--cluster-resource-namespace={CERT_MANAGER_NAMESPACE}"]
        return Server("cert-manager", [programs.path("cert-manager"), *flags], self._api.logs)

    def _controller_manager(self) -> Server:
        flags = [
            f"--kubeconfig={self._api.kubeconfig}",
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
        ]
        return Server("kube-controller-manager", [programs.path("kube-controller-manager"), *flags], self._api.logs)

    def _envoy_gateway(self) -> Server:
        """It reads its certificates from the fixed path /certs, so it gets a root folder of its own."""
        program = programs.path("envoy-gateway", self._version)
        root = self._folder / "envoy-gateway"
        for folder in ("certs", "config", "tmp"):
            (root / folder).mkdir(0o700, parents=True)
        shutil.copy(self._api.kubeconfig, root / "kubeconfig")
        (root / "config/envoy-gateway.yaml").write_text(json.dumps(ENVOY_GATEWAY_CONFIG))
        processes.run(
            [program, "certgen", "--disable-topology-injector"],
            "make Envoy Gateway's certificates",
            env={**processes.python_variables(), "KUBECONFIG": str(self._api.kubeconfig)},
        )
        for name, content in self._api.kube.secret(ENVOY_NAMESPACE, "envoy-gateway").items():
            (root / "certs" / name).write_bytes(content)
        command: processes.Command = [program, "server", "--config-path=/config/envoy-gateway.yaml"]
        return Server("envoy-gateway", command, self._api.logs, {"KUBECONFIG": "/kubeconfig"}, root=root)
