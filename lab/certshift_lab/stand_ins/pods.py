"""Stands in for the Deployment controller and the kubelet: Pod objects that wait for their Secrets, and rolls."""

import hashlib
import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from certshift_lab.kube import Kube, Object, is_true
from certshift_lab.manifests import DEPLOYMENT, manifest
from certshift_lab.stand_ins.base import controlled_by

POD = ("v1", "Pod")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def pod_spec(container: str, port: tuple[str, int] | None, secrets: dict[str, str]) -> Object:
    """One container, with a named port and a volume for each Secret."""
    ports = [{"name": port[0], "containerPort": port[1]}] if port else []
    return {
        "containers": [{"name": container, "image": "stand-in", "ports": ports}],
        "volumes": [{"name": volume, "secret": {"secretName": name}} for volume, name in secrets.items()],
    }


def mounted_secrets(pod: Object) -> list[str]:
    return [volume["secret"]["secretName"] for volume in pod["spec"].get("volumes", []) if "secret" in volume]


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Swap a mounted Secret's contents in one step, as the kubelet does."""
    version = folder.with_name(f"{folder.name}.{digest(sorted(map(repr, files.items())))}")
    if folder.is_symlink() and folder.readlink() == version:
        return
    version.mkdir(0o700, parents=True, exist_ok=True)
    for name, content in files.items():
        (version / name).write_bytes(content)
    link = folder.with_name(f"{folder.name}.next")
    link.symlink_to(version)
    link.replace(folder)


class StandInPods:
    def __init__(self, kube: Kube, namespace: str, node: str = "") -> None:
        self._placement = {"nodeName": node, "terminationGracePeriodSeconds": 0} if node else {}
        self._kube = kube
        self._namespace = namespace
        self.failed_mounts: set[tuple[str, str]] = set()
        """Each pod that ever waited, with the Secret that it waited for."""
        self.started: list[str] = []
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        kube.apply(manifest("v1", "ServiceAccount", namespace, "default"))

    def present(self) -> list[Object]:
        return self._kube.list(*POD, self._namespace)

    def can_start(self, pod: Object) -> bool:
        missing = [name for name in mounted_secrets(pod) if not self._kube.secret(self._namespace, name).get("tls.crt")]
        self.failed_mounts.update((pod["metadata"]["name"], name) for name in missing)
        return not missing

    def mark_running(self, pod: Object, address: str) -> None:
        running = {"running": {"startedAt": self.clock().strftime("%Y-%m-%dT%H:%M:%SZ")}}
        container = {"name": pod["spec"]["containers"][0]["name"], "image": "stand-in", "imageID": "", "ready": True}
        status = {
            "phase": "Running",
            "podIP": address,
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [container | {"restartCount": 0, "state": running}],
        }
        self._kube.patch(*POD, self._namespace, pod["metadata"]["name"], {"status": status}, "status")
        self.started.append(pod["metadata"]["name"])

    def newest_pod(self, deployment: Object, pods: list[Object]) -> Object:
        """The pod of the Deployment's present template, made if need be."""
        template = deployment["spec"]["template"]
        name = f"{deployment['metadata']['name']}-{digest(template)}"
        metadata = template["metadata"] | controlled_by(deployment)
        found = next((pod for pod in pods if pod["metadata"]["name"] == name), None)
        return found or self.create(name, metadata, template["spec"])

    def create(self, name: str, metadata: Object, spec: Object) -> Object:
        return self._kube.create(manifest(*POD, self._namespace, name, metadata=metadata, spec=spec | self._placement))

    def finish_roll(self, deployment: Object, pods: list[Object]) -> bool:
        """Remove the old pods once the new one is ready, write the status, and say whether the roll is over."""
        name, newest = deployment["metadata"]["name"], self.newest_pod(deployment, pods)
        old = [
            pod
            for pod in pods
            if pod["metadata"].get("ownerReferences", [{}])[0].get("name") == name
            and pod["metadata"]["name"] != newest["metadata"]["name"]
        ]
        if ready := is_true(newest, "Ready"):
            while old:
                self._kube.delete(*POD, self._namespace, old.pop()["metadata"]["name"])
        serving = sum(is_true(pod, "Ready") for pod in (newest, *old))
        status = {
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": 1 + len(old),
            "updatedReplicas": 1,
            "readyReplicas": serving,
            "availableReplicas": serving,
        }
        if any(deployment.get("status", {}).get(key, 0) != value for key, value in status.items()):
            self._kube.patch(*DEPLOYMENT, self._namespace, name, {"status": status}, "status")
        return ready


def deployment(owner: Object, name: str, selector: Object, metadata: Object, spec: Object) -> Object:
    """`metadata` is the pods'."""
    labels = metadata.get("labels", {}) | selector
    body = {
        "selector": {"matchLabels": selector},
        "template": {"metadata": metadata | {"labels": labels}, "spec": spec},
    }
    own = controlled_by(owner) | {"labels": labels}
    return manifest(*DEPLOYMENT, owner["metadata"]["namespace"], name, metadata=own, spec=body)


class Applier:
    """Server-side apply that skips what it has already applied to the object that is still there."""

    def __init__(self, kube: Kube, manager: str) -> None:
        self._kube = kube
        self._manager = manager
        self._applied: dict[str, str] = {}

    def apply(self, wanted: Object, present: list[Object]) -> Object:
        live = next((each for each in present if each["metadata"]["name"] == wanted["metadata"]["name"]), None)
        if live is None or self._applied.get(live["metadata"]["uid"]) != digest(wanted):
            (live,) = self._kube.apply(wanted, manager=self._manager)
            self._applied[live["metadata"]["uid"]] = digest(wanted)
        return live
