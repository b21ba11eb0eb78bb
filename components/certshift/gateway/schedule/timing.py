"""How long apps wait for a slow one. All share the run's deadline, so they must go on well before it."""

from collections.abc import Sequence

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe.move import Move
from certshift.kube.objects import condition

_LINGER_SECONDS = 20
_GAP_SECONDS = 3
_CROWD = 20


def lingers(move: Move, reason: str) -> bool:
    """Whether the app has been at this step for so long that it no longer keeps the others waiting."""
    return move.waited(reason) > min(_LINGER_SECONDS, move.world.settings.timeout.total_seconds() / 4)


def still_arriving(asking: Sequence[Move], coming: int, reason: str) -> bool:
    """Whether a crowd keeps joining a write. It is slow only as a queue, and each write is work for the controller."""
    if not coming or len(asking) + coming < _CROWD:
        return False
    waits = [move.waited(reason) for move in asking]
    return min(waits) < _GAP_SECONDS and max(waits) < asking[0].world.settings.timeout.total_seconds() / 8


def misses_admission(move: Move, reason: str) -> bool:
    """An app that misses the write which admits its namespace may have no safe order left, so it gets longer."""
    return move.waited(reason) > move.world.settings.timeout.total_seconds() / 2


def awaits_issuer(move: Move) -> bool:
    """Whether the app lingers before it has touched anything that serves."""
    return lingers(move, "IssuerPending") or (lingers(move, "CertificatePending") and is_being_issued(move))


def is_being_issued(move: Move) -> bool:
    certificate = move.made(CERTIFICATE, move.app.issued_name) if move.app.issuer else None
    ready = condition(certificate, "Ready") if certificate else None
    return certificate is not None and not (ready and ready.true)
