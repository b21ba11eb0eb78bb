"""The next step for each app of one Gateway, given what its neighbours are doing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from certshift.gateway.checks import evidence
from certshift.gateway.cutover import back, forward, plaintext, preview
from certshift.gateway.cutover.warnings import app_warnings
from certshift.gateway.observe.admission import admitted_names
from certshift.gateway.observe.gateway import Site
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import choose_masks
from certshift.gateway.schedule.timing import awaits_issuer
from certshift.gateway.steps import cleanup
from certshift.gateway.steps.edits import Ask
from certshift.planning import Decision, Done, Hold, Step, Wait

_WENT_BACK = (evidence.WORSE, "OldListenerBroken", "UnresolvedRefs", "NotProgrammed", "PolicyRefused", "NotAnswering")
"""Holds that say a change did harm, and not merely that it could not be made."""
_ASIDE = ("NextWave", "RouteBusy", "NamespaceBusy", "DrainBusy", "Draining")
"""Waits that end only after other apps' Gateway write."""


@dataclass(frozen=True)
class Plan:
    move: Move
    decision: Decision
    approaching: bool = False
    """It is on its way to a Gateway write that others may as well wait for."""


def plan_apps(site: Site, moves: Sequence[Move], *, dropped: bool = False) -> list[Plan]:
    """`dropped` apps have left the stack, and go back."""
    outbound = [] if dropped else [move for move in moves if _is_outbound(move)]
    known = {move.id for move in moves}
    blocked = {move.id: move.stop or forward.obstacle(move, known) for move in outbound if not move.on_set}
    ready = [move for move in outbound if move.id in blocked and not isinstance(blocked[move.id], Hold)]
    site.together = {move.namespace for move in ready if _needs_admitting_write(move)}
    blocked |= _later_waves(site, outbound, ready)
    site.together &= {move.namespace for move in ready if not isinstance(blocked[move.id], Hold)}
    returning = [move for move in moves if move.on_set and _is_returning(move, dropped)]
    stuck = {move.id: back.obstacle(move) for move in returning}
    dragged = _return_together(site, moves, [move for move in returning if not stuck[move.id]])
    plans = []
    for move in moves:
        if move.plaintext and (dropped or move.app.spec.tls == "enabled"):
            plan = Plan(
                move, Decision(move.entry, plaintext.enable(move), preview=f"will give {move.hostname} TLS again.")
            )
        elif not dropped and move.app.spec.tls == "disabled":
            words = f"will serve {move.hostname} without TLS, and remove its HTTPS listener."
            plan = Plan(move, Decision(move.entry, plaintext.disable(move), preview=words))
        elif dropped or move.app.spec.attach == "gateway":
            plan = _plan_return(move, stuck.get(move.id), dropped)
        else:
            plan = _plan_move(move, blocked.get(move.id) or dragged.get(move.id), stuck.get(move.id), known)
        plans.append(_unless_refused(plan))
    return plans


def _is_outbound(move: Move) -> bool:
    return move.app.spec.tls == "enabled" and move.app.spec.attach == "listenerSet" and move.plaintext is None


def _is_returning(move: Move, dropped: bool) -> bool:
    if move.plaintext or (move.app.spec.tls == "disabled" and not dropped):
        return False
    if dropped or move.app.spec.attach == "gateway":
        return move.stop is None and not (dropped and move.source is None)
    return move.stop is not None and not move.settled and move.source is not None


def _needs_admitting_write(move: Move) -> bool:
    """A route that cannot simply go bare is left as it is, and the set stays refused until the switch."""
    if move.old is None or move.admitted:
        return False
    masks = choose_masks(move)
    return bool(masks.obstacle or masks.fence)


def _later_waves(site: Site, outbound: Sequence[Move], ready: Sequence[Move]) -> dict[str, Wait | Hold]:
    size = site.intent.spec.wave_size
    if size is None:
        return {}
    # Some holds and long waits show only once an app has its turn. It then gives up its place in the wave.
    ready = [move for move in ready if not (_was_held(move) or awaits_issuer(move))]
    waiting = [move for move in ready if move.source and not move.under_way]
    if failed := next((move for move in outbound if move.stop and move.stop.reason in _WENT_BACK), None):
        hold = Hold("WaveStopped", f"{failed.entry}, in an earlier wave, had to go back", "mend that app first")
        return {move.id: hold for move in waiting}
    flying = [move for move in outbound if move.source and move.under_way and (move.on_set or move in ready)]
    # Removing a port's first listener drains the whole port, so it goes last.
    first_on_port = {listener.port: listener for listener in reversed(site.listeners)}
    waiting.sort(key=lambda move: first_on_port[move.port].is_(move.old))
    wave = flying + ([] if any(move.on_set for move in flying) else waiting[: max(size - len(flying), 0)])
    namespaces = {move.namespace for move in wave} & site.together
    wait = Wait("NextWave", "an earlier wave moves first")
    return {move.id: wait for move in waiting if move not in wave and move.namespace not in namespaces}


def _was_held(move: Move) -> bool:
    last = move.world.last_decision(move.entry)
    return last is not None and isinstance(last.step, Hold) and last.step.reason != "WaveStopped"


