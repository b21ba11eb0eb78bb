"""The etcd client certificate, its CA and any pause, for `certshift status`."""

from collections.abc import Iterator
from dataclasses import replace

from certshift.certs.material import to_pem
from certshift.etcd.authority import Authority, read_authority
from certshift.etcd.control_plane import ControlPlane
from certshift.etcd.find import Found, find
from certshift.etcd.model import EtcdIntent
from certshift.etcd.situation import Situation
from certshift.kube.objects import describe, name_of
from certshift.planning import World
from certshift.planning.inventory import Activity, Item, Kept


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
    client = replace(client, in_use=found.control_plane is not None)
    if isinstance(authority, Authority):
        now = Situation(found, authority, world)
        issued = now.stored.issued(authority) if now.stored else None
        behind = [f"Machine {name}" for name in now.old_machines] or [f"the machines of {now.plane}"]
        issuers = to_pem((*authority.certificates, *authority.trusted))
        client = replace(client, issuers=issuers, issued=issued, behind=behind if now.needs_restart else ())
        if now.under_way:
            yield Activity(intent.entry, "rotation", f"{now.etcdadm} is replacing its members")
    yield client
    if ca := found.managed_ca or found.trusted_ca:
        yield Kept(intent.entry, "CA", intent.spec.namespace, name_of(ca), has_key=False)


def _pause(found: Found) -> Iterator[Activity]:
    entry, plane = found.intent.entry, ControlPlane(found.control_plane) if found.control_plane else None
    if plane and plane.pause and plane.own_annotations:
        fix = f"let the stack's `pulumi up` finish the renewal; to give up instead, run `{plane.release_command}`"
        yield Activity(entry, "pause", f"{plane} is paused by the stack {plane.pause.stack}", fix)
    elif plane and (paused := found.paused(plane.obj)):
        message = f"{describe(paused)} is paused, not by certshift, so no control-plane machine is replaced"
        yield Activity(entry, "pause", message, "have whoever paused it lift the pause")
