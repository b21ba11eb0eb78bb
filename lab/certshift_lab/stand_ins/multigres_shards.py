"""The shards of the stand-in for multigres-operator. Each pool pod is a real gRPC server that reads its Secret once."""

import itertools
from collections import defaultdict
from contextlib import ExitStack

from certshift_lab.grpc_server import GrpcServer
from certshift_lab.kube import Object, is_true
from certshift_lab.manifests import manifest
from certshift_lab.stand_ins.base import StandInOperator, condition, controlled_by
from certshift_lab.stand_ins.grpc_caller import answers
from certshift_lab.stand_ins.pods import POD, Applier, StandInPods, digest, mounted_secrets, pod_spec

SHARD = ("multigres.com/v1alpha1", "Shard")
STATUS = "/multipoolermanager.MultipoolerManager/Status"
POOLER_PORT = 15270
SHARDS = ("0-80", "80-inf")
ROLES = ("replica", "primary")
"""In the order in which they are replaced."""
_addresses = (f"198.19.211.{number}" for number in itertools.cycle(range(1, 254)))


def has_tls(cluster: Object) -> bool:
    return bool(cluster["spec"].get("internalTLS", {}).get("enabled"))


def identity(cluster: Object, component: str) -> str:
    return f"{component}.{cluster['metadata']['name']}.{cluster['metadata']['namespace']}.multigres.internal"


def labels(cluster: Object, component: str) -> Object:
    name = cluster["metadata"]["name"]
    standard = {"part-of": "multigres", "instance": name, "component": component}
    own = {} if component == "multigateway" else {"multigres.com/cluster": name}
    return {f"app.kubernetes.io/{key}": value for key, value in standard.items()} | own


def tls_volumes(cluster: Object, component: str) -> dict[str, str]:
    return {"tls-certs": identity(cluster, component)} if has_tls(cluster) else {}


class StandInShards:
    def __init__(self, operator: StandInOperator, pods: StandInPods, applier: Applier) -> None:
        self._operator = operator
        self._kube = operator.kube
        self._pods = pods
        self._applier = applier
        self._servers: dict[str, ExitStack] = defaultdict(ExitStack)
        self._answered: set[tuple[str, bytes | None]] = set()
        self.addresses: dict[str, str] = defaultdict(lambda: next(_addresses))
        """By pod name. A pod that is replaced keeps its address."""
        self.hash_annotation = "multigres.com/spec-hash"
        """Another name stands for a release that keeps a pod's hash elsewhere."""
        self.client_is_loaded = True
        """False stands for the time before the operator's next look at its client Secret."""

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def reconcile(self, cluster: Object, release: str) -> bool:
        """Returns whether every shard is healthy."""
        present = self._kube.list(*SHARD, self._operator.namespace)
        pods = {pod["metadata"]["name"]: pod for pod in self._pods.present()}
        shards = [self._applier.apply(_shard(cluster, name), present) for name in SHARDS]
        healthy = [self._reconcile_shard(cluster, shard, pods, release) for shard in shards]
        return all(healthy)

    def _reconcile_shard(self, cluster: Object, shard: Object, pods: dict[str, Object], release: str) -> bool:
        spec = pod_spec("multipooler", ("grpc", POOLER_PORT), tls_volumes(cluster, "multipooler"))
        metadata = controlled_by(shard) | {
            "labels": labels(cluster, "shard-pool"),
            "annotations": {self.hash_annotation: digest(spec)},
        }
        names = [f"{shard['metadata']['name']}-{role}" for role in ROLES]
        pool = [pods.get(name) or self._pods.create(name, metadata, spec) for name in names]
        drifted = [pod for pod in pool if self._hash_of(pod) != digest(spec)]
        waiting = [pod for pod in pool if not is_true(pod, "Ready")]
        for pod in waiting:
            if self._pods.can_start(pod):
                self._start(pod)
        if drifted and all(pod in drifted for pod in waiting):
            name = (waiting or drifted)[0]["metadata"]["name"]
            self._servers[name].close()
            self._kube.delete(*POD, self._operator.namespace, name)
        rolling = condition(shard, "RollingUpdate", bool(drifted), "PodsDrifted" if drifted else "PodsUpToDate")
        del rolling["observedGeneration"]
        available = condition(shard, "Available", not waiting, "NotAllPodsReady" if waiting else "AllPodsReady")
        conditions = [available, rolling]
        posture = "Consistent" if release == "never-calls" else self._posture(cluster, pool, release)
        if release != "never-calls":
            conditions.append(condition(shard, "PostureConsistent", posture == "Consistent" or None, posture))
        healthy = not waiting and not drifted and posture == "Consistent"
        status = {
            "observedGeneration": shard["metadata"]["generation"],
            "phase": "Healthy" if healthy else "Progressing",
            "podRoles": {name: role.upper() for name, role in zip(names, ROLES, strict=True)},
            "orchReady": True,
            "poolsReady": not waiting,
            "conditions": conditions,
        }
        self._operator.set_status(shard, status)
        return healthy

    def _hash_of(self, pod: Object) -> object:
        return pod["metadata"].get("annotations", {}).get(self.hash_annotation)

    def _start(self, pod: Object) -> None:
        name = pod["metadata"]["name"]
        files = next((self._kube.secret(self._operator.namespace, each) for each in mounted_secrets(pod)), None)
        self._servers[name].close()
        self._servers[name].enter_context(GrpcServer(files, self.addresses[name], POOLER_PORT, {STATUS: lambda _: b""}))
        self._pods.mark_running(pod, self.addresses[name])

    def _posture(self, cluster: Object, pool: list[Object], release: str) -> str:
        files = None
        if has_tls(cluster) and release == "current":
            files = self._kube.secret(self._operator.namespace, identity(cluster, "multigres-operator"))
            if not (files and self.client_is_loaded):
                return "PoolerClientUnavailable"
        for pod in pool:
            call = pod["metadata"]["uid"], files["tls.crt"] if files else None
            if call not in self._answered and not self._answers(pod, identity(cluster, "multipooler"), files):
                return "ObservationIncomplete"
            self._answered.add(call)
        return "Consistent"

    def _answers(self, pod: Object, name: str, files: dict[str, bytes] | None) -> bool:
        return answers(f"{self.addresses[pod['metadata']['name']]}:{POOLER_PORT}", STATUS, name, files)


def _shard(cluster: Object, name: str) -> Object:
    spec = {
        "databaseName": "postgres",
        "tableGroupName": "default",
        "shardName": name,
        "globalTopoServer": {"address": "topo:2379", "implementation": "etcd", "rootPath": "/multigres/global"},
        "images": dict.fromkeys(("multiorch", "multipooler", "postgres"), "stand-in"),
        "multiorch": {},
        "pools": {},
        "postgresPasswordSecretRef": cluster["spec"]["postgresPasswordSecretRef"],
        "internalTLS": {"enabled": has_tls(cluster)},
    }
    metadata = controlled_by(cluster) | {"labels": labels(cluster, "shard")}
    place = cluster["metadata"]["namespace"], f"{cluster['metadata']['name']}-{name}"
    return manifest(*SHARD, *place, metadata=metadata, spec=spec)
