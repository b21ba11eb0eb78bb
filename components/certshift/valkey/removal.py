"""An entry that leaves the stack. TLS stays on, and a database goes only if this stack made it and may delete it."""

import re
from collections.abc import Collection, Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, annotations_of, describe, dig, is_deleting, labels_of, name_of
from certshift.kube.writes import Patch, Write, annotate
from certshift.planning import Act, Decision, Done, Hold, Reason, Step, Wait, World
from certshift.planning.records import STACK_LABEL, delete_first, deletion, is_ours, made_for
from certshift.valkey.contents import Contents, TlsRecord, read_contents, unusable
from certshift.valkey.kinds import MADE_FOR_LABEL, MADE_SECRET, NODE_POD
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.standalone import remove_passwords
from certshift.valkey.view import ValkeyView, mounted_secret, observe
from certshift.valkey.writing import write_tls

_NO_STACK = {"labels": {STACK_LABEL: None}}


def put_back(world: World) -> Iterator[Decision]:
    for intent in world.dropped(ValkeyIntent):
        seen = observe(intent, world)
        step = _leave_copy(seen) if isinstance(seen, ValkeyView) else None
        yield Decision(intent.entry, step or Done("PutBack", f"{intent.identity} has no more to put back."))


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(ValkeyIntent):
        seen = observe(intent, world)
        if not world.cluster.serves(intent.kind):
            yield Decision(intent.entry, Done("Removed", f"The cluster no longer has the kind {intent.kind.name}."))
        else:
            yield Decision(intent.entry, seen if isinstance(seen, Hold) else _remove(seen))


def _remove(seen: ValkeyView) -> Step:
    live = seen.live
    if live is None:
        gone = Done("Removed", f"{seen} and its certificates are gone.")
        return delete_unused(seen, ()) or remove_passwords(seen) or seen.notes.delete() or gone
    if is_deleting(live):
        return Wait("Deleting", f"{seen} is being deleted")
    if _is_made_here(seen):
        hold = seen.world.deletion_hold(seen.intent.entry, f"{seen} and its data")
        return hold or deletion("Deleting", seen.intent.kind, [live])
    kept = f"{seen} keeps its TLS settings and the Secrets that it uses."
    if copy := _mounted_copy(seen):
        kept += f" Nothing renews {describe(copy)}, which is a copy: name another Secret before it expires."
    return _let_go(seen, live) or seen.notes.delete() or Done("Released", kept)


def _is_made_here(seen: ValkeyView) -> bool:
    return seen.live is not None and seen.intent.spec.spec is not None and is_ours(seen.live, seen.world.stack)


def _mounted_copy(seen: ValkeyView) -> Obj | None:
    secret = seen.server_secret
    return secret if secret and secret.get("immutable") and MADE_FOR_LABEL in labels_of(secret) else None


def _leave_copy(seen: ValkeyView) -> Act | Wait | None:
    """Only `up` renews a copy, so the nodes go back to the Secret that it was made from, if that keeps the data."""
    record = seen.record
    if (
        record is None
        or record.stack != seen.world.stack
        or _is_made_here(seen)
        or seen.other_writer
        or TlsRecord.read(seen.notes.obj)
    ):
        return None
    if seen.unsettled:
        just_written = record.written_at is not None and record.written_at >= seen.world.memory.started
        return Wait(Reason.ROLLING_OUT, f"{seen} is not settled: {seen.unsettled}") if just_written else None
    copy = _mounted_copy(seen)
    if copy is None or len(seen.names) > 1 or not seen.survives_restart or seen.stopped_operator:
        return None
    if home := next((name for name in _sources(seen) if _can_replace(copy, name, seen)), None):
        message = f"Changing {seen} from a copy back to Secret {home}; the operator restarts the pods one at a time"
        return Act("LeavingCopy", message, write_tls(seen, {"server": home}, only_tls=True))
    return None


