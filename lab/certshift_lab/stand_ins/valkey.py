"""Stands in for valkey-operator, in any of its three field generations, over real valkey-server processes.

A shard is a primary with replicas, joined by REPLICAOF and switched by FAILOVER; there is no cluster bus. Like the
operator, this dials with the TLS settings that the ValkeyCluster has now, and rolls a pod that it cannot reach with no
failover. That is what loses data.
"""

import hashlib
import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from certshift_lab.kube import Kube, Object
from certshift_lab.manifests import DEPLOYMENT, manifest
from certshift_lab.stand_ins.base import StandInOperator, condition, controlled_by
from certshift_lab.stand_ins.valkey_client import Connection, trusting
from certshift_lab.stand_ins.valkey_pod import ValkeyPod
from certshift_lab.waiting import until

CLUSTER = ("valkey.io/v1alpha1", "ValkeyCluster")
NODE = ("valkey.io/v1alpha1", "ValkeyNode")
_TLS_CONFIG = {
    "port": "0",
    "tls-port": "6379",
    "tls-cluster": "yes",
    "tls-replication": "yes",
    "tls-cert-file": "/tls/tls.crt",
    "tls-key-file": "/tls/tls.key",
    "tls-ca-cert-file": "/tls/ca.crt",
    "tls-auth-clients": "optional",
}


def tls_fields(generation: int, secret: str | None, kind: str = "ValkeyCluster") -> Object:
    """The part of a spec that names the Secret. As a merge patch, None takes TLS away."""
    named = {"secretName": secret}
    tls = {"tls": secret and ({"certificates": {"server": named}} if generation == 3 else {"certificate": named})}
    return {"networking": tls} if generation > 1 and kind == "ValkeyCluster" else tls


