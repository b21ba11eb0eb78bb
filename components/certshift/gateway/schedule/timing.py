"""How long apps wait for a slow one. All share the run's deadline, so they must go on well before it."""

from collections.abc import Sequence

from certshift.gateway.observe.move import Move
from certshift.planning import Commit, Reason, Step

_STALL_SECONDS = 20
_GAP_SECONDS = 3
_CROWD = 20


def is_stalled(move: Move, step: Step) -> bool:
    """Whether the app has been at this step for so long that it no longer keeps the others waiting."""
    return move.lasted(step) > min(_STALL_SECONDS, move.world.settings.timeout.total_seconds() / 4)


def still_arriving(asking: Sequence[Move], coming: int, reason: Reason) -> bool:
    """Whether a crowd keeps joining a write. It is slow only as a queue, and each write is work for the controller."""
    if not coming or len(asking) + coming < _CROWD:
        return False
    waits = [move.waited(reason) for move in asking]
    return min(waits) < _GAP_SECONDS and max(waits) < asking[0].world.settings.timeout.total_seconds() / 8


def misses_admission(move: Move, step: Step) -> bool:
    """An app that misses the write which admits its namespace may have no safe order left, so it gets longer."""
    return not isinstance(step, Commit) and move.lasted(step) > move.world.settings.timeout.total_seconds() / 2


def awaits_issuer(move: Move) -> bool:
    """Whether the app is stalled before it has touched anything that serves."""
    issuing = move.follows(Reason.ISSUER_PENDING) or (move.follows(Reason.CERTIFICATE_PENDING) and move.is_being_issued)
    return issuing and move.last_step is not None and is_stalled(move, move.last_step)
