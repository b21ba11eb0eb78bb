"""The schedule of one Gateway: who may start, which namespaces switch together, and who has room."""

from collections.abc import Sequence

from certshift.gateway.checks import preconditions
from certshift.gateway.controllers.base import Controller
from certshift.gateway.cutover import back, forward, plaintext
from certshift.gateway.cutover.stage import Goal, Schedule
from certshift.gateway.observe.admission import admitted_names
from certshift.gateway.observe.gateway import MOST_LISTENERS, GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.ownership import ADMISSION, listener_path
from certshift.gateway.schedule.orders import Orders
from certshift.gateway.schedule.timing import awaits_issuer
from certshift.gateway.steps import witness
from certshift.gateway.steps.old_certificate import orders_going_back
from certshift.gateway.steps.secrets import orders_of
from certshift.planning import Hold, Wait
from certshift.planning.reasons import HARM, Reason


def goal_of(move: Move, *, dropped: bool) -> Goal:
    spec = move.intent.spec
    if spec.tls == "disabled" and not dropped:
        return Goal.PLAINTEXT
    return Goal.GATEWAY if dropped or spec.attach == "gateway" else Goal.LISTENER_SET


def make_schedule(
    view: GatewayView, controller: Controller, moves: Sequence[Move], orders: Orders, *, dropped: bool
) -> Schedule:
    goals = {move: goal_of(move, dropped=dropped) for move in moves}
    known = frozenset(move.app.id for move in moves)
    outbound = [move for move in moves if goals[move] is Goal.LISTENER_SET and not move.plaintext]
    converting = [move for move in outbound if move.on_ingress]
    # These get their certificate while they are still without TLS.
    securing = [move for move in moves if goals[move] is Goal.LISTENER_SET and move.plaintext and not move.source]
    outbound = [move for move in outbound if not move.on_ingress]
    unmoved = [move for move in outbound if not move.on_set]
    not_yet = {move: why for move in unmoved if (why := move.stop or forward.precondition(move, controller, known))}
    ordering = (move for move in outbound + converting + securing if move not in not_yet)
    over_limit = orders.refuse([move for move in ordering if not move.stop and not _was_held(move)], orders_of)
    over_limit |= {
        move: step
        for move in outbound + securing
        if isinstance(step := move.last_step, Hold) and move.follows(Reason.RATE_LIMITED)
    }
    not_yet |= {move: over_limit[move] for move in unmoved if move in over_limit}
    returning = [move for move in moves if move.on_set and _is_returning(move, goals[move], dropped)]
    no_return = {move: hold for move in returning if (hold := back.precondition(move, controller))}
    no_return |= controller.return_would_degrade([each for each in returning if each.settled and each not in no_return])
    no_return |= orders.refuse([each for each in returning if each not in no_return], orders_going_back)

    disabling = [move for move in moves if goals[move] is Goal.PLAINTEXT and move.old]
    enabling = [move for move in moves if goals[move] is not Goal.PLAINTEXT and move.plaintext]
    leavers = [move for move in unmoved if move.old and move not in not_yet]
    leavers += [move for move in disabling if not plaintext.precondition(move, controller)]
    returners = [move for move in returning if not move.shared and move not in no_return]
    returners += [move for move in enabling if plaintext.needs_listener(move) and not preconditions.place_gone(move)]
    no_room = {move: preconditions.last_listener(move) for move in leavers[max(len(view.listeners) - 1, 0) :]}
    no_room |= {move: preconditions.gateway_full(move) for move in returners[MOST_LISTENERS - len(view.listeners) :]}
    not_yet |= {move: no_room[move] for move in unmoved if move in no_room}
    no_return |= {move: no_room[move] for move in returning if move in no_room}

    ready = [move for move in unmoved if not isinstance(not_yet.get(move), Hold)]
    apart = _apart([move for move in ready if move.old and not move.admitted])
    together = {move.namespace for move in ready if move not in apart and _needs_admitting_write(move, controller)}
    not_yet |= {move: wait for move in ready if (wait := _missed_commit(move))}
    not_yet |= _later_waves(view, controller, outbound, ready, together)
    together &= {move.namespace for move in ready if not isinstance(not_yet.get(move), Hold)}
    free = [move for move in returning if move not in no_return]
    withdrawn, dragged = _return_together(view, controller, moves, outbound, free)
    return Schedule(
        known=known,
        together=frozenset(together | withdrawn),
        not_yet=dragged | not_yet,
        no_return=no_return,
        no_room=no_room,
        over_limit=over_limit,
        apart=frozenset(apart),
        leads=witness.leads(outbound) if controller.takes_port_whole else {},
    )


def _apart(moves: Sequence[Move]) -> set[Move]:
    committed = {move for move in moves if move.old and move.git.alone_has(listener_path(move.old))}
    # With no set there, a commit that admits the namespace was offered for another app, and removes no listener.
    committed -= {move for move in committed if move.git.may_be_admitting and not _sets_beside(move)}
    namespaces = {move.namespace for move in committed}
    return {move for move in moves if move not in committed and (move.git.has_gateway or move.namespace in namespaces)}


