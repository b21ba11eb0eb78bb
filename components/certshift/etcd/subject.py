"""The `etcd` section, as the loop and `certshift status` see it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import to_pem
from certshift.etcd.certificates import Authority, read_authority
from certshift.etcd.find import Found, find, is_eks_anywhere, served
from certshift.etcd.kinds import CLUSTERS, CONTROL_PLANES, ETCDADM_CLUSTER
from certshift.etcd.model import EtcdIntent
from certshift.etcd.planner import converge, put_back, remove
from certshift.etcd.rotation import rotation_step
from certshift.etcd.view import EtcdView
from certshift.kube.kinds import EVENT, SECRET
from certshift.kube.objects import describe, name_of
from certshift.pki.certificates import reissue_need
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Hold, Intent, Need, Subject, World
from certshift.planning.inventory import Activity, Item, Kept
from certshift.planning.marks import Marked
from certshift.planning.records import is_ours


def needs(intent: EtcdIntent, world: World) -> Iterator[Need]:
    namespace = intent.spec.namespace
    clusters, control_planes = served(CLUSTERS, world), served(CONTROL_PLANES, world)
    yield from (Need(kind, READ, namespace) for kind in (clusters, control_planes, SECRET))
    if intent.spec.etcdadm or world.cluster.serves(ETCDADM_CLUSTER):
        yield Need(ETCDADM_CLUSTER, READ, namespace)
    readable = world.cluster.can_list(clusters, namespace)
    if is_eks_anywhere(namespace, world.cluster.get(clusters, namespace, intent.cluster) if readable else None):
        return
    yield Need(control_planes, ("patch",), namespace)
    yield Need(EVENT, ("create",), namespace)
    if intent.spec.etcdadm:
        yield Need(ETCDADM_CLUSTER, ("patch",), namespace)
    if intent.issuer:
        yield Need(CERTIFICATE, WRITE, namespace)
        yield from (reissue_need(namespace), Need(SECRET, ("delete",), namespace))
        yield from issuer_needs(intent.issuer, namespace, world)
    else:
        yield Need(SECRET, ("create", "patch"), namespace)


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(EtcdIntent):
        found = find(intent, world)
        if isinstance(found, Found):
            yield from _certificates(found, world)
            yield from _pause(found)


def _certificates(found: Found, world: World) -> Iterator[Item]:
    intent, authority = found.intent, read_authority(found, world.now)
    unseen = "a control-plane node shows its client certificate only to etcd"
    client = Kept(intent.entry, "client", intent.spec.namespace, intent.client_secret, unseen=unseen)
    client = replace(client, in_use=found.plane is not None)
    if isinstance(authority, Authority):
        now = EtcdView(found, authority, world)
        issued = now.stored.issued(authority) if now.stored else None
        issuers = to_pem((*authority.certificates, *authority.trusted))
        client = replace(client, issuers=issuers, issued=issued, behind=now.behind)
        if now.under_way:
            yield Activity(intent.entry, "rotation", f"{now.etcdadm} is replacing its members")
    yield client
    if ca := found.managed_ca or found.trusted_ca:
        yield Kept(intent.entry, "CA", intent.spec.namespace, name_of(ca), has_key=False)


def _pause(found: Found) -> Iterator[Activity]:
    entry, plane = found.intent.entry, found.plane
    if plane and plane.pause and plane.own_annotations:
        fix = f"let the stack's `pulumi up` finish the renewal; to give up instead, run `{plane.release_command}`"
        yield Activity(entry, "pause", f"{plane} is paused by the stack {plane.pause.stack}", fix)
    elif plane and (paused := found.paused(plane.obj)):
        message = f"{describe(paused)} is paused, not by certshift, so no control-plane machine is replaced"
        yield Activity(entry, "pause", message, "have whoever paused it lift the pause")


def marked(intents: Sequence[Intent], world: World) -> Iterator[Marked]:
    for intent in (each for each in intents if isinstance(each, EtcdIntent)):
        for kind in (CERTIFICATE, SECRET) if intent.issuer else ():
            if (trial := world.cluster.get(kind, intent.spec.namespace, intent.trial)) and is_ours(trial, world.stack):
                yield Marked(intent.entry, kind, trial, is_scratch=True)
        found = find(intent, world)
        if not isinstance(found, Hold):
            yield from [Marked(intent.entry, found.plane.kind, found.plane.obj)] if found.plane else []
            made = ((CERTIFICATE, found.certificate), (SECRET, found.client_secret))
            yield from (Marked(intent.entry, kind, obj) for kind, obj in made if obj and is_ours(obj, world.stack))


SUBJECT = Subject(
    (EtcdIntent,), needs, inventory, converge, put_back, remove, rotation_step=rotation_step, marked=marked
)
