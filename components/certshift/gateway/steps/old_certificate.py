"""The certificate that the old listener used: made fit to serve again, for going back."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from certshift.acme.limits import Order
from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import Material
from certshift.gateway.checks.renewal import acme_issuer_of
from certshift.gateway.checks.trust import is_trusted, issued_by, servable
from certshift.gateway.observe.certificates import Served, chosen_for
from certshift.gateway.observe.move import Move
from certshift.gateway.steps import shim
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj, describe, dig, name_of
from certshift.kube.writes import Create, Write, ensure
from certshift.pki.adoption import not_yet_seen, secret_copy
from certshift.pki.certificates import certificate_not_ready
from certshift.pki.sources import IssuerRef
from certshift.planning import Act, Hold, Reason, Wait

_FOLLOW_UP_SECONDS = 30


def revive(move: Move) -> Act | Wait | Hold | None:
    """The steps after which the old listener may refer to its Secret again."""
    return next(filter(None, (_revive(move, old) for old in _old_secrets(move))), None)


def to_be_remade(move: Move) -> list[Obj]:
    """The old Certificates that `revive` makes again."""
    return [old.to_remake for old in _old_secrets(move) if old.to_remake]


def orders_going_back(move: Move) -> Iterator[Order]:
    """The ACME orders that it takes to put the host into a shim's Certificate again."""
    for old in _old_secrets(move) if move.origin and any(map(shim.is_shims, move.origin.certificates)) else ():
        certificate = old.certificate or old.saved
        issuer = acme_issuer_of(certificate, move.world) if certificate and old.follows_listeners else None
        if (
            certificate
            and issuer
            and old.fault
            and not old.copy
            and move.hostname not in shim.names_of(old.certificate)
        ):
            yield Order.of(certificate | {"spec": {"dnsNames": [*shim.names_of(certificate), move.hostname]}}, issuer)


class _Old(NamedTuple):
    """One of the old listener's Secrets."""

    place: tuple[str, str]
    saved: Obj | None
    certificate: Obj | None
    fault: str
    """Why it could not serve the host."""
    copy: list[Write]
    """Mends that with the set's certificate, where no other host counts on the Secret."""
    has_others_copy: bool
    """Another host that returns to it has just done so."""
    follows_listeners: bool
    """The Gateway shim has the host in its Certificate only while the listener is there."""

    @property
    def to_remake(self) -> Obj | None:
        """Unless it follows the listeners, the Gateway shim makes its own again once the listener is back."""
        left_to_shim = shim.is_shims(self.saved) and not self.follows_listeners
        return None if self.certificate or left_to_shim else self.saved


def _old_secrets(move: Move) -> Iterator[_Old]:
    origin, source = move.origin, move.source_listener
    assert origin is not None and source is not None
    # The listener's other certificates are for other hosts.
    chosen = [each.place for each in chosen_for(move.hostname, source.secrets, move.cluster)]
    saved_for = origin.certificates_by_secret
    for place in (each for each in source.secrets if each in chosen or each in saved_for):
        saved, certificate = saved_for.get(place), move.view.survey.certificate_of(*place)
        current = _stand_in(move, place, saved)
        serving = servable(move, current) if current else None
        secret = move.cluster.get(TLS_SECRET, *place)
        fault = _fault(move, place, secret, isinstance(serving, Material) and is_trusted(move, serving))
        on_secret = move.topology.secret_users.get(place, [])
        users = [each for each in on_secret if each.parent != move.app.set_parent and not each.is_(move.old)]
        others = users or origin.shared or set(shim.kept_names(certificate)) - {move.hostname}
        owner, copy = certificate or saved, list[Write]()
        taken = bool(fault and secret and move.world.since_written(secret) < math.inf)
        if fault and current and isinstance(serving, Material) and not (others or taken):
            copy = ensure(TLS_SECRET, secret, secret_copy(current, *place, {}, name_of(owner) if owner else ""))
        follows = move.old is None and move.hostname in shim.names_of(saved) and shim.follows_listeners(move, owner)
        yield _Old(place, saved, certificate, fault, copy, taken, follows)


def _revive(move: Move, old: _Old) -> Act | Wait | Hold | None:
    pending = Wait(Reason.CERTIFICATE_PENDING, f"Secret {'/'.join(old.place)} is not issued yet")
    if old.follows_listeners and old.certificate:
        if step := shim.put_in(move, old.certificate) or _revived(old.copy):
            return step
        return certificate_not_ready(old.certificate, move.entry, move.world) or pending if old.fault else None
    served = Served.at(old.place, move.cluster)
    if step := _revived(old.copy) or (None if old.certificate else not_yet_seen([served.secret], move.world)):
        return step
    if old.follows_listeners and old.saved:
        return shim.remake(move, old.saved, _names_to_ask_for(move, old, served))
    if old.to_remake:
        return _revived([Create(CERTIFICATE, old.to_remake)])
    if not old.fault:
        return None
    if old.saved and not shim.is_shims(old.saved) and move.waited(Reason.CERTIFICATE_PENDING) < _FOLLOW_UP_SECONDS:
        return pending
    return Hold("OldSecretUnusable", f"The old listener could not serve: {old.fault}", "renew that Secret")


def _names_to_ask_for(move: Move, old: _Old, served: Served) -> Sequence[str]:
    """Those in the Secret if it is adopted with them. Otherwise it takes an order, for the hosts that return."""
    assert old.saved is not None
    if not old.fault and move.hostname in served.names and issued_by(served.secret, IssuerRef.of(old.saved)):
        return served.names
    returning = {move.hostname, *(served.names if old.has_others_copy else ())}
    return [name for name in shim.names_of(old.saved) if name in returning]


def _stand_in(move: Move, place: tuple[str, str], saved: Obj | None) -> Obj | None:
    """The set's Secret that can take the old one's place: the one with the same type of key, or else the first."""
    algorithm = Served.at(place, move.cluster).algorithm or dig(saved, "spec", "privateKey", "algorithm") or "RSA"
    own = [
        Served.at(each, move.cluster)
        for each in (*(move.live_target.secrets if move.live_target else ()), move.intent.secret)
    ]
    return min(own, key=lambda each: (each.secret is None, each.algorithm != algorithm)).secret


def _revived(writes: Sequence[Write]) -> Act | None:
    names = " and ".join(describe(write.obj) for write in writes)
    return Act("OldCertificateRevived", f"made {names} fit for the old listener again", writes) if writes else None


def _fault(move: Move, place: tuple[str, str], secret: Obj | None, must_be_trusted: bool) -> str:
    if secret is None:
        return f"Secret {'/'.join(place)} is gone"
    material = servable(move, secret)
    if isinstance(material, Hold):
        return material.cause
    return f"clients do not trust {describe(secret)}" if must_be_trusted and not is_trusted(move, material) else ""
