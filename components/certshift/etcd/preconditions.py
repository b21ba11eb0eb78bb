"""Clusters that an `etcd` entry does not fit, or does not fit yet."""

from certshift.etcd.etcdadm import Etcdadm
from certshift.etcd.find import Found
from certshift.etcd.kinds import CLUSTER_NAME_LABEL
from certshift.kube.objects import describe, dig, is_deleting
from certshift.planning import Act, Hold, Reason, Wait, World

_INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io"


def precondition(found: Found, world: World) -> Act | Wait | Hold | None:
    return _deleting(found, world) or _absent(found) or _contested(found, world) or _starting(found)


def _deleting(found: Found, world: World) -> Act | Hold | None:
    plane = found.plane
    if found.deleting and plane and plane.own_annotations and plane.pause and plane.pause.stack == world.stack:
        message = f"release {plane}, whose pause would keep {describe(found.deleting)} from being deleted"
        return Act("Releasing", message, [plane.release(plane.record)])
    going = found.deleting or (found.etcdadm if found.etcdadm and is_deleting(found.etcdadm) else None)
    return Hold("ClusterDeleting", f"{describe(going)} is being deleted", "take the entry out") if going else None


def template_hold(found: Found, world: World) -> Hold | None:
    """The controller takes any name, and then waits for a machine that is never made."""
    change, reference = found.intent.spec.etcdadm, dig(found.etcdadm, "spec", "infrastructureTemplate") or {}
    name = (change and change.infrastructure_template) or reference.get("name", "")
    group = reference.get("apiVersion", f"{_INFRASTRUCTURE}/").rpartition("/")[0]
    kinds = (kind for kind in world.cluster.kinds() if (kind.group, kind.name) == (group, reference.get("kind")))
    kind, namespace = next(kinds, None), reference.get("namespace") or found.intent.spec.namespace
    if kind is None:
        return None
    what = f"{kind.name} {namespace}/{name}, from which the new etcd members would be made"
    if not world.cluster.can_list(kind, namespace):
        return Hold("TemplateUnseen", f"{what}, cannot be read", f"grant get, list and watch on {kind.resource}")
    template = world.cluster.get(kind, namespace, name)
    if template and not is_deleting(template):
        return None
    state = "is being deleted" if template else "does not exist"
    return Hold("TemplateNotFound", f"{what}, {state}", "create it, or correct etcdadm.infrastructureTemplate")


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
