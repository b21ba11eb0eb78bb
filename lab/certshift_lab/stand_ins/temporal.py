"""Stands in for temporal-operator 0.22, faults included.

Like the real one, it changes Deployments before it makes Certificates and waits for nothing, deletes any Issuer or
Certificate that has the name of a feature that is off, and copies the cluster's annotations into every pod template.
"""

import itertools
from pathlib import Path

from certshift_lab.kube import Kube, Object, is_true
from certshift_lab.manifests import CERTIFICATE, DEPLOYMENT, SECRET, manifest
from certshift_lab.stand_ins.base import StandInOperator, condition
from certshift_lab.stand_ins.pods import Applier, StandInPods, deployment, mounted_secrets, pod_spec
from certshift_lab.stand_ins.temporal_pki import ISSUER, client_certificate, is_on, pki_objects
from certshift_lab.stand_ins.temporal_server import PORTS, TemporalServer

TEMPORAL_CLUSTER = ("temporal.io/v1beta1", "TemporalCluster")
TEMPORAL_CLIENT = ("temporal.io/v1beta1", "TemporalClusterClient")
_addresses = (f"198.19.210.{number}" for number in itertools.cycle(range(1, 255)))


def cluster_spec(**more: object) -> Object:
    def store(database: str) -> Object:
        sql = {"pluginName": "postgres12", "user": "flow", "connectAddr": "db:5432", "connectProtocol": "tcp"}
        return {"sql": sql | {"databaseName": database}, "passwordSecretRef": {"name": "db", "key": "password"}}

    stores = {"defaultStore": store("flow"), "visibilityStore": store("flow_visibility")}
    return {"version": "1.28.1", "numHistoryShards": 1, "persistence": stores, **more}


class StandInTemporalOperator(StandInOperator):
    """With `logs`, each cluster's server pods are backed by one real Temporal server at `address`."""

    interval = 0.25

    def __init__(self, kube: Kube, namespace: str, logs: Path | None = None, node: str = "") -> None:
        super().__init__(kube, namespace)
        self.address = next(_addresses)
        self.pods = StandInPods(kube, namespace, node)
        self._logs = logs
        self._applier = Applier(kube, "temporal-operator")
        self._servers: dict[str, TemporalServer] = {}

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def reconcile(self) -> None:
        for cluster in self.kube.list(*TEMPORAL_CLUSTER, self.namespace):
            present = self.kube.list(*DEPLOYMENT, self.namespace)
            deployments = {role: self._applier.apply(each, present) for role, each in _deployments(cluster).items()}
            rolled = self._run_pods(cluster, deployments)
            self._reconcile_pki(cluster)
            ready = all(rolled[service] for service in PORTS)
            conditions = [
                condition(cluster, "Ready", ready, "ServicesReady" if ready else "ServicesNotReady"),
                # The real operator never clears this one.
                condition(cluster, "ReconcileError", True, "ResoucesReconciliationFailed", "an old conflict"),
            ]
            self.set_status(cluster, {"conditions": conditions})
            if ready and is_on(cluster, "mTLS", "frontend"):
                self._reconcile_clients(cluster)

    def _reconcile_pki(self, cluster: Object) -> None:
        present = {kind: self.kube.list(version, kind, self.namespace) for version, kind in (ISSUER, CERTIFICATE)}
        for wanted, enabled in pki_objects(cluster):
            kind, name = wanted["kind"], wanted["metadata"]["name"]
            if enabled:
                self._applier.apply(wanted, present[kind])
            elif any(each["metadata"]["name"] == name for each in present[kind]):
                self.kube.delete(wanted["apiVersion"], kind, self.namespace, name)

    def _run_pods(self, cluster: Object, deployments: dict[str, Object]) -> dict[str, bool]:
        name, pods = cluster["metadata"]["name"], self.pods.present()
        newest = {role: self.pods.newest_pod(each, pods) for role, each in deployments.items()}
        starting = [role for role, pod in newest.items() if not is_true(pod, "Ready") and self.pods.can_start(pod)]
        if self._logs and name not in self._servers:
            self._servers[name] = TemporalServer(self.kube, self.namespace, name, self.address, self._logs)
        if server := self._servers.get(name):
            server.sync_mounts()
            if "frontend" in starting:
                server.restart(mounted_secrets(newest["frontend"]))
        for role in starting:
            self.pods.mark_running(newest[role], self.address)
        pods = self.pods.present()
        return {role: self.pods.finish_roll(each, pods) for role, each in deployments.items()}

    def _reconcile_clients(self, cluster: Object) -> None:
        name = cluster["metadata"]["name"]
        for client in self.kube.list(*TEMPORAL_CLIENT):
            home, reference = client["metadata"]["namespace"], client["spec"]["clusterRef"]
            if (reference.get("namespace") or home, reference["name"]) != (self.namespace, name):
                continue
            wanted = client_certificate(cluster, client["metadata"]["name"])
            certificate = self._applier.apply(wanted, self.kube.list(*CERTIFICATE, self.namespace))
            secret = self.kube.get(*SECRET, self.namespace, wanted["spec"]["secretName"])
            shown = wanted["spec"]["secretName"] if secret and is_true(certificate, "Ready") else ""
            if secret and shown and home != self.namespace:
                copy = manifest(*SECRET, home, shown, type=secret["type"], data=secret["data"])
                self._applier.apply(copy, self.kube.list(*SECRET, home))
            server_name = f"{name}-frontend.{self.namespace}.svc.cluster.local"
            self.set_status(client, {"serverName": server_name, "secretRef": {"name": shown}})


def _deployments(cluster: Object) -> dict[str, Object]:
    name, frontend = cluster["metadata"]["name"], is_on(cluster, "mTLS", "frontend")
    roles = [
        f"{feature}-{part}"
        for feature in ("internode", "frontend")
        for part in ("intermediate-ca-certificate", "certificate")
        if is_on(cluster, "mTLS", feature)
    ]
    if frontend and not is_on(cluster, "services", "internalFrontend"):
        roles.append("worker-mtls-certificate")
    mounts = dict.fromkeys(PORTS, roles)
    for tool in ("ui", "admintools"):
        if is_on(cluster, tool):
            mounts[tool] = [f"{tool}-mtls-certificate"] if frontend else []
    metadata = {key: cluster["metadata"].get(key, {}) for key in ("labels", "annotations")}
    selector = {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "temporal"}
    return {
        role: deployment(
            cluster,
            f"{name}-{role}",
            selector | {"app.kubernetes.io/component": role},
            metadata,
            pod_spec("service", ("rpc", PORTS[role]) if role in PORTS else None, {s: f"{name}-{s}" for s in secrets}),
        )
        for role, secrets in mounts.items()
    }
