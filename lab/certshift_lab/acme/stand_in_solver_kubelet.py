"""A stand-in for the kubelet of cert-manager's HTTP-01 solver Pods.

It gives each Pod an address of its own, answers there what the Pod's arguments say, and lists it in the Service.
"""

import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from certshift_lab.addresses import BACKEND_NETWORK
from certshift_lab.kube import ApiError, Kube, Object
from certshift_lab.manifests import ENDPOINT_SLICE, SERVICE, manifest

_PORT = 8089
_LABEL = "acme.cert-manager.io/http01-solver"


class StandInSolverKubelet:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._started, self._stopping = kube, set[str](), threading.Event()
        answers = self._answers = dict[tuple[str, str, str], bytes]()

        class Solver(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                key = answers.get((self.connection.getsockname()[0], self.headers["Host"].partition(":")[0], self.path))
                self.send_response(200 if key else 404)
                self.send_header("Content-Length", str(len(key or b"")))
                self.end_headers()
                self.wfile.write(key or b"")

            def log_message(self, format: str, *args: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("0.0.0.0", _PORT), Solver)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        threading.Thread(target=self._work, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def _work(self) -> None:
        while not self._stopping.wait(0.3):
            try:
                for pod in self._kube.list("v1", "Pod"):
                    if _LABEL in pod["metadata"].get("labels", {}) and pod["metadata"]["uid"] not in self._started:
                        self._start(pod)
            except ApiError:
                logging.exception("the stand-in kubelet of solver Pods will try again")

    def _start(self, pod: Object) -> None:
        namespace, labels = pod["metadata"]["namespace"], pod["metadata"]["labels"]
        flags = dict(each.removeprefix("--").split("=", 1) for each in pod["spec"]["containers"][0]["args"])
        address = str(BACKEND_NETWORK[-2 - len(self._started)])
        for service in self._kube.list(*SERVICE, namespace):
            if (selector := service["spec"].get("selector")) and selector.items() <= labels.items():
                name = service["metadata"]["name"]
                self._answers[address, flags["domain"], f"/.well-known/acme-challenge/{flags['token']}"] = flags[
                    "key"
                ].encode()
                owner = {"apiVersion": "v1", "kind": "Service", "name": name, "uid": service["metadata"]["uid"]}
                metadata = {"labels": {"kubernetes.io/service-name": name}, "ownerReferences": [owner]}
                body = {
                    "addressType": "IPv4",
                    "ports": [{"name": "http", "port": _PORT, "protocol": "TCP"}],
                    "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
                }
                self._kube.apply(manifest(*ENDPOINT_SLICE, namespace, name, metadata=metadata, **body))
                self._started.add(pod["metadata"]["uid"])
