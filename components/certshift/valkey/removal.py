"""An entry that leaves the stack. TLS stays on, and a database goes only if this stack made it and may delete it."""

from collections.abc import Iterator

from certshift.kube.objects import Obj, describe, dig, name_of
from certshift.kube.writes import Delete, Patch, Write
from certshift.pki.kinds import CERTIFICATE
from certshift.planning import Act, Decision, Done, Hold, Step, Wait, World
from certshift.planning.records import STACK_LABEL, is_ours
from certshift.valkey.kinds import MADE_SECRET
from certshift.valkey.leftovers import delete_unused, made
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.observed import Observed, observe
from certshift.valkey.record import TlsRecord

_NO_STACK = {"labels": {STACK_LABEL: None}}


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(ValkeyIntent):
        seen = observe(intent, world)
        if not world.cluster.serves(intent.kind):
            yield Decision(intent.entry, Done("Removed", f"The cluster no longer has the kind {intent.kind.name}."))
        else:
            yield Decision(intent.entry, seen if isinstance(seen, Hold) else _remove(seen))


def _remove(seen: Observed) -> Step:
    live = seen.live
    if live is None:
        return delete_unused(seen, ()) or Done("Removed", f"{seen} and its certificates are gone.")
    if live["metadata"].get("deletionTimestamp"):
        return Wait("Deleting", f"{seen} is being deleted")
    if seen.intent.spec.spec is not None and is_ours(live, seen.world.stack):
        hold = seen.world.deletion_hold(seen.intent.entry, f"{seen} and its data")
        return hold or Act("Deleting", f"Deleting {seen}", [Delete(seen.intent.kind, live)])
    return _let_go(seen, live) or Done("Released", f"{seen} keeps its TLS settings and the Secrets that it uses.")


def _let_go(seen: Observed, live: Obj) -> Step | None:
    record = seen.record if seen.record and seen.record.stack == seen.world.stack else None
    if record and record.secrets and not seen.names:
        cause = f"{seen} has lost its TLS field, and only certshift's record still says what it was"
        return Hold("UpgradeUnfinished", cause, "put the entry back and run `pulumi up`, then take it out")
    certificates = made(seen, CERTIFICATE)
    if any(name_of(each) in seen.in_use and dig(each, "spec", "secretName") != name_of(each) for each in certificates):
        cause = f"{seen} is in the middle of a CA rotation, so nothing would renew its certificate"
        return Hold("RotationUnfinished", cause, "put the entry back, and finish the rotation or go back")
    # A node on a copy still needs the Certificate, for whoever takes over.
    on_copy = any(name.startswith(f"{seen.intent.prefix}-") for name in seen.in_use)
    if step := delete_unused(seen, [name_of(each) for each in certificates] if on_copy else ()):
        return step
    # Without the stack's label, a rotation of the CA stops at these instead of reissuing them unseen.
    unlabel = {"metadata": _NO_STACK, "spec": {"secretTemplate": _NO_STACK}}
    writes: list[Write] = [Patch(CERTIFICATE, each, unlabel) for each in certificates]
    writes = writes or [Patch(MADE_SECRET, each, {"metadata": _NO_STACK}) for each in made(seen, MADE_SECRET)]
    if record and not writes:
        writes = [Patch(seen.intent.kind, live, {"metadata": {"annotations": {TlsRecord.annotation: None}}})]
    message = f"Letting go of {', '.join(describe(write.obj) for write in writes)}"
    return Act("Releasing", message, writes) if writes else None
