"""The certificate that the old listener used: retired after the rollback window, and revived for going back."""

from datetime import datetime

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import Material, serving_material
from certshift.gateway.observe.move import Move
from certshift.gateway.steps.secrets import is_trusted, secret_copy
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, describe, dig, name_of
from certshift.kube.writes import Create, Delete, Write, ensure
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.writers import reconciler_of

_FOLLOW_UP_SECONDS = 30


def retirement_time(move: Move) -> datetime | None:
    moved_at = move.record.moved_at
    return moved_at + move.view.intent.spec.rollback_window if moved_at and _retirable(move) else None


def retire(move: Move) -> Act | None:
    due = retirement_time(move)
    if due is None or move.world.now < due:
        return None
    # The Certificate goes first, or cert-manager would issue the Secret again.
    writes = [Delete(CERTIFICATE if each["kind"] == "Certificate" else TLS_SECRET, each) for each in _retirable(move)]
    names = " and ".join(describe(write.obj) for write in writes)
    return Act("OldCertificateRetired", f"deleted {names}, as the rollback window has passed", writes)


def kept_by_another(move: Move) -> str:
    """A warning for an old Certificate that certshift must leave to its keeper."""
    certificate = _spare_certificate(move)
    keeper = reconciler_of(certificate) if certificate else None
    if certificate is None or keeper is None:
        return ""
    return f"{describe(certificate)} is no longer used but still renews. {keeper} keeps it: remove it there."


def _spare(move: Move) -> tuple[str, str] | None:
    """The old Secret's place, if cert-manager issued it for this host alone and no listener uses it."""
    saved = move.record.origin.certificate if move.record.origin else None
    if saved is None or saved["spec"].get("dnsNames") != [move.hostname]:
        return None
    place = saved["metadata"]["namespace"], saved["spec"]["secretName"]
    return None if place in move.topology.secret_users or place == move.intent.secret else place


def _spare_certificate(move: Move) -> Obj | None:
    place = _spare(move)
    return move.view.survey.certificate_of(*place) if place else None


def _retirable(move: Move) -> list[Obj]:
    place, certificate = _spare(move), _spare_certificate(move)
    if place is None or (
        certificate and (reconciler_of(certificate) or certificate["spec"].get("dnsNames") != [move.hostname])
    ):
        return []
    return [each for each in (certificate, move.cluster.get(TLS_SECRET, *place)) if each]


def revive(move: Move) -> Act | Wait | Hold | None:
    """The steps after which the old listener may refer to its Secret again."""
    origin, source = move.origin, move.source_listener
    assert origin is not None and source is not None
    current = move.secret_of(move.live_target) or move.cluster.get(TLS_SECRET, *move.intent.secret)
    serving = serving_material(current, [move.hostname], move.world.now) if current else None
    must_be_trusted = isinstance(serving, Material) and is_trusted(move, serving)
    for place in source.secrets:
        secret = move.cluster.get(TLS_SECRET, *place)
        fault = _fault(move, place, secret, must_be_trusted)
        certificate = move.view.survey.certificate_of(*place)
        saved = origin.certificate if dig(origin.certificate, "spec", "secretName") == place[1] else None
        # The Gateway shim makes its own Certificate again, once the listener is back.
        made_by_shim = any(owner["kind"] == "Gateway" for owner in dig(saved, "metadata", "ownerReferences") or [])
        writes: list[Write] = [Create(CERTIFICATE, saved)] if saved and not certificate and not made_by_shim else []
        if fault:
            others = [each for each in move.topology.secret_users.get(place, []) if each.parent != move.app.set_parent]
            if current is None or not isinstance(serving, Material) or others or origin.shared:
                if (
                    saved
                    and (writes or move.waited(Reason.CERTIFICATE_PENDING) < _FOLLOW_UP_SECONDS)
                    and not made_by_shim
                ):
                    return _revived(writes) or Wait(
                        Reason.CERTIFICATE_PENDING, f"Secret {'/'.join(place)} is not issued yet"
                    )
                return Hold("OldSecretUnusable", f"The old listener could not serve: {fault}", "renew that Secret")
            owner = certificate or saved
            writes[:0] = ensure(TLS_SECRET, secret, secret_copy(current, *place, {}, name_of(owner) if owner else ""))
        if step := _revived(writes):
            return step
    return None


def _revived(writes: list[Write]) -> Act | None:
    names = " and ".join(describe(write.obj) for write in writes)
    return Act("OldCertificateRevived", f"made {names} fit for the old listener again", writes) if writes else None


def _fault(move: Move, place: tuple[str, str], secret: Obj | None, must_be_trusted: bool) -> str:
    if secret is None:
        return f"Secret {'/'.join(place)} is gone"
    material = serving_material(secret, [move.hostname], move.world.now)
    if isinstance(material, Hold):
        return material.cause
    return f"clients do not trust {describe(secret)}" if must_be_trusted and not is_trusted(move, material) else ""
