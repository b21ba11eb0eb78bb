"""A running Temporal or Multigres cluster without TLS, under its stand-in operator, in a namespace of its own."""

import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from certshift_lab import manifests
from certshift_lab.kube import Object, is_true
from certshift_lab.lab import Lab
from certshift_lab.stand_in_port_forward import StandInPortForward
from certshift_lab.stand_ins import multigres, temporal
from certshift_lab.stand_ins.base import StandInOperator
from certshift_lab.stand_ins.grpc_caller import call
from certshift_lab.stand_ins.multigres_shards import POOLER_PORT, STATUS
from certshift_lab.waiting import until

Files = Mapping[str, bytes]
SYSTEM_INFO = "/temporal.api.workflowservice.v1.WorkflowService/GetSystemInfo"


class _Site:
    kind: tuple[str, str]
    server_name: str
    operator: StandInOperator

    def __init__(self, lab: Lab, name: str, namespace: str | None) -> None:
        self.lab, self.kube, self.name = lab, lab.kube, name
        self.namespace = namespace or f"prod-{uuid.uuid4().hex[:6]}"
        self.kube.apply(manifests.namespace(self.namespace))
        self._running = ExitStack()
        self.forwarder = StandInPortForward(lab)

    def __enter__(self) -> Self:
        self._running.enter_context(self.forwarder)
        self._running.callback(self._remove_clusters)
        self._running.enter_context(self.operator)
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def create(self, spec: Object, name: str | None = None) -> None:
        self.kube.create(manifests.manifest(*self.kind, self.namespace, name or self.name, spec=spec))

    def cluster(self) -> Object:
        return self.kube.get(*self.kind, self.namespace, self.name) or {}

    def patch(self, spec: Object) -> None:
        self.kube.patch(*self.kind, self.namespace, self.name, {"spec": spec})

    def secret(self, name: str) -> Files:
        return self.kube.secret(self.namespace, name)

    def call(self, files: Files | None, name: str | None = None) -> set[str]:
        """The status codes that the servers give. Without `files` the calls are plaintext."""
        raise NotImplementedError

    def is_settled(self) -> bool:
        raise NotImplementedError

    def wait_until_settled(self) -> None:
        def check() -> bool:
            self.operator.check()
            return self.is_settled()

        until(check, f"{self.kind[1]} {self.namespace}/{self.name} to be ready", timeout=300)

    def wrongly_accepted(self, good: Files, signer: Files) -> list[str]:
        """Which callers get an answer that should get none. `signer` is the Secret of the CA that signed `good`."""
        trust, hour = {"ca.crt": good["ca.crt"]}, timedelta(hours=1)
        if self.call(good) != {"OK"} or self.call(_mint(signer, hour) | trust) != {"OK"}:
            return ["nothing is shown, since a good certificate is refused"]
        attempts = {
            "plaintext": self.call(None),
            "no certificate": self.call(trust),
            "a foreign CA": self.call(_mint(None, hour) | trust),
            "an expired certificate": self.call(_mint(signer, -hour) | trust),
            "a wrong name": self.call(good, self.server_name.replace(self.name, "other", 1)),
        }
        return [caller for caller, codes in attempts.items() if codes != {"UNAVAILABLE"}]

    def _remove_clusters(self) -> None:
        """Left behind, they would count as evidence of an operator's age, or as users of an issuer."""
        for kind in (self.kind, manifests.CERTIFICATE):
            for each in self.kube.list(*kind, self.namespace):
                self.kube.delete(*kind, self.namespace, each["metadata"]["name"])


class TemporalSite(_Site):
    kind = temporal.TEMPORAL_CLUSTER
    operator: temporal.StandInTemporalOperator

    def __init__(self, lab: Lab, name: str = "flow", namespace: str | None = None, *, server: bool = True) -> None:
        super().__init__(lab, name, namespace)
        self.server_name = f"{name}-frontend.{self.namespace}.svc.cluster.local"
        logs = lab.logs if server else None
        self.operator = temporal.StandInTemporalOperator(self.kube, self.namespace, logs, self.forwarder.node)

    def start(self, **spec: object) -> None:
        self.create(temporal.cluster_spec(**spec))
        self.wait_until_settled()

    def is_settled(self) -> bool:
        cluster = self.cluster()
        seen = {each["observedGeneration"] for each in cluster.get("status", {}).get("conditions", [])}
        return is_true(cluster, "Ready") and seen == {cluster["metadata"]["generation"]}

    def call(self, files: Files | None, name: str | None = None) -> set[str]:
        return {call(f"{self.operator.address}:7233", SYSTEM_INFO, name or self.server_name, files)}


class MultigresSite(_Site):
    kind = multigres.MULTIGRES_CLUSTER
    operator: multigres.StandInMultigresOperator

    def __init__(
        self, lab: Lab, name: str = "orders", namespace: str | None = None, release: multigres.Release = "current"
    ) -> None:
        super().__init__(lab, name, namespace)
        self.server_name = self.identity("multipooler")
        self.operator = multigres.StandInMultigresOperator(self.kube, self.namespace, self.forwarder.node, release)

    def identity(self, component: str) -> str:
        return f"{component}.{self.name}.{self.namespace}.multigres.internal"

    def start(self, **spec: object) -> None:
        self.create(multigres.cluster_spec(**spec))
        self.wait_until_settled()

    def is_settled(self) -> bool:
        cluster = self.cluster()
        return bool(
            cluster.get("status") == {"phase": "Healthy", "observedGeneration": cluster["metadata"]["generation"]}
        )

    def call(self, files: Files | None, name: str | None = None) -> set[str]:
        pods = dict(self.operator.shards.addresses)
        addresses = [address for pod, address in pods.items() if pod.startswith(f"{self.name}-")]
        return {call(f"{address}:{POOLER_PORT}", STATUS, name or self.server_name, files) for address in addresses}


def _mint(signer: Files | None, left: timedelta) -> dict[str, bytes]:
    """A client certificate with this much life left. Without a signer it is its own CA."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "caller")])
    issuer = x509.load_pem_x509_certificates(signer["tls.crt"])[0].subject if signer else subject
    signing_key = serialization.load_pem_private_key(signer["tls.key"], None) if signer else key
    assert isinstance(signing_key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey)
    validity = now - timedelta(days=1), now + left
    certificate = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), *validity
    ).sign(signing_key, None if isinstance(signing_key, ed25519.Ed25519PrivateKey) else hashes.SHA256())
    pem = serialization.Encoding.PEM
    return {
        "tls.crt": certificate.public_bytes(pem) + (signer["tls.crt"] if signer else b""),
        "tls.key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    }
