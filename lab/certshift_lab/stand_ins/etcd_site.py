"""A Cluster API cluster with an external etcd, as objects in a management cluster."""

import base64
import uuid
from dataclasses import dataclass, field

from certshift_lab.kube import Kube, Object
from certshift_lab.stand_ins.etcd_pki import Pair, issue, make_ca, serial_of

ETCDADM = ("etcdcluster.cluster.x-k8s.io/v1beta1", "EtcdadmCluster")
CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"
PAUSED = "cluster.x-k8s.io/paused"
SKIP_PAUSE = "cluster.x-k8s.io/skip-pause-cp-managed-etcd"


@dataclass
class EtcdSite:
    """`version` is Cluster API's, and must be the stored one, since the lab has no conversion webhook."""

    kube: Kube
    version: str = "v1beta2"
    name: str = "edge"
    namespace: str = field(default_factory=lambda: f"clusters-{uuid.uuid4().hex[:6]}")
    ca: Pair = field(default_factory=make_ca)

    @property
    def control_plane_kind(self) -> tuple[str, str]:
        return f"controlplane.cluster.x-k8s.io/{self.version}", "KubeadmControlPlane"

    @property
    def machine_kind(self) -> tuple[str, str]:
        return f"cluster.x-k8s.io/{self.version}", "Machine"

    @property
    def client_secret(self) -> str:
        return f"{self.name}-apiserver-etcd-client"

    @property
    def serial(self) -> str:
        return serial_of(self.client_data())

    def create(self, endpoint: str, *, etcdadm: bool = True, days_left: float = 200) -> None:
        """The Cluster names its control plane, and the EtcdadmCluster has only the label, as upstream's CRD forces."""
        self.kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        self.put_secret(f"{self.name}-etcd", {"tls.crt": self.ca.data["tls.crt"]})
        self.renew(days_left)
        plane = self.reference(*self.control_plane_kind, f"{self.name}-control-plane")
        self.kube.create(self.manifest((self.machine_kind[0], "Cluster"), self.name, {"controlPlaneRef": plane}))
        files = {"caFile": "/etc/etcd/ca.crt", "certFile": "/etc/etcd/client.crt", "keyFile": "/etc/etcd/client.key"}
        template = {"infrastructureRef": self.infrastructure("DockerMachineTemplate")}
        spec: Object = {
            "version": "v1.34.3",
            "kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": files | {"endpoints": [endpoint]}}}},
            "machineTemplate": template if self.version == "v1beta1" else {"spec": template},
        }
        self.kube.create(self.manifest(self.control_plane_kind, plane["name"], spec, labels={}))
        if etcdadm:
            self.put_secret(f"{self.name}-managed-etcd", self.ca.data)
            machines = {"kind": "DockerMachineTemplate", "name": f"{self.name}-etcd-1"}
            spec = {"replicas": 1, "infrastructureTemplate": machines, "etcdadmConfigSpec": {"etcdadmBuiltin": True}}
            self.kube.create(self.manifest(ETCDADM, f"{self.name}-etcd", spec))

    def reference(self, api_version: str, kind: str, name: str) -> Object:
        group = {"apiVersion": api_version} if self.version == "v1beta1" else {"apiGroup": api_version.split("/")[0]}
        return group | {"kind": kind, "name": name}

    def infrastructure(self, kind: str) -> Object:
        return self.reference("infrastructure.cluster.x-k8s.io/v1beta1", kind, self.name)

    def manifest(self, kind: tuple[str, str], name: str, spec: Object, labels: Object | None = None) -> Object:
        labels = {CLUSTER_NAME: self.name} if labels is None else labels
        metadata = {"name": name, "namespace": self.namespace, "labels": labels}
        return {"apiVersion": kind[0], "kind": kind[1], "metadata": metadata, "spec": spec}

    def put_secret(self, name: str, data: dict[str, bytes]) -> None:
        metadata = {"name": name, "namespace": self.namespace, "labels": {CLUSTER_NAME: self.name}}
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "cluster.x-k8s.io/secret"}
        self.kube.apply(secret | {"data": encoded})

    def renew(self, days_left: float = 365) -> None:
        """What the etcdadm controller writes."""
        self.put_secret(self.client_secret, issue(self.ca, f"{self.name}-kube-apiserver-etcd-client", days_left).data)

    def client_data(self) -> dict[str, bytes]:
        return self.kube.secret(self.namespace, self.client_secret)

    def control_plane(self) -> Object:
        return self.kube.list(*self.control_plane_kind, self.namespace)[0]

    def etcdadm(self) -> Object | None:
        return self.kube.get(*ETCDADM, self.namespace, f"{self.name}-etcd")

    def change(self, obj: Object, changes: Object) -> Object:
        """A merge patch, refused if the object has changed since it was read."""
        guard = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        body = changes | {"metadata": changes.get("metadata", {}) | guard}
        return self.kube.patch(obj["apiVersion"], obj["kind"], self.namespace, obj["metadata"]["name"], body)

    def start_rollout(self, template: str) -> None:
        changes = {"spec": {"infrastructureTemplate": {"name": template}}}
        self.kube.patch(*ETCDADM, self.namespace, f"{self.name}-etcd", changes)

    def config(self, **entry: object) -> Object:
        """The `certshift:` keys, without their prefix."""
        return {"etcd": {self.name: {"namespace": self.namespace, **entry}}}
