"""A private CA's life: set up, then widen trust, move the leaves, narrow trust, and delete the old keys."""

from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE, ISSUER
from certshift.certs.material import fingerprint
from certshift.pki.authority import Loaded
from certshift.pki.ca_model import CaRecord, Phase
from certshift.pki.ca_setup import (
    Ca,
    make_certificate,
    make_cluster_issuer,
    make_generation,
    obstacle,
    publish,
    remove_leftovers,
    root_is_intact,
    signer_is_intact,
)
from certshift.pki.consumers import ask_consumers, foresee
from certshift.pki.recovery import identify, last_report, starts_anew, turns_round
from certshift.planning import Decision, Done, Hold, Pending, Wait

_PHASES: tuple[Phase, ...] = ("widen", "move", "narrow")
_DETAILS = (
    *("clusterIssuer", "phase", "generation", "intermediateGeneration"),
    *("trustConfigMap", "trustBundle", "rootFingerprints", "signerExpires"),
)
_DOING = {
    "widen": "have every consumer trust both roots",
    "move": "reissue every leaf",
    "narrow": "have every consumer drop the other root",
}


def decide(ca: Ca) -> Decision:
    ca, loss = identify(ca)
    entry, details, anew = ca.intent.entry, _details(ca), starts_anew(ca, loss)
    if hold := (loss if loss and not (loss.passable or anew) else None) or obstacle(ca):
        return Decision(entry, hold, details=details)
    record = ca.record
    if record is None or anew:
        preview = (
            f"{'Give up the lost CA. ' * anew}Wait until cert-manager answers, make a root and an intermediate in "
            f"namespace {ca.objects.namespace}, publish the root in ConfigMap {ca.objects.trust_name}, and make "
            f"{ca.intent.ref}."
        )
        return Decision(entry, _set_up(replace(ca, identity=None)), details=details, preview=preview)
    turned = _turn_round(ca, record)
    decision = Decision(entry, turned) if turned else _advance(ca, record)
    if loss and isinstance(decision.step, Hold):
        decision = replace(decision, step=loss.beside(decision.step))
    preview = f"{_preview(ca, record)} {decision.preview}".strip() if decision.pending else ""
    return replace(decision, details=details, warnings=_warnings(ca, record), preview=preview)


def _set_up(ca: Ca) -> Pending:
    wanted = ca.spec.wanted
    record = CaRecord(new=wanted, revision=1)
    step = make_generation(ca, wanted) or publish(ca, record, "PublishingTrust", "Publishing the root")
    assert step is not None
    return step


def _turn_round(ca: Ca, record: CaRecord) -> Pending | None:
    """Going back is the same rotation, the other way. It comes first, so that no consumer's hold can block it."""
    if not turns_round(record, ca.spec.wanted):
        return None
    # No leaf has moved during `widen`, and during `move` everybody trusts both roots.
    phase = _PHASES[::-1][_PHASES.index(record.phase)] if record.root_changes else "move"
    back = CaRecord(phase=phase, new=ca.spec.wanted, old=record.new, returning=not record.returning)
    return publish(ca, back, "GoingBack", f"Turning the rotation round, towards {back.new}")


def _advance(ca: Ca, record: CaRecord) -> Decision:
    """Its `preview` has only the blockers."""
    entry = ca.intent.entry
    if record.old is None and ca.spec.wanted != record.new:
        return _begin(ca, record)
    if step := _keep_up(ca, record):
        return Decision(entry, step)
    if record.old is None:
        ready = Done("Ready", f"{ca.intent.ref} signs with {record.new}. Its chain is verified.")
        return Decision(entry, remove_leftovers(ca, record) or ready)
    assert ca.authority is not None
    answer, blockers = ask_consumers(ca, ca.authority)
    if not isinstance(answer, Loaded):
        return Decision(entry, answer, preview=blockers)
    if not record.returning and _is_last(ca, record):
        seen = "seen on real connections" if answer.probed else "not all seen on real connections"
        message = f"The rotation to {record.new} is stopped after {record.phase}, which every consumer has loaded"
        return Decision(entry, Done("Stopped", f"{message} ({seen}). Remove stopAfter to carry on."), answer.probed)
    return Decision(entry, _next_phase(ca, record))


