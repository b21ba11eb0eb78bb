"""Flux's real kustomize-controller, fed by a stand-in for source-controller."""

import hashlib
import json
import threading
import time
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from certshift_lab import programs
from certshift_lab.gitops.repository import Repository
from certshift_lab.kube import Object, is_true
from certshift_lab.manifests import manifest
from certshift_lab.processes import Server

PROGRAMS = ("kustomize-controller", "kustomize-controller-crds", "source-controller-crds", "kubectl")
GIT_REPOSITORY = ("source.toolkit.fluxcd.io/v1", "GitRepository")
KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io/v1", "Kustomization")


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class SourceStandIn:
    """Serves each commit as a tarball and names it in the GitRepository's status, which is all that Flux reads."""

    def __init__(self, repository: Repository) -> None:
        self._repository, self._folder = repository, repository.folder / ".git/artifacts"
        self._folder.mkdir(exist_ok=True)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=str(self._folder)))
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.place = repository.site.namespace, "fleet"
        spec = {"url": "https://git.lab.test/fleet", "interval": "1m"}
        repository.site.kube.apply(manifest(*GIT_REPOSITORY, *self.place, spec=spec))

    def publish(self) -> str:
        """Returns the revision."""
        commit = self._repository.git("rev-parse", "HEAD").strip()
        tarball = self._folder / f"{commit}.tar.gz"
        self._repository.git("archive", "--output", str(tarball), "HEAD")
        artifact = {
            "path": tarball.name,
            "url": f"http://127.0.0.1:{self._server.server_port}/{tarball.name}",
            "revision": f"main@sha1:{commit}",
            "digest": f"sha256:{hashlib.sha256(tarball.read_bytes()).hexdigest()}",
            "lastUpdateTime": datetime.now(UTC).strftime("%FT%TZ"),
        }
        self._repository.site.kube.patch(*GIT_REPOSITORY, *self.place, {"status": {"artifact": artifact}}, "status")
        return artifact["revision"]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class Flux:
    """Applies the repository with pruning, and again every `interval`, until it is closed."""

    def __init__(self, repository: Repository, interval: str = "10s") -> None:
        lab, self._kube = repository.site.lab, repository.site.kube
        for name in PROGRAMS[1:3]:
            self._kube.install_crds(*json.loads(programs.path(name).read_text()))
        command = [
            str(programs.path(PROGRAMS[0])),
            "--metrics-addr=0",
            "--health-addr=0",
            "--watch-all-namespaces=false",
        ]
        env = {"KUBECONFIG": str(lab.kubeconfig), "RUNTIME_NAMESPACE": repository.site.namespace}
        self._controller, self._source = Server(PROGRAMS[0], command, lab.logs, env), SourceStandIn(repository)
        self._source.publish()
        source = {"kind": GIT_REPOSITORY[1], "name": self._source.place[1]}
        spec = {"sourceRef": source, "interval": interval, "prune": True, "deletionPolicy": "Orphan"}
        self._kube.apply(manifest(*KUSTOMIZATION, *self._source.place, spec=spec))
        self._controller.start()
        self.sync()
        repository.disown("kustomize-controller")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._controller.stop()
        self._source.close()
        self._kube.patch(*KUSTOMIZATION, *self._source.place, {"metadata": {"finalizers": None}})

    def sync(self) -> None:
        """Wait until the last commit has been applied once more."""
        revision, asked = self._source.publish(), str(time.time())
        request = {"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": asked}}}
        self._kube.patch(*KUSTOMIZATION, *self._source.place, request)

        def applied() -> bool:
            found: Object = self._kube.get(*KUSTOMIZATION, *self._source.place) or {}
            status = found.get("status", {})
            done = status.get("lastAppliedRevision"), status.get("lastHandledReconcileAt")
            return done == (revision, asked) and is_true(found, "Ready")

        self._controller.wait_until(applied, f"to apply {revision}")
