"""Taking an `etcd` entry out of the stack. The Secrets always stay."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.etcd import reports
from certshift.etcd.authority import Authority, read_authority
from certshift.etcd.control_plane import ControlPlane
from certshift.etcd.find import Found, find
from certshift.etcd.model import EtcdIntent
from certshift.etcd.situation import Situation
from certshift.kube.objects import describe
from certshift.kube.writes import Delete
from certshift.planning import Act, Decision, Done, Hold, Step, World
from certshift.planning.records import is_ours


def put_back(world: World) -> Iterator[Decision]:
    for intent in world.dropped(EtcdIntent):
        found = find(intent, world)
        yield Decision(intent.entry, found if isinstance(found, Hold) else _release(found, world))


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(EtcdIntent):
        found = find(intent, world)
        yield Decision(intent.entry, found if isinstance(found, Hold) else _remove(found, world))


def _release(found: Found, world: World) -> Step:
    plane = ControlPlane(found.control_plane) if found.control_plane else None
    if plane is None or not (plane.record or plane.pause) or (plane.pause and plane.pause.stack != world.stack):
        return Done("Released", "certshift has nothing on the control plane.")
    if plane.own_annotations and not _is_safe_to_release(found, world):
        cause = "The etcd rollout or its renewal is unfinished, and new machines would get the old certificate"
        return reports.left_paused(Hold("PauseLeftBehind", cause, "put the entry back in the stack"), plane)
    return Act("Releasing", f"take certshift's annotations off {plane}", [plane.release(None)])


def _is_safe_to_release(found: Found, world: World) -> bool:
    authority = read_authority(found, world.now)
    now = Situation(found, authority, world) if isinstance(authority, Authority) else None
    return now is not None and not now.under_way and not now.due


def _remove(found: Found, world: World) -> Step:
    certificate = found.certificate
    if certificate is None or not is_ours(certificate, world.stack):
        return Done("Removed", f"{found.secret_name} stays as it is.")
    what = f"{describe(certificate)}, without which {found.secret_name} expires"
    in_use = world.deletion_hold(found.intent.entry, what) if found.cluster or found.control_plane else None
    return in_use or Act("Deleting", f"delete {describe(certificate)}", [Delete(CERTIFICATE, certificate)])