class StandInValkeyOperator(StandInOperator):
    def __init__(self, kube: Kube, namespace: str, folder: Path, node: str, generation: int, lag: float) -> None:
        """Pods are on the Node `node`. Each of a shard sees a changed Secret `lag` seconds after the one before."""
        super().__init__(kube, namespace)
        self.pods: dict[str, ValkeyPod] = {}
        """By the name of their ValkeyNode."""
        self.primaries: dict[str, ValkeyPod] = {}
        """By shard, as `CLUSTER-0`."""
        self.pod_starts = 0
        self._folder, self._node, self._lag = folder, node, lag
        self._applied: dict[tuple[str, str], Object] = {}
        self._operating = threading.Lock()
        self.run_generation(generation)

    def run_generation(self, generation: int | None) -> None:
        """Roll out the operator of a generation, or scale it to zero with None. Pods run on meanwhile."""
        labels = {"app.kubernetes.io/name": "valkey-operator"}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "manager", "image": "stand-in"}]}}
        spec = {"replicas": int(generation is not None), "selector": {"matchLabels": labels}, "template": template}
        with self._operating:
            self.generation = generation
            self._applied.clear()
            self._apply(
                manifest(*DEPLOYMENT, self.namespace, "valkey-operator", metadata={"labels": labels}, spec=spec)
            )

    def close(self) -> None:
        for pod in self.pods.values():
            pod.delete()
        self.kube.delete(*DEPLOYMENT, self.namespace, "valkey-operator")

    def reconcile(self) -> None:
        for pod in self.pods.values():
            pod.sync()
        with self._operating:
            if self.generation is None:
                return
            clusters = self.kube.list(*CLUSTER, self.namespace)
            alone = [
                node for node in self.kube.list(*NODE, self.namespace) if "ownerReferences" not in node["metadata"]
            ]
            for cluster in clusters:
                self._report(cluster, *self._reconcile_cluster(cluster))
            for node in alone:
                self._reconcile_standalone(node)
            names = {each["metadata"]["name"] for each in (*clusters, *alone)}
            for gone in [name for name in self.pods if name not in names and name.rsplit("-", 2)[0] not in names]:
                self.pods.pop(gone).delete()

    def _secret_name(self, obj: Object) -> str | None:
        """As this generation reads it: None without a TLS block, and empty for a block that it cannot read."""
        nested = self.generation != 1 and obj["kind"] == "ValkeyCluster"
        tls = (obj["spec"].get("networking", {}) if nested else obj["spec"]).get("tls")
        if tls is None:
            return None
        named = tls.get("certificates", {}).get("server", {}) if self.generation == 3 else tls.get("certificate", {})
        return str(named.get("secretName", ""))

    def _reconcile_cluster(self, cluster: Object) -> tuple[str, str]:
        name, spec, secret = cluster["metadata"]["name"], cluster["spec"], self._secret_name(cluster)
        if secret == "":
            return "Failed", "ValkeyNodeError"
        config = spec.get("config", {}) | (_TLS_CONFIG if secret else {})
        data = {"valkey.conf": "".join(f"{key} {value}\n" for key, value in config.items())}
        self._apply(manifest("v1", "ConfigMap", self.namespace, f"valkey-{name}", data=data))
        if self.generation == 3 and "tls" in spec:
            return "Reconciling", "UpdatingNodes"  # A newer operator on the first CRD: recorded as a stall.
        results = (self._reconcile_shard(cluster, f"{name}-{index}", secret, config) for index in range(spec["shards"]))
        reason = next(filter(None, results), None)
        return ("Reconciling", reason) if reason else ("Ready", "ClusterHealthy")

    def _reconcile_shard(self, cluster: Object, shard: str, secret: str | None, config: dict[str, str]) -> str | None:
        """Takes one step, and returns why the shard is not ready."""
        names = [f"{shard}-{index}" for index in range(cluster["spec"].get("replicas", 0) + 1)]
        states = {name: self._call(cluster, self.pods.get(name), "INFO", "replication") for name in names}
        seen = {self.pods[name]: str(state) for name, state in states.items() if state}
        primary = self.primaries.get(shard)
        if primary in seen:
            for pod, state in seen.items():
                if pod is not primary and f"master_host:{primary.address}\r" not in state:
                    self._call(cluster, pod, "REPLICAOF", primary.address, 6379)
        synced = [pod for pod, state in seen.items() if "master_link_status:up" in state]
        for name in sorted(names, key=lambda name: name in self.pods and self.pods[name] is primary):
            template, live = self._template(cluster, name, secret, config), self.pods.get(name)
            if live and live.template != template and live is primary and len(names) > 1:
                if live in seen and not self._fail_over(cluster, shard, synced):
                    return "UpdatingNodes"
                if live not in seen and self.generation == 1 and self._has_newer_crd():
                    return "UpdatingNodes"  # The first operator on a newer CRD: recorded as a stall.
            self._own_node(cluster, name, secret)
            if not self._run(name, template, config, self._lag * names.index(name)):
                return "UpdatingNodes"
        if primary not in self.pods.values() and seen:
            self.primaries[shard] = next(iter(seen))
            self._call(cluster, self.primaries[shard], "REPLICAOF", "NO", "ONE")
        # A link that was up once is left to Valkey, so that tests may cut it.
        joined = [state for state in seen.values() if "master_link_down_since_seconds:-1" not in state]
        following = sum("role:slave" in state for state in joined)
        return None if primary in seen and following == len(names) - 1 else "MissingReplicas"

    def _fail_over(self, cluster: Object, shard: str, synced: list[ValkeyPod]) -> bool:
        primary = self.primaries[shard]
        if not synced or not self._call(cluster, primary, "FAILOVER", "TO", synced[0].address, 6379):
            return False
        until(lambda: (self._call(cluster, synced[0], "ROLE") or [""])[0] == "master", f"a failover in {shard}")
        self.primaries[shard] = synced[0]
        return True

    def _reconcile_standalone(self, node: Object) -> None:
        """The operator leaves a standalone node's `spec.config` out of its configuration file."""
        name, secret = node["metadata"]["name"], self._secret_name(node)
        config = _TLS_CONFIG if secret else {}
        ready = secret != "" and self._run(name, self._template(node, name, secret, config), config, 0)
        conditions = [condition(node, "Ready", ready, "PodRunning" if ready else "PodNotReady")]
        status = {"observedGeneration": node["metadata"]["generation"], "ready": ready, "conditions": conditions}
        self.set_status(node, status)

    def _template(self, owner: Object, node: str, secret: str | None, config: dict[str, str]) -> Object:
        labels = {"app.kubernetes.io/managed-by": "valkey-operator", "app.kubernetes.io/instance": node}
        labels |= {"valkey.io/cluster": owner["metadata"]["name"]} if owner["kind"] == "ValkeyCluster" else {}
        # An upgrade from the first generation restarts each pod once.
        digest = hashlib.sha256(json.dumps([config, self.generation == 1], sort_keys=True).encode()).hexdigest()
        return {
            "metadata": {"labels": labels, "annotations": {"valkey.io/config-hash": digest}},
            "spec": {
                "nodeName": self._node,
                "terminationGracePeriodSeconds": 0,
                "containers": [{"name": "server", "image": owner["spec"].get("image", "valkey/valkey:9.0.0")}],
                "volumes": [{"name": "tls-certs", "secret": {"secretName": secret}}] if secret else [],
            },
        }

    def _own_node(self, cluster: Object, name: str, secret: str | None) -> None:
        metadata = controlled_by(cluster) | {"labels": {"valkey.io/cluster": cluster["metadata"]["name"]}}
        node = manifest(*NODE, self.namespace, name, metadata=metadata, spec={})
        spec = tls_fields(self.generation or 3, secret, "ValkeyNode") if secret else {}
        if self._applied.get(("ValkeyNode", name)) != node | {"spec": spec}:
            if self.kube.get(*NODE, self.namespace, name) is None:
                self.kube.create(node)
            self.kube.patch(*NODE, self.namespace, name, [{"op": "replace", "path": "/spec", "value": spec}])
            self._applied["ValkeyNode", name] = node | {"spec": spec}

    def _run(self, node: str, template: Object, config: dict[str, str], lag: float) -> bool:
        """Have a node's pod run this template, and say whether it is ready."""
        name, labels = f"valkey-{node}", template["metadata"]["labels"]
        spec = {"selector": {"matchLabels": labels}, "serviceName": name, "template": template}
        self._apply(manifest("apps/v1", "StatefulSet", self.namespace, name, metadata={"labels": labels}, spec=spec))
        if node in self.pods and self.pods[node].template == template:
            return self.pods[node].ready
        if node in self.pods:
            self.pods[node].delete()
        self.pods[node] = ValkeyPod(self.kube, self.namespace, f"{name}-0", template, config, self._folder, lag)
        self.pods[node].sync()
        self.pod_starts += 1
        return False

    def _call(self, cluster: Object, pod: ValkeyPod | None, *command: object) -> Any:
        """The reply, or None. With no readable `ca.crt` the operator dials in plaintext."""
        secret = self._secret_name(cluster)
        if pod is None or not pod.ready:
            return None
        ca = self.kube.secret(self.namespace, secret).get("ca.crt") if secret else None
        name = f"valkey-{cluster['metadata']['name']}.{self.namespace}.svc.cluster.local"
        # A plaintext server takes a TLS greeting for half a command and never replies, so waiting is of no use.
        timeout = 0.1 if ca and not pod.secret_name else 60
        with suppress(OSError), Connection(pod.address, trusting(ca) if ca else None, name, timeout) as connection:
            return connection.call(*command)
        return None

    def _has_newer_crd(self) -> bool:
        crd = self.kube.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, "valkeyclusters.valkey.io")
        return '"networking":' in json.dumps(crd and crd["spec"])

    def _report(self, cluster: Object, state: str, reason: str) -> None:
        ready = state == "Ready"
        message = "spec.tls.certificates.server.secretName: must not be empty" if state == "Failed" else reason
        conditions = [
            condition(cluster, "Ready", ready, reason, message),
            condition(
                cluster, "Progressing", state == "Reconciling", "ReconcileComplete" if ready else reason, message
            ),
        ]
        shards = cluster["spec"]["shards"] if ready else 0
        self.set_status(cluster, {"state": state, "readyShards": shards, "conditions": conditions})

    def _apply(self, obj: Object) -> None:
        key = obj["kind"], obj["metadata"]["name"]
        if self._applied.get(key) != obj:
            self.kube.apply(obj, manager="stand-in")
            self._applied[key] = obj
