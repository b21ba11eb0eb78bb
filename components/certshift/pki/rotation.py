"""A private CA's life: set up, then widen trust, move the leaves, narrow trust, and delete the old keys."""

from dataclasses import replace

from certshift.certs.kinds import CLUSTER_ISSUER
from certshift.certs.material import fingerprint
from certshift.kube.objects import dig
from certshift.pki.authority import Loaded, read_authority
from certshift.pki.ca_model import CaRecord, Generation, Phase
from certshift.pki.ca_setup import (
    Ca,
    make_certificate,
    make_generation,
    make_issuer,
    obstacle,
    publish,
    remove_leftovers,
    root_is_intact,
)
from certshift.pki.consumers import ask_consumers
from certshift.planning import Decision, Done, Hold, Pending, Wait

_PHASES: tuple[Phase, ...] = ("widen", "move", "narrow")
_DOING = {
    "widen": "have every consumer trust both roots",
    "move": "reissue every leaf",
    "narrow": "have every consumer drop the other root",
}


def decide(ca: Ca) -> Decision:
    entry = ca.intent.entry
    if hold := obstacle(ca):
        return Decision(entry, hold)
    record = ca.record
    if record is None:
        preview = (
            f"Wait until cert-manager answers, make a root and an intermediate in namespace {ca.objects.namespace}, "
            f"publish the root in ConfigMap {ca.objects.trust_name}, and make {ca.intent.ref}."
        )
        return Decision(entry, _set_up(ca), preview=preview)
    turned = _turn_round(ca, record)
    step, probed = (turned, False) if turned else _advance(ca, record)
    decision = Decision(entry, step, probed, _details(ca, record), _warnings(ca, record))
    return replace(decision, preview=_preview(ca, record)) if decision.pending else decision


def _set_up(ca: Ca) -> Pending:
    wanted = ca.spec.wanted
    signer = dig(ca.get(CLUSTER_ISSUER, ca.objects.name), "spec", "ca", "secretName")
    if signer not in (None, ca.objects.intermediate_name(wanted)):
        return Hold(
            "TrustBundleLost",
            f"ConfigMap {ca.objects.namespace}/{ca.objects.trust_name} or its record is gone, and {ca.intent.ref} "
            f"signs with {signer}, which is not {wanted}",
            "restore the ConfigMap, or set the generations to those in that name so that it is written again",
        )
    step = make_generation(ca, wanted) or publish(ca, CaRecord(new=wanted), "PublishingTrust", "Publishing the root")
    assert step is not None
    return step


def _turn_round(ca: Ca, record: CaRecord) -> Pending | None:
    """Going back is the same rotation, the other way. It comes first, so that nothing that is held can block it."""
    if record.old != ca.spec.wanted or (record.phase == "narrow" and not record.returning):
        return None
    # No leaf has moved during `widen`, and during `move` everybody trusts both roots.
    phase = _PHASES[::-1][_PHASES.index(record.phase)] if record.root_changes else "move"
    back = CaRecord(phase=phase, new=ca.spec.wanted, old=record.new, returning=not record.returning)
    return publish(ca, back, "GoingBack", f"Turning the rotation round, towards {back.new}")


def _advance(ca: Ca, record: CaRecord) -> tuple[Pending | Done, bool]:
    wanted = ca.spec.wanted
    if record.old is None and wanted != record.new:
        return _begin(ca, record), False
    if step := _keep_up(ca, record):
        return step, False
    if record.old is None:
        ready = Done("Ready", f"{ca.intent.ref} signs with {record.new}. Its chain is verified.")
        return remove_leftovers(ca, record) or ready, False
    authority = read_authority(ca.intent.ref, ca.world)
    if authority is None:
        return Hold("SignerLost", f"The intermediate of {record.signer} is gone", "restore its Secret"), False
    answer = ask_consumers(ca, authority)
    if not isinstance(answer, Loaded):
        return answer, False
    if not record.returning and _is_last(ca, record):
        seen = "seen on real connections" if answer.probed else "not all seen on real connections"
        message = f"The rotation to {record.new} is stopped after {record.phase}, which every consumer has loaded"
        return Done("Stopped", f"{message} ({seen}). Remove stopAfter to carry on."), answer.probed
    return _next_phase(ca, record), False


