"""The stages from a ListenerSet, or from anywhere on the way to one, back to the Gateway.

Going back at the stack file's word is checked like any change. A rollback is not: its end state served a moment ago.
"""

from certshift.gateway.checks import evidence, external_dns, gates, preconditions
from certshift.gateway.checks.writers import would_be_undone
from certshift.gateway.controllers.base import Controller
from certshift.gateway.cutover.forward import remove_again
from certshift.gateway.cutover.stage import Cutover, Goal, stage
from certshift.gateway.guards import holds as guards
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import NO_REWRITES, Rewrites
from certshift.gateway.steps import edits, listener_set, policy_edits, routes, setbacks, witness
from certshift.gateway.steps.old_certificate import revive, to_be_remade
from certshift.planning import Hold, Reason, Step, Wait

# The controller learns of a deleted set at once. If it stays silent it is down, and will start from the end state.
_SILENCE_SECONDS = 5


def precondition(move: Move, controller: Controller) -> Hold | None:
    """What keeps an app on its set, known before any write."""
    if move.source_listener is None:
        cause = f"{move.hostname} never had a listener on {move.view.parent}"
        return Hold("NoWayBack", cause, "set `attach: listenerSet`, or take the app out of the stack")
    revival = revive(move)
    return (
        ((controller.unsupported() or would_be_undone(move)) if move.settled else None)
        or preconditions.set_is_shared(move)
        or preconditions.route_left_out(move)
        or guards.would_lapse_going_back(move, controller)
        or (policy_edits.edit_refused(move, controller) if move.settled else None)
        or (revival if isinstance(revival, Hold) else None)
        or preconditions.place_gone(move)
        or (setbacks.recalled(move) if move.settled else None)
    )


def _rewrites(cutover: Cutover) -> Rewrites:
    return cutover.needed if cutover.move.admitted else NO_REWRITES


@stage("check the routes")
def check_routes(cutover: Cutover) -> Step | None:
    move, rewrites = cutover.move, _rewrites(cutover)
    if rewrites.unsafe:
        return preconditions.no_safe_order(move, rewrites)
    return preconditions.too_many_parents(move, rewrites) or (
        external_dns.rewrite_would_show(move, rewrites) if move.settled and not move.has_rewrites else None
    )


@stage("keep the policy copies")
def update_policies(cutover: Cutover) -> Step | None:
    """An edit of an original shows here first, so that it is not laid to the return."""
    move = cutover.move
    return policy_edits.follow_originals(move, cutover.controller) if move.settled else None


@stage("restore the old listener", lambda _: "Its ListenerSet is gone. One Gateway write restores that listener.")
def replace_lost_set(cutover: Cutover) -> Step | None:
    move = cutover.move
    assert move.origin is not None
    hold = guards.lost_guard_would_lapse(move, cutover.controller) or preconditions.place_gone(move)
    return hold or (None if move.shared else revive(move) or edits.restore_listener(move.origin))


@stage("note how the host answers")
def save_baseline(cutover: Cutover) -> Step | None:
    move = cutover.move
    if cutover.goal is not Goal.GATEWAY or not move.settled:
        return None
    if not gates.set_is_serving(move):
        # Another of the app's hosts may just have left the set. Its stale status must not pass for a broken listener.
        return None if move.record.baseline else gates.set_unseen(move)
    baseline = gates.routes_unseen(move) or evidence.take_baseline(
        move, move.live_target, "before return", strict=False
    )
    if not isinstance(baseline, tuple):
        return baseline
    record = move.record.model_copy(update={"baseline": baseline or None})
    return listener_set.write_record(move, record, "BaselineSaved", f"noted how {move.hostname} answers now")


@stage("make the old certificate fit to serve")
def revive_certificate(cutover: Cutover) -> Step | None:
    return revive(cutover.move)


@stage("attach the routes to both listeners")
def attach_routes(cutover: Cutover) -> Step | None:
    move = cutover.move
    step = routes.attach_to_both(move, _rewrites(cutover), cutover.claimed)
    if isinstance(step, Wait) and not move.by_commit:
        # While it waits for its turn, a route that another writer has put back gets no requests.
        undone = [route for route in move.routes if not route.record and parents.is_undone(move, route)]
        return routes.restore(move, parents.on_set, "the ListenerSet", undone) or step
    return step or gates.routes_unseen(move)


@stage("restore the old listener", lambda _: "One Gateway write restores that listener.")
def restore_listener(cutover: Cutover) -> Step | None:
    move = cutover.move
    assert move.origin is not None
    waiting = cutover.controller.return_must_wait(move) if move.settled else None
    return waiting or edits.restore_listener(move.origin, withdraw=move.namespace if cutover.together else "")


