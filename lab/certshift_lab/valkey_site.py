"""A namespace with the stand-in Valkey operator, and the ways to make, fill and read its clusters."""

import secrets
import ssl
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from certshift_lab import crds, manifests
from certshift_lab.kube import Object, is_true
from certshift_lab.lab import Lab
from certshift_lab.stand_in_port_forward import StandInPortForward
from certshift_lab.stand_ins.valkey import CLUSTER, StandInValkeyOperator, tls_fields
from certshift_lab.stand_ins.valkey_client import Connection, trusting
from certshift_lab.stand_ins.valkey_pod import ValkeyPod
from certshift_lab.waiting import until

RELOADING_IMAGE = "valkey/valkey:9.1.0"
KEYS = 100


class ValkeySite:
    """The CRDs are cluster-wide, so one site runs at a time."""

    def __init__(
        self, lab: Lab, folder: Path, generation: int = 3, crd_root: Path = crds.REDUCED, lag: float = 0
    ) -> None:
        self.kube = lab.kube
        self.namespace = f"valkey-{secrets.token_hex(3)}"
        self._crd_root = crd_root
        self.install_crds(generation)
        with ExitStack() as stack:
            self.kube.apply(manifests.namespace(self.namespace))
            stack.callback(self.kube.delete, *manifests.NAMESPACE, None, self.namespace)
            node = stack.enter_context(StandInPortForward(lab)).node
            operator = StandInValkeyOperator(self.kube, self.namespace, folder, node, generation, lag)
            self.operator = stack.enter_context(operator)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def install_crds(self, generation: int) -> None:
        crds.install(self.kube, f"valkey/gen{generation}", self._crd_root)
        self.generation = generation

    def server_name(self, name: str) -> str:
        return f"valkey-{name}.{self.namespace}.svc.cluster.local"

    def add_secret(self, secret: str, cluster: str, **spec: Any) -> None:
        """From the lab's CA, unless `issuer` says otherwise."""
        spec = {"usages": ["digital signature", "server auth", "client auth"]} | spec
        names = self.server_name(cluster), "localhost"
        self.kube.apply(manifests.certificate(self.namespace, secret, secret, *names, **spec))
        until(lambda: is_true(self.kube.get(*manifests.CERTIFICATE, self.namespace, secret), "Ready"), secret)

    def add_issuer(self, name: str) -> Object:
        """An Issuer under a root of its own, which is in the Secret of the same name. Returns the reference to it."""
        issuer, bootstrap = ("cert-manager.io/v1", "Issuer", self.namespace), {"kind": "Issuer", "name": "bootstrap"}
        root = manifests.certificate(self.namespace, name, name, isCA=True, commonName=name, issuerRef=bootstrap)
        self.kube.apply(manifests.manifest(*issuer, "bootstrap", spec={"selfSigned": {}}), root)
        until(lambda: self.kube.secret(self.namespace, name), f"the root {name}")
        self.kube.apply(manifests.manifest(*issuer, name, spec={"ca": {"secretName": name}}))
        return {"kind": "Issuer", "name": name}

    def swap_root(self, name: str, secret: str) -> None:
        """The control: overwrite the mounted Secret with a certificate under another root, and that root alone."""
        self.add_secret("swapped", name, issuerRef=self.add_issuer("swap"))
        data = (self.kube.get(*manifests.SECRET, self.namespace, "swapped") or {})["data"]
        self.kube.delete(*manifests.CERTIFICATE, self.namespace, secret)
        self.kube.patch(*manifests.SECRET, self.namespace, secret, {"data": data})
        context = trusting(self.kube.secret(self.namespace, "swapped")["ca.crt"])
        until(lambda: all(self.answers(name, pod, context) for pod in self.pods(name)), "the pods to reload")

    def answers(self, name: str, pod: ValkeyPod, context: ssl.SSLContext | None) -> bool:
        with suppress(OSError), Connection(pod.address, context, self.server_name(name)) as connection:
            return bool(connection.call("PING") == "PONG")
        return False

    def add_cluster(self, name: str, secret: str | None, **spec: Any) -> None:
        """One primary and one replica, with data. The Secret is made if it is not there."""
        if secret and not self.kube.secret(self.namespace, secret):
            self.add_secret(secret, name)
        spec = {"shards": 1, "replicas": 1} | (tls_fields(self.generation, secret) if secret else {}) | spec
        self.kube.apply(manifests.manifest(*CLUSTER, self.namespace, name, spec=spec))
        self.wait_for(name, "ClusterHealthy")
        self.fill(name)

    def cluster(self, name: str) -> Object:
        return self.kube.get(*CLUSTER, self.namespace, name) or {}

    def patch(self, name: str, spec: Object) -> None:
        self.kube.patch(*CLUSTER, self.namespace, name, {"spec": spec})

    def wait_for(self, name: str, reason: str) -> None:
        """Until the operator, in a pass that began after this call, gives the Ready condition this reason."""
        after = self.operator.rounds + 2

        def reported() -> bool:
            self.operator.check()
            late, cluster = self.operator.rounds >= after, self.cluster(name)
            conditions = (cluster.get("status") or {}).get("conditions", [])
            now = ("Ready", reason, cluster["metadata"]["generation"])
            return late and any(
                (each["type"], each["reason"], each["observedGeneration"]) == now for each in conditions
            )

        until(reported, f"ValkeyCluster {name} to report {reason}")

    def pods(self, name: str) -> list[ValkeyPod]:
        """The first shard's primary comes first."""
        pods = [pod for node, pod in list(self.operator.pods.items()) if name in (node, node.rsplit("-", 2)[0])]
        return sorted(pods, key=lambda pod: pod is not self.operator.primaries.get(f"{name}-0"))

    def connect(self, name: str, pod: ValkeyPod) -> Connection:
        """In whichever way the pod now serves."""
        context = trusting((pod.files / "ca.crt").read_bytes()) if pod.secret_name else None
        return Connection(pod.address, context, self.server_name(name))

    def fill(self, name: str) -> None:
        with self.connect(name, self.pods(name)[0]) as primary:
            primary.call("MSET", *(word for index in range(KEYS) for word in (f"kept:{index}", index)))
        until(lambda: set(self.key_counts(name)) == {KEYS}, "the replicas to have the data")

    def key_counts(self, name: str) -> list[int]:
        """How many of the keys from `fill` each pod has."""
        counts = []
        for pod in self.pods(name):
            with self.connect(name, pod) as connection:
                counts.append(len(connection.call("KEYS", "kept:*")))
        return counts
