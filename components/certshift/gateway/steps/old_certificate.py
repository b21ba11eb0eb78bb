"""The certificate that the old listener used: made fit to serve again, for going back."""

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import Material
from certshift.gateway.checks.trust import is_trusted, servable
from certshift.gateway.observe.certificates import Served, chosen_for
from certshift.gateway.observe.move import Move
from certshift.gateway.steps.secrets import is_shims
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, describe, dig, name_of, namespace_of
from certshift.kube.writes import Create, Write, ensure
from certshift.pki.adoption import secret_copy
from certshift.planning import Act, Hold, Reason, Wait

_FOLLOW_UP_SECONDS = 30


def revive(move: Move) -> Act | Wait | Hold | None:
    """The steps after which the old listener may refer to its Secret again."""
    origin, source = move.origin, move.source_listener
    assert origin is not None and source is not None
    # The listener's other certificates are for other hosts.
    chosen = [each.place for each in chosen_for(move.hostname, source.secrets, move.cluster)]
    saved_for = {(namespace_of(each), each["spec"]["secretName"]): each for each in origin.certificates}
    for place in (each for each in source.secrets if each in chosen or each in saved_for):
        saved = saved_for.get(place)
        current = _stand_in(move, place, saved)
        serving = servable(move, current) if current else None
        must_be_trusted = isinstance(serving, Material) and is_trusted(move, serving)
        secret = move.cluster.get(TLS_SECRET, *place)
        fault = _fault(move, place, secret, must_be_trusted)
        certificate = move.view.survey.certificate_of(*place)
        # The Gateway shim makes its own Certificate again, once the listener is back.
        made_by_shim = is_shims(saved)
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


def _stand_in(move: Move, place: tuple[str, str], saved: Obj | None) -> Obj | None:
    """The set's Secret that can take the old one's place: the one with the same type of key, or else the first."""
    algorithm = Served.at(place, move.cluster).algorithm or dig(saved, "spec", "privateKey", "algorithm") or "RSA"
    own = [
        Served.at(each, move.cluster)
        for each in (*(move.live_target.secrets if move.live_target else ()), move.intent.secret)
    ]
    return min(own, key=lambda each: (each.secret is None, each.algorithm != algorithm)).secret


def _revived(writes: list[Write]) -> Act | None:
    names = " and ".join(describe(write.obj) for write in writes)
    return Act("OldCertificateRevived", f"made {names} fit for the old listener again", writes) if writes else None


def _fault(move: Move, place: tuple[str, str], secret: Obj | None, must_be_trusted: bool) -> str:
    if secret is None:
        return f"Secret {'/'.join(place)} is gone"
    material = servable(move, secret)
    if isinstance(material, Hold):
        return material.cause
    return f"clients do not trust {describe(secret)}" if must_be_trusted and not is_trusted(move, material) else ""