@stage("mend the routes")
def mend_routes(cutover: Cutover) -> Step | None:
    """The old listener is there, and wins, so every route must name it."""
    move = cutover.move
    if all(parents.has_source_ref(move, route) for route in move.routes):
        return None
    rewrites = _rewrites(cutover)
    step = routes.attach_to_both(move, NO_REWRITES if rewrites.unsafe else rewrites, cutover.claimed)
    # The set can serve until this app's turn comes.
    return (remove_again.step(cutover) if isinstance(step, Wait) else None) or step


@stage("make the old certificate fit to serve")
def mend_secret(cutover: Cutover) -> Step | None:
    """For a listener that somebody put back after its Secret was retired. The set has the only record of it."""
    move = cutover.move
    if not (move.record.moved_at and move.old):
        return None
    return revive(move) if gates.source_lacks_secret(move) or to_be_remade(move) else None


@stage("compare the answers")
def compare(cutover: Cutover) -> Step | None:
    move = cutover.move
    if move.old is None:
        return None  # The set was never admitted.
    baseline = move.record.baseline if cutover.goal is Goal.GATEWAY and move.record.moved_at else None
    step = gates.source_not_serving(move) if baseline or gates.set_is_serving(move) else None
    return step or evidence.got_worse(move, baseline or (), move.old, "after return", passes=2)


@stage("wait for the proxy to switch")
def await_proxy(cutover: Cutover) -> Step | None:
    move, listener = cutover.move, cutover.move.old
    if cutover.goal is not Goal.GATEWAY or not (listener and move.record.moved_at and move.record.baseline):
        return None
    seen = witness.place(move, listener) or witness.told_apart(move, listener)
    return evidence.got_worse(move, move.record.baseline, listener, "returned") if isinstance(seen, bool) else seen


@stage("compare the answers")
def compare_shared(cutover: Cutover) -> Step | None:
    """Deleting the set is the switch, and takes the baseline with it, so this comes first."""
    move, listener = cutover.move, cutover.move.source_listener
    asked = cutover.goal is Goal.GATEWAY and move.settled
    return evidence.worse_on_shared(move, move.record.baseline or (), listener) if asked and listener else None


def _delete_words(cutover: Cutover) -> str:
    move = cutover.move
    if move.app.set is None:
        return ""
    if move.app.siblings:
        return f"Then {move.hostname} is taken off {move.app.set_parent}, which goes with its last host."
    return f"Then {move.app.set_parent} {'and its Certificate are' if move.intent.issuer else 'is'} deleted."


@stage("delete the ListenerSet", _delete_words)
def delete_set(cutover: Cutover) -> Step | None:
    return listener_set.delete_set(cutover.move)


@stage("leave the routes on the Gateway")
def restore_routes(cutover: Cutover) -> Step | None:
    move = cutover.move
    # From a shared listener the set served until it was deleted, and no status shows that the controller has seen that.
    # Routes that keep their hostnames lose them to a set that it still sees, if that set's Secret goes first.
    unseen_set = move.follows_within(Reason.SET_DELETED, edits.HEAD_START_SECONDS)
    if unseen_set and (move.shared or cutover.needed.done_without):
        return Wait(Reason.SET_DELETED, "a moment, for the controller to see the ListenerSet go before its routes do")
    if step := routes.detach_from_set(move):
        return step
    silent = cutover.goal is not Goal.GATEWAY and move.waited(Reason.ROUTE_PENDING) > _SILENCE_SECONDS
    unseen = move.has_rewrites and not (silent or move.follows(Reason.ROUTES_SETTLED)) and gates.routes_unseen(move)
    restoring = unseen or routes.restore(move, parents.on_gateway, "the Gateway alone")
    return restoring or witness.remove(move) or listener_set.upkeep(move, cutover.controller)


@stage("give the routes their own form")
def undo_rewrites(cutover: Cutover) -> Step | None:
    return routes.restore(cutover.move, lambda _, route: route.parents, "its parents")


def stay_on_set(move: Move) -> Step | None:
    """Give up going back, and leave the app served by its set as before."""
    if move.app.set is None:
        return None
    if move.old:
        return edits.remove_listener(move.old, admit="" if move.admitted else move.namespace)
    if parents.are_settled(move):
        return None
    return (
        gates.gateway_unseen(move.view)
        or gates.set_not_serving(move)
        or routes.restore(move, parents.on_set, "the ListenerSet alone")
    )
