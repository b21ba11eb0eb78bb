"""A stand-in for Argo CD, which the lab cannot build. It follows the documented order, marks and kind of apply."""

import json
import time

import yaml

from certshift_lab import processes, programs
from certshift_lab.gitops.repository import Repository

MANAGER = "argocd-controller"


class ArgoCdStandIn:
    """Applies client-side with the real kubectl, one object at a time. Custom kinds go in the order of their names."""

    def __init__(self, repository: Repository, gap: float = 0) -> None:
        self._repository, self._gap = repository, gap
        self.sync()

    def sync(self) -> None:
        objects = [obj for file in self._repository.files() for obj in yaml.safe_load_all(file.read_text())]
        scratch = self._repository.folder / ".git/applied.json"
        for obj in sorted(objects, key=lambda obj: obj["metadata"]["name"]):
            group, metadata = obj["apiVersion"].partition("/")[0], obj["metadata"]
            tracking = f"fleet:{group}/{obj['kind']}:{metadata['namespace']}/{metadata['name']}"
            metadata.setdefault("annotations", {})["argocd.argoproj.io/tracking-id"] = tracking
            scratch.write_text(json.dumps(obj))
            flags = [
                f"--kubeconfig={self._repository.site.lab.kubeconfig}",
                f"--cache-dir={scratch.parent / 'kubectl'}",
            ]
            apply = ["apply", f"--field-manager={MANAGER}", "--validate=false", "-f", str(scratch)]
            said = processes.run([programs.path("kubectl"), *flags, *apply], f"apply {tracking}")
            time.sleep(0 if "unchanged" in said else self._gap)