def _sources(seen: ValkeyView) -> list[str]:
    source = seen.intent.sources.get("server")
    if source and source.secret_name:
        return [source.secret_name] if source.namespace in (None, seen.namespace) else []
    return [name_of(each) for each in made(seen, CERTIFICATE) if dig(each, "spec", "secretName") == name_of(each)]


def _can_replace(copy: Obj, name: str, seen: ValkeyView) -> bool:
    secret, now = seen.secret(name), seen.world.now
    hosts = [seen.intent.server_name(seen.spec)] if seen.intent.is_cluster else []
    running, coming = (each and read_contents("server", each, hosts, now) for each in (copy, secret))
    if not (isinstance(running, Contents) and isinstance(coming, Contents)):
        return False
    return set(running.roots) == set(coming.roots) and not unusable({"server": coming}, now)


def _let_go(seen: ValkeyView, live: Obj) -> Step | None:
    record = seen.record if seen.record and seen.record.stack == seen.world.stack else None
    if record and record.secrets and not seen.names:
        cause = f"{seen} has lost its TLS field, and only certshift's record still says what it was"
        return Hold("UpgradeUnfinished", cause, "put the entry back and run `pulumi up`, then take it out")
    certificates = made(seen, CERTIFICATE)
    if any(name_of(each) in seen.in_use and dig(each, "spec", "secretName") != name_of(each) for each in certificates):
        cause = f"{seen} is in the middle of a CA rotation, so nothing would renew its certificate"
        return Hold("RotationUnfinished", cause, "put the entry back, and finish the rotation or go back")
    # A node on a copy still needs the Certificate, for whoever takes over.
    names = [name_of(each) for each in certificates]
    needed = any(name in names or _names_a_copy(name, seen) for name in seen.in_use)
    if step := delete_unused(seen, names if needed else ()):
        return step
    # Without the stack's label, a rotation of the CA stops at these instead of reissuing them unseen.
    unlabel = {"metadata": _NO_STACK, "spec": {"secretTemplate": _NO_STACK}}
    writes: list[Write] = [Patch(CERTIFICATE, each, unlabel) for each in certificates]
    writes = writes or [Patch(MADE_SECRET, each, {"metadata": _NO_STACK}) for each in made(seen, MADE_SECRET)]
    if record and not writes and TlsRecord.annotation in annotations_of(live):
        writes = [annotate(seen.intent.kind, live, {TlsRecord.annotation: None})]
    message = f"Letting go of {', '.join(describe(write.obj) for write in writes)}"
    return Act("Releasing", message, writes) if writes else None


def _names_a_copy(name: str, seen: ValkeyView) -> bool:
    """A slot and a digest follow the prefix, with which a user's Secret or a neighbour's may begin too."""
    return bool(re.fullmatch(rf"{re.escape(seen.intent.prefix)}-[a-z]+-[0-9a-f]{{10}}", name))


def made(seen: ValkeyView, kind: Kind) -> list[Obj]:
    world, intent = seen.world, seen.intent
    readable = world.cluster.can_list(kind, intent.namespace)
    return made_for(MADE_FOR_LABEL, intent.prefix, kind, intent.namespace, world) if readable else []


def delete_unused(seen: ValkeyView, kept: Collection[str]) -> Act | None:
    pods = seen.world.cluster.list(NODE_POD, seen.namespace)
    # The pods of an object that is gone will follow it. Another object's pods will not.
    others = (pod for pod in pods if seen.live or not seen.runs_in(pod))
    used = {*kept, *seen.in_use, *map(mounted_secret, others)}

    def unused(kind: Kind) -> list[Obj]:
        needed = used if kind == CERTIFICATE else used | seen.spared
        return [obj for obj in made(seen, kind) if not {name_of(obj), dig(obj, "spec", "secretName") or ""} & needed]

    return delete_first("DeletingUnused", (CERTIFICATE, MADE_SECRET), unused, ", which nothing uses")
