"""Carrying TLS across an upgrade of the operator, whose new CRD hides the field that the old one had."""

import json

from certshift.certs.material import stored_certificates
from certshift.kube.kinds import CONFIG_MAP, CRD
from certshift.kube.objects import annotations_of, describe, dig
from certshift.kube.schema import schema_of
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.writers import LAST_APPLIED
from certshift.valkey.kinds import LAYOUTS, NEWEST, VALKEY_NODE, Layout, installed_layout, layout_for, once_written
from certshift.valkey.safety import accepts_split, split_harm, split_hold
from certshift.valkey.view import ValkeyView
from certshift.valkey.writing import write_tls

_CONFIG_LAG_SECONDS = 10


def recover(seen: ValkeyView) -> Act | Hold | None:
    step = _recovery(seen)
    return None if isinstance(step, Hold) and accepts_split(seen) else step


def _recovery(seen: ValkeyView) -> Act | Hold | None:
    """For an object that names no Secret, yet had TLS: name it again while that can still save the data."""
    if seen.live is None or "server" in seen.names:
        return None
    names, old = _former_names(seen), _former_layout(seen)
    if not (names or old or seen.has_tls_block):
        return None
    lost = f"its Secret was named at {old}, which the installed CRD no longer has" if old else f"{seen.layout} is empty"
    if _serves_plaintext(seen, old):
        cause = f"{seen} has lost TLS and serves plaintext: {lost}. Turning it on again {split_harm(seen)}"
        return split_hold(seen, "SilentlyPlaintext", cause)
    if not names:
        cause = f"{seen} had TLS, but {lost}, and no workload or record still has the name"
        return split_hold(seen, "SecretNameLost", cause, f"write the name at {seen.layout}")
    empties = bool(seen.lost_on_disk)
    state = "is frozen" if seen.has_tls_block else f"is about to restart {'empty and ' * empties}in plaintext"
    trust = names.get("serverCA", names["server"])
    if not stored_certificates(seen.secret(trust), "ca.crt"):
        cause = f"{seen} {state}: {lost}. Its Secret {trust} is gone or has no ca.crt"
        return Hold("SecretNotFound", cause, "keep the operator stopped, restore the Secret, and run `pulumi up` again")
    message = f"{seen} {state}: {lost}. Writing {names['server']} at {seen.layout}"
    if old and seen.other_writer:
        message += f" in place of {old}. Keep the operator stopped until that has arrived"
    writes = write_tls(seen, names, only_tls=True, moved_from=old)
    return Act("MigratingField" if old else "RestoringField", message, writes)


def _serves_plaintext(seen: ValkeyView, old: Layout | None) -> bool:
    if seen.mounts:
        return not any(seen.mounts)
    # Unlike a new CRD, an edit raises the generation, so a status that is current says that the roll is over.
    return old is None and not seen.has_tls_block and seen.unsettled is None


def _former_names(seen: ValkeyView) -> dict[str, str]:
    """What the nodes mount comes first, since the record may be behind it."""
    recorded = dict(seen.record.secrets) if seen.record else {}
    if seen.layout.holder == "certificate":
        recorded = {slot: name for slot, name in recorded.items() if slot == "server"}
    mounted = list(filter(None, seen.mounts))
    if mounted and recorded.get("server") not in mounted:
        return recorded | {"server": mounted[0]}
    if seen.record:
        return recorded
    return next(({"server": name} for _, name in _last_applied(seen)), {})


def _former_layout(seen: ValkeyView) -> Layout | None:
    if seen.record:
        found = [layout_for(seen.intent.spec.kind, seen.record.generation)] if seen.record.secrets else []
    else:
        found = [*once_written(seen.live or {}), *(layout for layout, _ in _last_applied(seen))]
    return next((layout for layout in found if layout != seen.layout), None)


def _last_applied(seen: ValkeyView) -> list[tuple[Layout, str]]:
    try:
        applied = json.loads(annotations_of(seen.live).get(LAST_APPLIED, "{}")) if seen.live else {}
    except ValueError:
        return []
    return [(layout, name) for layout in LAYOUTS[seen.intent.spec.kind] if (name := layout.secret_name(applied))]


def half_upgraded(seen: ValkeyView) -> Hold | None:
    schema = schema_of(seen.world.cluster.get(CRD, None, VALKEY_NODE.resource), VALKEY_NODE)
    nodes = installed_layout(VALKEY_NODE.name, schema)
    if not seen.intent.is_cluster or nodes in (None, layout_for(VALKEY_NODE.name, seen.layout.generation)):
        return None
    cause = f"The ValkeyCluster CRD has {seen.layout}, but the ValkeyNode CRD, of another release, has {nodes}"
    return Hold("CRDMismatch", cause, "with the operator stopped, apply both CRDs of one release")


def operator_stopped(seen: ValkeyView) -> Hold | None:
    if seen.stopped_operator is None:
        return None
    cause = f"{describe(seen.stopped_operator)} is scaled to zero, so nothing acts on {seen}"
    if "server" in seen.names:
        cause += f", which reads back with {seen.names['server']} at {seen.layout}"
    fix = "once every Valkey entry says this, start the operator that goes with the installed CRDs, and run `pulumi up`"
    return Hold("OperatorStopped", cause, fix)


def wrong_operator(seen: ValkeyView) -> Hold | Wait | None:
    """An operator that reads other fields than the CRD has sees no TLS, and writes the servers' config without it."""
    if "server" not in seen.names or not seen.judged:
        return None
    place = (seen.namespace, f"valkey-{seen.intent.name}")
    config = dig(seen.world.get_if_readable(CONFIG_MAP, *place), "data", "valkey.conf")
    if config is None or "tls-port " in config or not any(seen.mounts):
        return None
    cause = (
        f"{seen} has TLS at {seen.layout}, but the operator wrote ConfigMap {'/'.join(place)} without it, so it is "
        "not the release of the installed CRDs. A pod that restarts now comes up in plaintext"
    )
    if seen.world.waited(seen.intent.entry, Reason.OPERATOR_MISMATCH) < _CONFIG_LAG_SECONDS:
        return Wait(Reason.OPERATOR_MISMATCH, cause)
    fix = "stop the operator, apply its CRDs (Helm skips them), run `pulumi up`, and start it again"
    return Hold(Reason.OPERATOR_MISMATCH, cause, fix)


def advice(seen: ValkeyView) -> list[str]:
    """What to do when, for an object whose field a later release moves."""
    newest = layout_for(seen.intent.spec.kind, NEWEST)
    if seen.layout == newest or not (seen.record and seen.record.secrets):
        return []
    drops = seen.intent.is_cluster and seen.layout.generation == 1
    said = [
        "The Secret's name is recorded and the operator is stopped. Apply both new CRDs, then run `pulumi up`."
        if seen.stopped_operator
        else f"Later operators move {seen.layout} to {newest}, and an upgrade alone "
        f"{'drops TLS and the data' if drops else 'freezes it'}. In order: run `pulumi up` so that the name is "
        "recorded, stop the operator, apply both new CRDs, run `pulumi up`, and only then start the new operator."
    ]
    if seen.layout.generation == 1 and not seen.survives_restart:
        said.append(
            f"Even in the safe order, an upgrade from v0.4.0 or older restarts each pod once, and {seen} has no "
            "replica and no persistence to keep its data. Add one, or back up the data, first."
        )
    return said
