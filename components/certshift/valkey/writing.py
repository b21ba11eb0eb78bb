"""The one write to a Valkey object. Its TLS fields and its record change together, or not at all."""

from collections.abc import Mapping

from certshift.kube.objects import dig, merge_patch, nest
from certshift.kube.writes import Create, Patch, Write, manifest
from certshift.planning import Hold, Reason
from certshift.planning.records import owned_labels
from certshift.planning.targets import merged
from certshift.valkey.contents import Loadout, TlsRecord
from certshift.valkey.reloading import RELOAD_KEY, Reloading, configured
from certshift.valkey.view import ValkeyView


def spec_is_due(seen: ValkeyView) -> bool:
    """Whether the entry's own `spec` has changed since it was applied."""
    target = seen.intent.target
    return target.spec is not None and (target.applied(seen.live) != target.spec or target.record_leaks(seen.world))


def write_tls(
    seen: ValkeyView,
    names: Mapping[str, str],
    reloading: Reloading | None = None,
    loaded: Loadout | None = None,
    *,
    only_tls: bool = False,
) -> Write:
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
    annotations = TlsRecord(
        stack=seen.world.stack,
        generation=seen.layout.generation,
        secrets=dict(names),
        owns_reload=reloading.ours if reloading else bool(before and before.owns_reload),
        loaded=loaded or kept,
        written_at=seen.world.now if changes else None,
    ).annotations(live)
    if intent.spec.spec is not None and not only_tls:
        annotations |= intent.target.record(seen.world)
    if live is None:
        metadata = {"labels": owned_labels(seen.world.stack), "annotations": annotations}
        return Create(intent.kind, manifest(intent.kind, intent.namespace, intent.name, metadata, spec=spec))
    return Patch(intent.kind, live, {"metadata": {"annotations": annotations}, "spec": changes})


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