def _sets_beside(move: Move) -> bool:
    return bool(move.topology.sets_in[move.view.parent, move.namespace])


def _missed_commit(move: Move) -> Wait | None:
    """A set made now would be admitted by a commit that does not remove its listener."""
    if move.app.set or not (move.git.may_be_admitting and _sets_beside(move)):
        return None
    return Wait(Reason.NAMESPACE_BUSY, f"the commit that admits namespace {move.namespace} was offered without it")


def _is_returning(move: Move, goal: Goal, dropped: bool) -> bool:
    if move.plaintext or goal is Goal.PLAINTEXT:
        return False
    if goal is Goal.GATEWAY:
        return move.stop is None and not (dropped and move.source_listener is None)
    return bool(move.stop or move.record.failure) and not move.settled and move.source_listener is not None


def _needs_admitting_write(move: Move, controller: Controller) -> bool:
    """A route that cannot simply drop its hostnames is left as it is, and the set stays refused until the switch.

    So is every route in a move by commit, since that order can be reverted after any step.
    """
    if move.old is None or move.admitted:
        return False
    rewrites = controller.rewrites(move)
    return bool(rewrites.unsafe or rewrites.host_match or rewrites.done_without or move.by_commit)


def _later_waves(
    view: GatewayView, controller: Controller, outbound: Sequence[Move], ready: Sequence[Move], together: set[str]
) -> dict[Move, Wait | Hold]:
    size = view.intent.spec.wave_size
    if size is None:
        return {}
    # Some holds and long waits show only once an app has its turn. It then gives up its place in the wave.
    ready = [move for move in ready if not (_was_held(move) or awaits_issuer(move))]
    # One with no safe order is told so at once, whichever wave it would be in.
    stuck = (
        move for move in ready if move.source and not move.under_way and (move.shared or move.namespace not in together)
    )
    unsafe = {move for move in stuck if controller.rewrites(move).unsafe}
    ready = [move for move in ready if move not in unsafe]
    waiting = [move for move in ready if move.source and not move.under_way]
    if failed := next((move for move in outbound if move.stop and move.stop.reason in HARM), None):
        hold = Hold(Reason.WAVE_STOPPED, f"{failed.entry}, in an earlier wave, had to go back", "mend that app first")
        return dict.fromkeys(waiting, hold)
    flying = [move for move in outbound if move.source and move.under_way and (move.on_set or move in ready)]
    # A listener whose removal drains the whole port goes last.
    specs = [listener.spec for listener in view.listeners]
    waiting.sort(key=lambda move: move.old is not None and controller.anchor(specs, move.port) == move.old.name)
    wave = flying + ([] if any(move.on_set for move in flying) else waiting[: max(size - len(flying), 0)])
    namespaces = {move.namespace for move in wave} & together
    wait = Wait(Reason.NEXT_WAVE, "an earlier wave moves first")
    return {move: wait for move in waiting if move not in wave and move.namespace not in namespaces}


def _was_held(move: Move) -> bool:
    return isinstance(move.last_step, Hold) and not move.follows(Reason.WAVE_STOPPED)


def _return_together(
    view: GatewayView,
    controller: Controller,
    moves: Sequence[Move],
    outbound: Sequence[Move],
    returning: Sequence[Move],
) -> tuple[set[str], dict[Move, Wait | Hold]]:
    """An app with no safe rewrite goes back in the write that withdraws its namespace, along with all sets there.

    Returns those namespaces, and the holds for neighbours that a rollback takes back with it.
    """
    namespaces, dragged = set(), dict[Move, Wait | Hold]()
    by_name = admitted_names(view.gateway["spec"].get("allowedListeners"), view.parent.namespace) is not None
    for move in returning if by_name else ():
        rewrites = controller.rewrites(move) if move.admitted and not move.shared else None
        if rewrites is None or not (rewrites.unsafe or rewrites.host_match or move.by_commit):
            continue
        if move.git.has_gateway and not move.git.alone_has(ADMISSION):
            continue
        if not rewrites.unsafe and move.namespace not in view.record.admitted:
            continue  # The Gateway's owner admitted it, and a host match will do.
        neighbours = [each for each in moves if each.namespace == move.namespace and each.app.set]
        # One from a shared listener returns by deleting its set, and the write waits for that.
        movable = all(each.source_listener and (not each.shared or each in returning) for each in neighbours)
        movable &= all(
            len(each.app.siblings) < sum(other.app.set_parent == each.app.set_parent for other in neighbours)
            for each in neighbours
        )
        if not movable or len({each.app.set_parent for each in neighbours}) != len(
            view.topology.sets_in[view.parent, move.namespace]
        ):
            continue
        if staying := [each for each in neighbours if each.on_set and each not in returning]:
            if not (rewrites.unsafe and move.stop and all(each in outbound and not each.settled for each in staying)):
                continue
            cause = f"It was admitted together with {move.entry}, which had to go back"
            dragged |= dict.fromkeys(staying, Hold(Reason.WAVE_STOPPED, cause, "mend that app first"))
        namespaces.add(move.namespace)
    return namespaces, dragged
