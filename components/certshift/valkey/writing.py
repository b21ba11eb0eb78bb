"""The one write to a Valkey object. Its TLS fields and its record change together, unless another writer has it."""

from collections.abc import Mapping

from certshift.kube.objects import Obj, dig, merge_patch, nest
from certshift.kube.writes import Create, Patch, Write, annotate, manifest
from certshift.planning import Act, Commit, Hold, Reason
from certshift.planning.owners import left_to_owner
from certshift.planning.records import owned_labels
from certshift.planning.targets import merged, overlay
from certshift.valkey.contents import Loadout, TlsRecord
from certshift.valkey.kinds import Layout
from certshift.valkey.reloading import RELOAD_KEY, Reloading, configured
from certshift.valkey.view import ValkeyView


def spec_is_due(seen: ValkeyView) -> bool:
    """Whether the entry's own `spec` has changed since it was applied."""
    target = seen.intent.target
    if seen.other_writer:
        return False
    return target.spec is not None and (target.applied(seen.live) != target.spec or target.record_leaks(seen.world))


def write_tls(
    seen: ValkeyView,
    names: Mapping[str, str],
    reloading: Reloading | None = None,
    loaded: Loadout | None = None,
    *,
    only_tls: bool = False,
    moved_from: Layout | None = None,
) -> list[Write]:
    """With no names, TLS is off. Without `reloading`, that key stays as it is.

    `only_tls` leaves the entry's own `spec` for later, and keeps the record of what is loaded.
    """
    intent, live, before = seen.intent, seen.live, seen.record
    spec = live["spec"] if live and only_tls else seen.spec
    if names or seen.has_tls_block:
        fields = seen.layout.patch(dict.fromkeys(seen.names) | dict(names)) if names else nest(seen.layout.block, None)
        spec = merged(spec, fields["spec"])
    if reloading and reloading.value != configured(spec):
        spec = merged(spec, {"config": {RELOAD_KEY: reloading.value}})
    changes = merge_patch(live["spec"], spec) if live else spec
    kept = before.loaded if before and only_tls and before.secrets == names else None
    record = TlsRecord(
        stack=seen.world.stack,
        generation=seen.layout.generation,
        secrets=dict(names),
        owns_reload=reloading.ours if reloading else bool(before and before.owns_reload),
        loaded=loaded or kept,
        written_at=seen.world.now if changes else None,
    )
    if live and seen.other_writer:
        return _for_other_writer(seen, live, record, changes, moved_from)
    annotations = record.annotations(live)
    if intent.spec.spec is not None and not only_tls:
        annotations |= intent.target.record(seen.world)
    if live is None:
        metadata = {"labels": owned_labels(seen.world.stack), "annotations": annotations}
        return [Create(intent.kind, manifest(intent.kind, intent.namespace, intent.name, metadata, spec=spec))]
    return [Patch(intent.kind, live, {"metadata": {"annotations": annotations}, "spec": changes})]


def _for_other_writer(seen: ValkeyView, live: Obj, record: TlsRecord, changes: Obj, old: Layout | None) -> list[Write]:
    """The record goes in the notes. It names the new Secrets as in use only once the object does."""
    before, notes, names = seen.record, seen.notes.obj, record.secrets
    spared = set(before.spared or ()) if before else set()
    if changes:
        present = before or record.model_copy(update={"secrets": seen.names, "loaded": None})
        spared |= set(names.values())
        record = present.model_copy(update={"owns_reload": present.owns_reload or record.owns_reload})
    elif before and before.secrets != names:
        spared = set(before.secrets.values())
    record = record.model_copy(update={"spared": tuple(sorted(spared)) or None, "written_at": None})
    note = seen.notes.write(record.annotations(notes))
    if not changes:
        return [note]
    if old:
        # The new CRD hides the old field, but the file in Git still has it.
        gone = old.block if old.block != seen.layout.block else (*old.block, old.holder)
        live, changes = merged(live, old.patch(names)), overlay(changes, nest(gone[1:], None))
    change = Patch(seen.intent.kind, live, {"spec": changes})
    return [change] if record == TlsRecord.read(notes) else [note, change]


def offered(seen: ValkeyView, act: Act) -> Act | Commit | Hold:
    last = act.writes[-1]
    to_spec = isinstance(last, Patch) and last.kind == seen.intent.kind and bool(last.changes.get("spec"))
    return left_to_owner(act, last) if isinstance(last, Patch) and to_spec and seen.other_writer else act


def record_home(seen: ValkeyView) -> Act | None:
    """Once certshift writes the object itself, the record goes back on it."""
    record = TlsRecord.read(seen.notes.obj)
    if record is None or seen.other_writer:
        return None
    if seen.live is None or TlsRecord.read(seen.live) == record:
        write = seen.notes.write({TlsRecord.annotation: None})
    else:
        write = annotate(seen.intent.kind, seen.live, record.annotations())
    return Act(Reason.RECORDING_SECRET, f"Moving the record of its Secrets onto {seen}", [write])


def not_kept(seen: ValkeyView) -> Hold | None:
    """The read-back. Writing again what something else undoes would roll the pods each time."""
    record = seen.record
    if not (record and record.written_at and record.written_at >= seen.world.memory.started):
        return None
    if record.secrets != seen.names:
        field = str(seen.layout)
    elif record.owns_reload and configured(dig(seen.live, "spec")) is None:
        field = f"spec.config.{RELOAD_KEY}"
    else:
        return None
    cause = f"{field} of {seen} does not read back as it was written"
    return Hold(Reason.WRITE_NOT_KEPT, cause, "find the webhook or the sync tool that resets it")
