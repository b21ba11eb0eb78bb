"""A Certificate that cert-manager's Gateway shim makes from the listeners, and so takes a host out of when it leaves.

The shim leaves alone a Certificate that has no controller. So each host that may need its old listener again marks the
Certificate and pauses the shim, and the last to take its mark off hands it back.
"""

from collections.abc import Iterator, Sequence

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.records import KEPT_NAME
from certshift.kube.objects import Obj, annotations_of, condition, describe, dig, owner_reference, owners_of
from certshift.kube.writes import Create, Patch, Write
from certshift.planning import Act, Reason, Wait

_GATHERING_SECONDS = 1


def is_shims(certificate: Obj | None) -> bool:
    return any(owner["kind"] == "Gateway" for owner in dig(certificate, "metadata", "ownerReferences") or [])


def follows_listeners(move: Move, certificate: Obj | None) -> bool:
    """Whether it is made from the listeners of the host's Gateway."""
    owners = owners_of(certificate) if certificate else []
    return any((owner["kind"], owner["name"]) == ("Gateway", move.view.parent.name) for owner in owners)


def names_of(certificate: Obj | None) -> list[str]:
    return dig(certificate, "spec", "dnsNames") or []


def kept_names(certificate: Obj | None) -> list[str]:
    notes = annotations_of(certificate) if certificate else {}
    return sorted(name for key, name in notes.items() if key.startswith(KEPT_NAME))


def _key(move: Move) -> str:
    return f"{KEPT_NAME}.{move.app.id}"


def _of_old_listener(move: Move) -> Iterator[Obj]:
    for place in move.source_listener.secrets if move.source_listener else ():
        certificate = move.view.survey.certificate_of(*place)
        if certificate and follows_listeners(move, certificate):
            yield certificate


def _marking(move: Move, certificate: Obj, name: str | None) -> Patch:
    paused = bool(name) or len(kept_names(certificate)) > 1
    owners = [
        each | {"controller": not paused} if each["kind"] == "Gateway" else each for each in owners_of(certificate)
    ]
    return Patch(CERTIFICATE, certificate, {"metadata": {"annotations": {_key(move): name}, "ownerReferences": owners}})


def _paused(move: Move, writes: Sequence[Write]) -> Act | None:
    names = " and ".join(describe(each.obj) for each in writes if each.kind == CERTIFICATE)
    message = f"paused cert-manager's Gateway shim for {names}, so that it has {move.hostname} for the way back"
    return Act("ShimPaused", message, writes) if writes else None


def pause(move: Move) -> Act | None:
    """Before the switch, so that a rollback waits for no issuer."""
    listed = (each for each in _of_old_listener(move) if move.hostname in names_of(each))
    return _paused(move, [_marking(move, each, move.hostname) for each in listed if not _is_marked(move, each)])


def resume(move: Move) -> Act | None:
    writes = [_marking(move, each, None) for each in _of_old_listener(move) if _is_marked(move, each)]
    names = " and ".join(describe(each.obj) for each in writes)
    return Act("ShimResumed", f"left {move.hostname} in {names} to the Gateway shim again", writes) if writes else None


def _is_marked(move: Move, certificate: Obj) -> bool:
    return _key(move) in annotations_of(certificate)


def remake(move: Move, saved: Obj, names: Sequence[str]) -> Act | None:
    """The shim deleted it with its last listener. With the `names` in its Secret, it adopts that."""
    notes = annotations_of(saved) | {_key(move): move.hostname}
    owner = owner_reference(move.view.gateway) | {"controller": False}
    metadata = saved["metadata"] | {"annotations": notes, "ownerReferences": [owner]}
    spec = saved["spec"] | {"dnsNames": list(names)}
    return _paused(move, [Create(CERTIFICATE, saved | {"metadata": metadata, "spec": spec})])


def put_in(move: Move, certificate: Obj) -> Act | Wait | None:
    """The steps after which cert-manager issues nothing into its Secret that lacks the host."""
    if not _is_marked(move, certificate):
        return _paused(move, [_marking(move, certificate, move.hostname)])
    if move.hostname not in names_of(certificate):
        if move.waited(Reason.NAMES_GATHERING) < _GATHERING_SECONDS:
            return Wait(Reason.NAMES_GATHERING, f"a moment, for other hosts that return to {describe(certificate)}")
        names = list(dict.fromkeys([*names_of(certificate), *kept_names(certificate)]))
        change = Patch(CERTIFICATE, certificate, {"spec": {"dnsNames": names}})
        return Act("NameReturned", f"put {move.hostname} into {describe(certificate)} again", [change])
    if certificate["metadata"]["generation"] > 1 and condition(certificate, "Ready") is None:
        return Wait(Reason.CERTIFICATE_PENDING, f"cert-manager has not yet seen the names of {describe(certificate)}")
    return None