def _is_last(ca: Ca, record: CaRecord) -> bool:
    stop = ca.spec.stop_after
    return stop is not None and _PHASES.index(stop) <= _PHASES.index(record.phase)


def _begin(ca: Ca, record: CaRecord) -> Decision:
    entry, now, wanted = ca.intent.entry, record.new, ca.spec.wanted
    if (wanted.root, wanted.intermediate) < (now.root, now.intermediate):
        hold = Hold(
            "GenerationLowered",
            f"The stack file asks for {wanted}, but the CA is at {now} and the earlier keys are deleted",
            f"set generation: {now.root} and intermediate.generation: {now.intermediate}, or higher",
        )
        return Decision(entry, hold)
    begun = CaRecord(phase="widen", new=wanted, old=now)
    if not begun.root_changes and ca.spec.stop_after != "widen":
        begun = begun.model_copy(update={"phase": "move"})
    # A record that is known only from its traces goes back on the cluster first, before a second root blurs them.
    step = (
        _keep_bundle(ca, record)
        or _mend_old(ca, begun)
        or make_generation(ca, wanted)
        or _make_witnesses(ca, begun)
        or _enter(ca, begun)
    )
    assert step is not None
    return Decision(entry, step, preview=foresee(ca, ca.authority, begun) if ca.authority else "")


def _keep_up(ca: Ca, record: CaRecord) -> Pending | None:
    """Everything that the record speaks of exists and is current, but for what is under a lost root."""
    return (
        (make_generation(ca, record.new) if root_is_intact(ca, record.new.root) else None)
        or _mend_old(ca, record)
        or _make_witnesses(ca, record)
        or _keep_bundle(ca, record)
        or make_cluster_issuer(ca, record)
    )


def _keep_bundle(ca: Ca, record: CaRecord) -> Pending | None:
    return publish(ca, record, "PublishingTrust", "Bringing the trust bundle up to date")


def _mend_old(ca: Ca, record: CaRecord) -> Pending | None:
    """The old generation gets no edits of the stack file, but it signs during `widen` and is the way back."""
    old, objects = record.old, ca.objects
    if old is None or not root_is_intact(ca, old.root):
        return None
    root = objects.root_name(old.root)
    parts = ((CERTIFICATE, root), (ISSUER, root), (CERTIFICATE, objects.intermediate_name(old)))
    whole = all(ca.get(*part) for part in parts) and signer_is_intact(ca, old)
    return None if whole else make_generation(ca, old)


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


def _details(ca: Ca) -> dict[str, object]:
    """They are the CA's identity in Pulumi's state, so a run that finds none on the cluster hands them on."""
    if ca.identity is None:
        return {key: value for key, value in last_report(ca).items() if key in _DETAILS}
    record, authority = ca.identity.record, ca.authority
    signer = authority.signer if authority else None
    values = (
        *(ca.objects.name, record.phase, record.signer.root, record.signer.intermediate),
        f"{ca.identity.namespace}/{ca.objects.trust_name}",
        authority.bundle.decode() if authority else None,
        [fingerprint(root) for root in authority.roots] if authority else None,
        f"{signer.not_valid_after_utc:%F}" if signer else None,
    )
    return dict(zip(_DETAILS, values, strict=True))


def _warnings(ca: Ca, record: CaRecord) -> list[str]:
    if record.old is None or ca.spec.wanted in (record.new, record.old if record.phase != "narrow" else None):
        return []
    return [f"The rotation to {record.new} is at phase {record.phase}, and must end before {ca.spec.wanted} counts."]


def _preview(ca: Ca, record: CaRecord) -> str:
    wanted = ca.spec.wanted
    if record.old is None and wanted == record.new:
        return ""
    source = record.old if record.old and record.old != wanted else record.new
    back = record.old == wanted or record.returning
    first = _PHASES.index(record.phase) if record.old else 0
    last = _PHASES.index(ca.spec.stop_after) if ca.spec.stop_after and not back else len(_PHASES)
    if record.old == wanted and record.phase == "widen":
        first = _PHASES.index("narrow")
    steps = [_DOING[phase] for phase in _PHASES[first : last + 1] if source.root != wanted.root or phase == "move"]
    steps.append("delete the keys that are left over" if last == len(_PHASES) else "stop")
    verb = "Go back" if back else "Rotate"
    return f"{verb} from {source} to {wanted}: {', then '.join(steps)}. Each step waits for every consumer."
