"""From a ListenerSet, or from anywhere on the way to one, back to the Gateway."""

from certshift.gateway.checks import evidence, gates, preconditions
from certshift.gateway.checks.writers import would_be_undone
from certshift.gateway.cutover.forward import switch, write_record
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Masks, choose_masks
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.steps import policies, routes
from certshift.gateway.steps.edits import HEAD_START_SECONDS, RESTORE, Ask
from certshift.gateway.steps.old_certificate import revive
from certshift.kube.writes import Delete
from certshift.planning import Act, Hold, Step, Wait

# The controller learns of a deleted set at once. If it stays silent it is down, and will start from the end state.
_SILENCE_SECONDS = 5


def go_back(move: Move, *, asked: bool) -> Step | None:
    """The next step, or None once the Gateway serves the app as it first did.

    A return that the stack file `asked` for is checked like any change. One that undoes a failed move is not: its
    end state is the one that served a moment ago.
    """
    if move.source is None:
        return routes.settle(move, lambda _, route: route.parents, "its parents")
    if move.on_set:
        return _leave_set(move, asked)
    if move.set:
        return _drop_set(move, asked)
    last = move.world.last_decision(move.entry)
    # From a shared listener the set served until it was deleted, and no status shows that the controller has seen that.
    if move.shared and last and last.step.reason == "SetDeleted" and move.waited("SetDeleted") < HEAD_START_SECONDS:
        return Wait("SetDeleted", "a moment, for the controller to see the ListenerSet go before its routes do")
    if step := routes.detach_from_set(move):
        return step
    silent = not asked and move.waited("RoutePending") > _SILENCE_SECONDS
    settling = last is not None and last.step.reason == "RoutesSettled"
    if any(map(move.masks, move.routes)) and not (silent or settling) and (unseen := gates.routes_unseen(move)):
        return unseen
    return routes.settle(move, parents.on_gateway, "the Gateway alone")


def obstacle(move: Move) -> Hold | None:
    """What keeps an app on its set, known before any write."""
    if move.source is None:
        cause = f"{move.hostname} never had a listener on {move.site.parent}"
        return Hold("NoWayBack", cause, "set `attach: listenerSet`, or take the app out of the stack")
    revival = revive(move)
    return (
        (would_be_undone(move, back=True) if move.settled else None)
        or preconditions.route_left_out(move)
        or policies.would_lapse_going_back(move)
        or (revival if isinstance(revival, Hold) else None)
        or preconditions.gateway_full(move)
    )


def masks_for_return(move: Move) -> Masks:
    return routes.NO_MASKS if move.together or not move.admitted else choose_masks(move)


def _leave_set(move: Move, asked: bool) -> Step:
    assert move.set is not None and move.source is not None
    masks = masks_for_return(move)
    if masks.obstacle:
        return preconditions.no_safe_order(move, masks)
    step = (
        preconditions.too_many_parents(move, masks)
        or (_save_baseline(move) if asked and move.settled else None)
        or revive(move)
        or routes.straddle(move, masks)
        or gates.routes_unseen(move)
    )
    if step or move.shared:
        return step or _delete_set(move)
    withdraw = move.namespace if move.together else ""
    message = f"the Gateway write that restores listener {move.source.name}"
    return Ask(RESTORE, message, restore=move.origin, withdraw=withdraw)


def _save_baseline(move: Move) -> Step | None:
    if not gates.set_is_serving(move):
        return None
    baseline = evidence.take_baseline(move, move.live_target, "before return", strict=False)
    if not isinstance(baseline, tuple):
        return baseline
    record = move.record.model_copy(update={"baseline": baseline or None})
    return write_record(move, record, "BaselineSaved", f"noted how {move.hostname} answers now")


def _drop_set(move: Move, asked: bool) -> Step:
    """The old listener is there, and wins."""
    assert move.old is not None
    if not all(any(parents.names_source(move, route, ref) for ref in route.live_parents) for route in move.routes):
        masks = masks_for_return(move)
        if attach := routes.straddle(move, routes.NO_MASKS if masks.obstacle else masks):
            return attach
    step = gates.source_not_serving(move) if gates.set_is_serving(move) else None
    if asked and move.record.moved_at and move.record.baseline:
        step = (
            step
            or gates.source_not_serving(move)
            or evidence.got_worse(move, move.record.baseline, move.old, "after return", passes=2)
        )
    return step or _delete_set(move)


def _delete_set(move: Move) -> Act:
    assert move.set is not None
    return Act("SetDeleted", f"deleted {move.set_parent}", [Delete(LISTENER_SET, move.set)])


def stay_on_set(move: Move) -> Step | None:
    """Give up a return, and leave the app served by its set as before."""
    if move.set is None:
        return None
    if move.old:
        return switch(move)
    if not any(route.record or route.parents != parents.on_set(move, route) for route in move.routes):
        return None
    return (
        gates.gateway_unseen(move.site)
        or gates.set_not_serving(move)
        or routes.settle(move, parents.on_set, "the ListenerSet alone")
    )