def _is_last(ca: Ca, record: CaRecord) -> bool:
    stop = ca.spec.stop_after
    return stop is not None and _PHASES.index(stop) <= _PHASES.index(record.phase)


def _begin(ca: Ca, record: CaRecord) -> Pending:
    now, wanted = record.new, ca.spec.wanted
    if (wanted.root, wanted.intermediate) < (now.root, now.intermediate):
        return Hold(
            "GenerationLowered",
            f"The stack file asks for {wanted}, but the CA is at {now} and the earlier keys are deleted",
            f"set generation: {now.root} and intermediate.generation: {now.intermediate}, or higher",
        )
    begun = CaRecord(phase="widen", new=wanted, old=now)
    if not begun.root_changes and ca.spec.stop_after != "widen":
        begun = begun.model_copy(update={"phase": "move"})
    step = make_generation(ca, wanted) or _make_witnesses(ca, begun) or _enter(ca, begun)
    assert step is not None
    return step


def _keep_up(ca: Ca, record: CaRecord) -> Pending | None:
    """Everything that the record speaks of exists and is current. An old root is left alone: it may be lost."""
    return (
        make_generation(ca, record.new)
        or _make_witnesses(ca, record)
        or publish(ca, record, "PublishingTrust", "Bringing the trust bundle up to date")
        or make_issuer(ca, CLUSTER_ISSUER, ca.objects.cluster_issuer(record.signer))
    )


def _make_witnesses(ca: Ca, record: CaRecord) -> Pending | None:
    roots = [generation.root for generation in record.generations] if record.root_changes else []
    steps = (make_certificate(ca, ca.objects.witness(root), root) for root in roots if root_is_intact(ca, root))
    return next(filter(None, steps), None)


def _next_phase(ca: Ca, record: CaRecord) -> Pending:
    if record.phase == "widen" or (record.phase == "move" and record.root_changes):
        step = _enter(ca, record.model_copy(update={"phase": _PHASES[_PHASES.index(record.phase) + 1]}))
    else:
        step = publish(ca, CaRecord(new=record.new), "Rotated", f"Every consumer is on {record.new}")
    return step or Wait("RotationPending", "the trust bundle is being written")


def _enter(ca: Ca, record: CaRecord) -> Pending | None:
    reason = {"widen": "WideningTrust", "move": "MovingLeaves", "narrow": "NarrowingTrust"}[record.phase]
    return publish(ca, record, reason, f"Phase {record.phase}, towards {record.new}: {_DOING[record.phase]}")


def _details(ca: Ca, record: CaRecord) -> dict[str, object]:
    authority = read_authority(ca.intent.ref, ca.world)
    return {
        "clusterIssuer": ca.objects.name,
        "phase": record.phase,
        "generation": record.signer.root,
        "intermediateGeneration": record.signer.intermediate,
        "trustConfigMap": f"{ca.objects.namespace}/{ca.objects.trust_name}",
        "trustBundle": authority.bundle.decode() if authority else None,
        "rootFingerprints": [fingerprint(root) for root in authority.roots] if authority else None,
        "signerExpires": f"{authority.signer.not_valid_after_utc:%F}" if authority else None,
    }


def _warnings(ca: Ca, record: CaRecord) -> list[str]:
    if record.old is None or ca.spec.wanted in (record.new, record.old if record.phase != "narrow" else None):
        return []
    return [f"The rotation to {record.new} is at phase {record.phase}, and must end before {ca.spec.wanted} counts."]


def _preview(ca: Ca, record: CaRecord) -> str:
    wanted = ca.spec.wanted
    if record.old is None and wanted == record.new:
        return ""
    source: Generation = record.old if record.old and record.old != wanted else record.new
    back = record.old == wanted or record.returning
    first = _PHASES.index(record.phase) if record.old else 0
    last = _PHASES.index(ca.spec.stop_after) if ca.spec.stop_after and not back else len(_PHASES)
    if record.old == wanted and record.phase == "widen":
        first = _PHASES.index("narrow")
    steps = [_DOING[phase] for phase in _PHASES[first : last + 1] if source.root != wanted.root or phase == "move"]
    steps.append("delete the keys that are left over" if last == len(_PHASES) else "stop")
    verb = "Go back" if back else "Rotate"
    return f"{verb} from {source} to {wanted}: {', then '.join(steps)}. Each step waits for every consumer."
