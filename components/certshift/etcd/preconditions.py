"""Clusters that an `etcd` entry does not fit, or does not fit yet."""

from certshift.etcd.etcdadm import Etcdadm
from certshift.etcd.find import Found
from certshift.etcd.kinds import CLUSTER_NAME_LABEL
from certshift.planning import Hold, Reason, Wait, World


def precondition(found: Found, world: World) -> Wait | Hold | None:
    return _absent(found) or _contested(found, world) or _starting(found)


def _absent(found: Found) -> Hold | None:
    intent, spec = found.intent, found.intent.spec
    link = f"name it in the Cluster's references, or label it {CLUSTER_NAME_LABEL}={intent.cluster}"
    if not (found.cluster or found.plane or found.etcdadm):
        # Cluster API wants an external etcd's Secrets before the Cluster exists.
        if intent.issuer and found.trusted_ca:
            return None
        return Hold(
            Reason.CLUSTER_NOT_FOUND, f"There is no Cluster {intent.identity}", "correct the key or the namespace"
        )
    if spec.etcdadm and not found.etcdadm:
        return Hold("EtcdadmNotFound", f"No EtcdadmCluster belongs to the Cluster {intent.identity}", link)
    if (spec.etcdadm or spec.roll_control_plane) and not found.plane:
        return Hold("ControlPlaneNotFound", f"No KubeadmControlPlane belongs to the Cluster {intent.identity}", link)
    if not (found.etcdadm or found.external_etcd or found.client_secret or found.managed_ca or intent.issuer):
        return Hold(
            "NotExternalEtcd",
            f"The Cluster {intent.identity} has no external etcd; with a stacked one, each node signs its own",
            f"take the entry out and replace machines to renew; or, if there is an EtcdadmCluster, {link}",
        )
    return None


def _contested(found: Found, world: World) -> Hold | None:
    if found.etcdadm and (found.intent.issuer or found.certificate):
        return Hold(
            "ControllerOwnsSecret",
            f"{Etcdadm(found.etcdadm)} rewrites {found.secret_name}, so it and cert-manager would overwrite each other",
            "drop `certificate` from the entry, and delete any Certificate for that Secret",
        )
    plane = found.plane
    if plane and plane.pause and plane.pause.stack != world.stack and plane.own_annotations:
        return Hold(
            "PausedByOtherStack",
            f"The stack {plane.pause.stack} is following an etcd rollout here",
            "run `pulumi up` in that stack, and keep the cluster in one stack only",
        )
    return None


def _starting(found: Found) -> Wait | None:
    etcdadm = Etcdadm(found.etcdadm) if found.etcdadm else None
    if etcdadm and etcdadm.being_created and not (found.client_secret and found.managed_ca):
        return Wait("EtcdStarting", f"{etcdadm} is being created, and its controller has not yet written the Secrets")
    return None
