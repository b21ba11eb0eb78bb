"""Stands in for the kubelet and the load balancer: runs real Envoys for the Deployments that Envoy Gateway makes.

Each replica is one of its Gateway's addresses.
"""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from certshift_lab.envoy_pod import EnvoyPod, envoy_arguments, pod_name, write_sds_files
from certshift_lab.kube import ApiError, Kube, Object
from certshift_lab.manifests import DEPLOYMENT, ENVOY_NAMESPACE, SERVICE

BUSY_SECONDS = 0.2
IDLE_SECONDS = 5


class StandInKubelet:
    def __init__(self, kube: Kube, envoy: Path, folder: Path, logs: Path) -> None:
        self._kube = kube
        self._envoy = envoy
        self._sds = folder / "sds"
        self._logs = logs
        self._pods: dict[tuple[str, int], EnvoyPod] = {}
        self._changed = threading.Event()

    def start(self) -> None:
        write_sds_files(self._sds, self._kube.secret(ENVOY_NAMESPACE, "envoy"))
        for kind in (DEPLOYMENT, SERVICE):
            threading.Thread(target=self._watch, args=kind, daemon=True).start()
        threading.Thread(target=self._work, daemon=True).start()

    def addresses(self) -> list[str]:
        return [pod.address for pod in list(self._pods.values())]

    def _watch(self, api_version: str, kind: str) -> None:
        while True:
            with suppress(ApiError):
                for _ in self._kube.watch(api_version, kind, ENVOY_NAMESPACE):
                    self._changed.set()
            time.sleep(BUSY_SECONDS)

    def _work(self) -> None:
        while True:
            self._changed.clear()
            try:
                pause = IDLE_SECONDS if self._reconcile() else BUSY_SECONDS
            except Exception:  # The API server may be down on purpose. The Envoys serve on meanwhile.
                logging.exception("the stand-in kubelet will try again")
                pause = 1
            self._changed.wait(pause)

    def _reconcile(self) -> bool:
        """Returns whether every Envoy is ready."""
        deployments = {
            each["metadata"]["uid"]: each
            for each in self._kube.list(*DEPLOYMENT, ENVOY_NAMESPACE)
            if each["metadata"].get("labels", {}).get("app.kubernetes.io/component") == "proxy"
        }
        services = {each["metadata"]["name"]: each for each in self._kube.list(*SERVICE, ENVOY_NAMESPACE)}
        wanted = {(uid, replica) for uid, each in deployments.items() for replica in range(each["spec"]["replicas"])}
        for gone in self._pods.keys() - wanted:
            self._pods[gone].stop()
            del self._pods[gone]
        ready = [self._run(each, services.get(each["metadata"]["name"])) for each in deployments.values()]
        return all(ready)

    def _run(self, deployment: Object, service: Object | None) -> bool:
        name, uid = deployment["metadata"]["name"], deployment["metadata"]["uid"]
        pods = []
        for replica in range(deployment["spec"]["replicas"]):
            if (uid, replica) not in self._pods:
                self._pods[uid, replica] = EnvoyPod(pod_name(deployment, replica), self._envoy, self._logs)
            pods.append(pod := self._pods[uid, replica])
            pod.run(envoy_arguments(deployment, self._sds, replica))
            if service is not None:
                pod.expose(service)
        if service is not None and service["spec"]["type"] == "LoadBalancer":
            ingress = [{"ip": pod.address} for pod in pods]
            published = service["status"]["loadBalancer"].get("ingress") or []
            # A test may publish an address of its own.
            if len(published) < len(ingress):
                self._kube.patch(
                    *SERVICE, ENVOY_NAMESPACE, name, {"status": {"loadBalancer": {"ingress": ingress}}}, "status"
                )
        ready = sum(pod.is_ready() for pod in pods)
        status = {
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": len(pods),
            "updatedReplicas": len(pods),
            "readyReplicas": ready,
            "availableReplicas": ready,
        }
        if any(deployment["status"].get(key, 0) != value for key, value in status.items()):
            self._kube.patch(*DEPLOYMENT, ENVOY_NAMESPACE, name, {"status": status}, "status")
        return ready == len(pods)