def _return_together(site: Site, moves: Sequence[Move], returning: Sequence[Move]) -> dict[str, Hold]:
    """An app that cannot be masked goes back in the write that withdraws its namespace, along with all sets there.

    Returns the holds for neighbours that a failed move takes back with it.
    """
    dragged: dict[str, Hold] = {}
    for move in returning:
        masks = choose_masks(move) if move.admitted and not move.shared else None
        names = admitted_names(site.gateway["spec"].get("allowedListeners"), site.parent.namespace)
        if masks is None or not (masks.obstacle or masks.fence) or names is None:
            continue
        if not masks.obstacle and move.namespace not in site.record.admitted:
            continue  # The Gateway's owner admitted it, and a fence will do.
        neighbours = [each for each in moves if each.namespace == move.namespace and each.set]
        # One from a shared listener returns by deleting its set, and the write waits for that.
        movable = all(each.source and (not each.shared or each in returning) for each in neighbours)
        if not movable or len(neighbours) != len(site.topology.sets_in[site.parent, move.namespace]):
            continue
        staying = [each for each in neighbours if each.on_set and each not in returning]
        if (
            staying
            and masks.obstacle
            and move.stop
            and all(_is_outbound(each) and not each.settled for each in staying)
        ):
            cause = f"It was admitted together with {move.entry}, which had to go back"
            dragged |= {each.id: Hold("WaveStopped", cause, "mend that app first") for each in staying}
        elif staying:
            continue
        site.together.add(move.namespace)
    return dragged


def _plan_move(move: Move, blocked: Step | None, stuck: Hold | None, known: set[str]) -> Plan:
    step = blocked or move.stop
    if step is None:
        step = forward.maintain(move, known) if move.settled else forward.arrive(move) if move.on_set else None
    step = step or forward.depart(move)
    details = {"listenerSet": f"{move.namespace}/{move.app.name}" if move.on_set else None}
    warnings = app_warnings(move) if move.settled or not isinstance(step, Hold) else []
    decision = Decision(move.entry, step, move.settled and move.record.probed, details, warnings)
    if not isinstance(step, Hold):
        last = move.world.last_decision(move.entry)
        words = last.preview if last else preview.moving(move)
        decision = replace(decision, preview=words, finishing=move.on_set and not move.settled)
        # An app from a shared listener still has the write that drains it ahead.
        ahead = any(map(move.masks, move.routes)) and move.shared if move.on_set else True
        return Plan(move, decision, ahead and step.reason not in _ASIDE)
    undo: Step | None
    if move.settled:
        undo = forward.undo_secret_change(move) if step.reason in _WENT_BACK or move.stop else None
    elif move.on_set and (move.source is None or move.stop is None):
        # Going back depends on the neighbours, who learn of it in the next round.
        undo = Wait("GoingBack", step.cause) if move.source else None
    else:
        undo = stuck or back.go_back(move, asked=False) or cleanup.attachments(move)
    return Plan(move, _unwind(decision, step, undo))


def _unwind(decision: Decision, hold: Hold, undo: Step | None) -> Decision:
    if isinstance(undo, Hold):
        return replace(
            decision, step=replace(hold, cause=f"{hold.cause}. It cannot go back: {undo.cause}", fix=undo.fix)
        )
    return replace(decision, step=undo, rollback=hold) if undo else decision


def _plan_return(move: Move, stuck: Hold | None, dropped: bool) -> Plan:
    if dropped and move.source is None:
        return Plan(move, Decision(move.entry, back.go_back(move, asked=True) or Done("New", "Nothing was moved.")))
    restored = move.old is not None or move.set is None
    # Once the old listener serves again, only a worse answer or a broken listener is a reason to turn round.
    stop = move.stop if not restored or (move.stop and move.stop.reason in _WENT_BACK) else None
    step = stop or stuck or back.go_back(move, asked=True) or (None if dropped else cleanup.everything(move))
    decision = Decision(move.entry, step or _on_gateway(move, dropped), finishing=restored)
    if isinstance(step, Hold):
        return Plan(move, _unwind(decision, step, back.stay_on_set(move) if move.record.moved_at else None))
    if step is None:
        return Plan(move, replace(decision, probed=not dropped and evidence.answers_now(move) is True))
    words = preview.returning(move) if move.set else ""
    return Plan(move, replace(decision, preview=words), move.on_set and step.reason not in _ASIDE)


def _on_gateway(move: Move, dropped: bool) -> Step:
    if move.source is None:
        cause = f"No listener of {move.site.parent} serves {move.hostname}"
        return Hold("NoWayBack", cause, "correct the hostname, or set `attach: listenerSet`")
    probed = False if dropped else evidence.answers_now(move)
    if isinstance(probed, Wait):
        return probed
    how = "A real request confirmed it" if probed else "This was checked by status alone"
    return Done("OnGateway", f"The {move.source} serves {move.hostname}. {how}.", "onGateway")


def _unless_refused(plan: Plan) -> Plan:
    """An app shares the fate of the Gateway write that it waits for."""
    world, gateway, step = plan.move.world, plan.move.site.intent.entry, plan.decision.step
    if not isinstance(step, Ask) or (gateway, step.reason) not in world.memory.refused:
        return plan
    hold = world.stop(gateway)
    assert hold is not None
    if plan.move.stop:
        return Plan(plan.move, replace(plan.decision, step=hold, rollback=None))
    return Plan(plan.move, replace(plan.decision, step=Wait("GoingBack", hold.cause), rollback=hold))
