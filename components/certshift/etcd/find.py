"""Gathering the objects of one Cluster API cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

from certshift.certs.kinds import CERTIFICATE
from certshift.etcd.control_plane import ControlPlane
from certshift.etcd.kinds import (
    CLUSTER_NAME_LABEL,
    CLUSTERS,
    CONTROL_PLANE_MACHINES,
    CONTROL_PLANES,
    ETCDADM_CLUSTER,
    PAUSED,
)
from certshift.etcd.model import EtcdIntent
from certshift.kube.kinds import SECRET, Kind
from certshift.kube.objects import Obj, annotations_of, describe, dig, is_deleting, labels_of, name_of, owners_of
from certshift.planning import Hold, World

_EXTERNAL_ETCD = ("spec", "kubeadmConfigSpec", "clusterConfiguration", "etcd", "external")
_EKS_ANYWHERE_DOMAIN = "anywhere.eks.amazonaws.com"


@dataclass(frozen=True)
class Found:
    intent: EtcdIntent
    cluster: Obj | None
    plane: ControlPlane | None
    etcdadm: Obj | None
    machines: Sequence[Obj]
    """The control plane's. Empty if they cannot be listed."""
    client_secret: Obj | None
    managed_ca: Obj | None
    trusted_ca: Obj | None
    certificate: Obj | None
    """The cert-manager Certificate that fills the client Secret."""

    @property
    def secret_name(self) -> str:
        return f"Secret {self.intent.spec.namespace}/{self.intent.client_secret}"

    @property
    def external_etcd(self) -> Obj | None:
        found: Obj | None = dig(self.plane and self.plane.obj, *_EXTERNAL_ETCD)
        return found

    @property
    def endpoints(self) -> list[str]:
        """During a rollout the control plane still names the old members, so etcdadm's word comes first."""
        listed = (dig(self.etcdadm, "status", "endpoints") or "").split(",")
        return [each.strip() for each in listed if each.strip()] or dig(self.external_etcd, "endpoints") or []

    @property
    def eks_anywhere(self) -> bool:
        return is_eks_anywhere(
            self.intent.spec.namespace, self.cluster, self.plane.obj if self.plane else None, self.etcdadm
        )

    @property
    def deleting(self) -> Obj | None:
        """Its deletion waits for the control plane's controller, which must then not be paused."""
        return next((obj for obj in (self.cluster, self.plane and self.plane.obj) if obj and is_deleting(obj)), None)

    @property
    def paused_cluster(self) -> Obj | None:
        return self.cluster if dig(self.cluster, "spec", "paused") else None

    def paused(self, obj: Obj) -> Obj | None:
        """The object whose pause keeps the controller of `obj` from working."""
        return self.paused_cluster or (obj if PAUSED in annotations_of(obj) else None)


def served(versions: Sequence[Kind], world: World) -> Kind:
    return next((kind for kind in versions if world.cluster.serves(kind)), versions[0])


def is_eks_anywhere(namespace: str, *objects: Obj | None) -> bool:
    marks = [mark for obj in objects if obj for mark in _marks(obj)]
    return namespace == "eksa-system" or any(
        _EKS_ANYWHERE_DOMAIN in mark or mark == "eks-a-controller" for mark in marks
    )


def _marks(obj: Obj) -> list[str]:
    owners = [ref["apiVersion"] for ref in owners_of(obj)]
    managers = [entry.get("manager", "") for entry in obj["metadata"].get("managedFields") or []]
    return [*labels_of(obj), *annotations_of(obj), *owners, *managers]


def find(intent: EtcdIntent, world: World) -> Found | Hold:
    namespace, objects = intent.spec.namespace, world.cluster
    cluster = next(filter(None, (objects.get(kind, namespace, intent.cluster) for kind in CLUSTERS)), None)
    planes = control_planes(intent, cluster, world)
    etcds = _belonging(intent, ETCDADM_CLUSTER, dig(cluster, "spec", "managedExternalEtcdRef"), world)
    for candidates in (planes, etcds):
        if len(candidates) > 1:
            return Hold(
                "Ambiguous",
                f"{' and '.join(map(describe, candidates))} all claim the cluster {intent.cluster}",
                f"leave the label {CLUSTER_NAME_LABEL} on one, or name one in the Cluster's references",
            )
    return Found(
        intent,
        cluster,
        next(map(ControlPlane, planes), None),
        next(iter(etcds), None),
        _machines(intent, world),
        objects.get(SECRET, namespace, intent.client_secret),
        objects.get(SECRET, namespace, intent.managed_ca_secret),
        objects.get(SECRET, namespace, intent.trusted_ca_secret),
        _certificate(intent, world),
    )


def control_planes(intent: EtcdIntent, cluster: Obj | None, world: World) -> list[Obj]:
    reference, found = dig(cluster, "spec", "controlPlaneRef"), list[Obj]()
    for kind in CONTROL_PLANES:
        found = _belonging(intent, kind, reference, world) or found
        # Without a conversion webhook, an object stored as v1beta1 is also served as v1beta2, with its fields cut.
        if found and dig(found[0], "spec", "machineTemplate", "spec"):
            break
    return found


def _belonging(intent: EtcdIntent, kind: Kind, reference: Obj | None, world: World) -> list[Obj]:
    def belongs(obj: Obj) -> bool:
        if reference:
            return reference.get("kind", kind.name) == kind.name and reference.get("name") == name_of(obj)
        owners = [ref["name"] for ref in owners_of(obj) if ref["kind"] == "Cluster"]
        return intent.cluster in (labels_of(obj).get(CLUSTER_NAME_LABEL), *owners)

    return [obj for obj in world.cluster.list(kind, intent.spec.namespace) if belongs(obj)]


def _machines(intent: EtcdIntent, world: World) -> list[Obj]:
    machines = world.list_if_readable(served(CONTROL_PLANE_MACHINES, world), intent.spec.namespace)
    return [machine for machine in machines if labels_of(machine).get(CLUSTER_NAME_LABEL) == intent.cluster]


def _certificate(intent: EtcdIntent, world: World) -> Obj | None:
    certificates = world.list_if_readable(CERTIFICATE, intent.spec.namespace)
    return next((each for each in certificates if dig(each, "spec", "secretName") == intent.client_secret), None)
