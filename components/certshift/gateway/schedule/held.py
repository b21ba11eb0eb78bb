"""What a hold undoes in a move by commit.

A commit that was offered may be merged days later, so nothing that it relies on is taken away. Each state between two
commits is safe for any time, and only a switch that did harm is turned round.
"""

from certshift.gateway.checks.preconditions import names_taken
from certshift.gateway.controllers.base import Controller
from certshift.gateway.guards.holds import would_lapse
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.spec.records import Failure
from certshift.gateway.steps.listener_set import delete_set, write_record
from certshift.gateway.steps.policies import carry_over
from certshift.gateway.steps.shim import is_shims
from certshift.planning import Act, Hold, Step, Wait
from certshift.planning.reasons import UNGUARDED

_ANSWERS = 3


def switched_by_commit(move: Move) -> bool:
    return move.phase is Phase.SWITCHED and move.git.has_gateway and move.source is not None and not move.shared


def loses_old_certificate(move: Move) -> bool:
    """A plain revert would then bring back a listener whose Secret does not serve the host."""
    return move.origin is not None and any(map(is_shims, move.origin.certificates))


def with_failure(move: Move, step: Step) -> Step:
    """Harm goes on record, or the commit that undoes it would be followed by the same switch again."""
    failure = move.record.failure
    if failure is None:
        if not (isinstance(step, Hold) and switched_by_commit(move)) or move.stop:
            return step
        record = move.record.model_copy(update={"failure": Failure(reason=step.reason, cause=step.cause)})
        reason = step.reason if step.reason in UNGUARDED else "FailureNoted"
        return write_record(move, record, reason, f"noted that the switch did harm: {step.cause}") or step
    asking = isinstance(step, Wait) and any(len(move.world.results(each)) < _ANSWERS for each in step.probes)
    if move.on_set and (asking or isinstance(step, Act)):
        return step  # The cause may have been mended since.
    revert = "" if loses_old_certificate(move) else f"revert the commit that changed {move.view.parent}, or "
    fix = (
        f"{revert}run `certshift patch` and merge its change"
        if move.on_set
        else f"find what differs between the two listeners, then delete {move.app.set_parent} to try again"
    )
    return Hold(failure.reason, failure.cause, fix)


def stays(move: Move) -> bool:
    """Whether a held app is left as it is."""
    if switched_by_commit(move):
        return move.record.failure is None
    return _switch_may_be_open(move)


def _switch_may_be_open(move: Move) -> bool:
    return move.phase is Phase.PREPARED and move.git.has_gateway and (move.admitted or move.git.may_be_admitting)


def keep_guarded(move: Move, controller: Controller) -> Act | None:
    """The switch may be merged at any time, so the policies are copied even for an app that is held or waits."""
    due = _switch_may_be_open(move) and not move.stop and carry_over(move, controller)
    return due if due and not names_taken(move) else None


def overtaken(move: Move, controller: Controller) -> str:
    """What has changed since the switch was offered, so that it would now open the host or fail its requests."""
    if not (_switch_may_be_open(move) and move.source_listener):
        return ""
    if carry_over(move, controller):
        return f"A policy on {move.source_listener} has not been copied to {move.app.set_parent} as it now reads"
    if hold := would_lapse(move, controller):
        return hold.cause
    late = next((route for route in move.routes if parents.is_undone(move, route)), None)
    return f"{late} is not attached to {move.app.set_parent}" if late else ""


def end_conflict(move: Move) -> Act | None:
    """After the routes' commit was reverted, the set takes the host from them now, and a new commit would take long."""
    if move.phase is not Phase.PREPARED or not move.admitted or not any(route.hostnames for route in move.routes):
        return None
    theirs = all(move.git.tool(route.obj) for route in move.routes)
    named = any(parents.has_set_ref(move, route) for route in move.routes)
    return delete_set(move) if theirs and not named else None
