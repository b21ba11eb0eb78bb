"""Replacing one guard of a served host with another.

An open connection has only the guards that its listener had when it was opened, and would pass a new one once the old
one is gone. So for one drain the copy takes a form, the *bridge*, in which the old guard decides and both are in force.
Within one policy, that is the old spec with the new guards added. Between two, the copy stands *aside*, on routes.
"""

from certshift.gateway.checks.gates import not_judged, route_condition
from certshift.gateway.guards.guard import Guard, refusal
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import targets_of, verdicts
from certshift.gateway.observe.topology import Route
from certshift.gateway.spec.kinds import GROUP, HTTP_ROUTE
from certshift.gateway.spec.manifests import NEW_GUARD
from certshift.gateway.steps.drain import drain_seconds, too_long, waited_out
from certshift.gateway.steps.policies import act, await_supports, copy_writes, idle_route, noted, pending
from certshift.kube.objects import Obj, annotations_of, describe, name_of
from certshift.kube.writes import Delete, Patch, Write, annotate
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.records import is_ours
from certshift.values import short_hash

PUT_UP = "brought a new guard in beside the old one"


def is_up(guard: Guard) -> bool:
    return guard.copy is not None and NEW_GUARD in annotations_of(guard.copy)


def with_both_guards(guard: Guard) -> Obj | None:
    """The copy with the guards that its original has gained, and with all that it had."""
    if not (guard.copy and guard.wanted):
        return None
    old, new = (guard.controller.policies.guards_in(guard.kind, each) for each in (guard.copy, guard.wanted.policy))
    added = {key: value for key, value in new.items() if key not in old}
    both = guard.wanted.policy | {"spec": guard.copy["spec"] | added}
    return noted(both, {NEW_GUARD: "true"}) if old and added and guard.is_copy_on_listener else None


def aside(guard: Guard) -> Obj | None:
    """The copy as it must stand while it takes over from another policy, or another from it."""
    missed, kind, copy = guard.controller.policies.would_be_missed, guard.kind, guard.copy
    if copy and guard.heir:
        # That leaves the heir the listener, and the idle route.
        begun = guard.is_heir_ready or guard.on_set is guard.heir
        routes = guard.inheriting if begun and missed(kind, copy, guard.heir) else []
        base, new, refs = copy, guard.heir, [_ref(route.kind.name, name_of(route.obj)) for route in routes]
    elif guard.wanted and guard.original and guard.on_set and not guard.fault and (copy is None or _is_idle(guard)):
        base, new = guard.wanted.policy, guard.original
        refs = [_ref(HTTP_ROUTE.name, _name(guard.move))] if missed(kind, guard.on_set, base) else []
    else:
        return None
    # An edit of the new policy may bring yet another guard, and so starts the drain again.
    version = short_hash(f"{new['metadata']['uid']} {new['metadata'].get('generation')}")
    return noted(base | {"spec": base["spec"] | {"targetRefs": refs}}, {NEW_GUARD: version}) if refs else None


def cross(guard: Guard, bridge: Obj) -> Act | Wait | None:
    """The steps from `aside` to the end."""
    move, copy = guard.move, guard.copy
    if writes := _writes(guard, bridge):
        return await_supports(guard) or act(Reason.POLICY_DRIFTED, PUT_UP, writes)
    route = _route(move)
    assert copy and route
    if route_condition(Route(route), move.target) is None:
        return not_judged(describe(route))
    if guard.wanted is None:
        return _draining(guard) or _in_force(move, [Delete(guard.kind, copy)])
    last = noted(guard.wanted.policy, {NEW_GUARD: None})
    return _draining(guard) or _in_force(move, copy_writes(guard.kind, copy, last))


def await_drain(guard: Guard) -> Act | Wait:
    """For a copy that has both guards."""
    assert guard.copy is not None
    return _draining(guard) or _in_force(guard.move, [annotate(guard.kind, guard.copy, {NEW_GUARD: None})])


def take_back(guard: Guard) -> Act | None:
    """For a copy that stands aside for a policy which has gone again."""
    move, copy = guard.move, guard.copy
    if copy is None or guard.is_copy_on_listener:
        return None
    if _is_idle(guard):
        unwanted = [Delete(guard.kind, copy)] if guard.wanted is None or guard.fault else []
        return act(Reason.POLICY_PENDING, "deleted a copy that never came to decide", unwanted)
    if guard.heir and guard.on_set is guard.heir:
        return None
    listener = _ref(move.app.set_parent.kind, move.app.set_parent.name) | {"sectionName": move.target.name}
    back = Patch(guard.kind, copy, {"metadata": {"annotations": {NEW_GUARD: None}}, "spec": {"targetRefs": [listener]}})
    return act(Reason.POLICY_DRIFTED, "aimed a policy's copy at its listener again", [back])


def obstacle(guard: Guard) -> Hold | None:
    """What keeps a bridge from being crossed. The old guard then stays."""
    move, bridge, new = guard.move, aside(guard), guard.heir or guard.original or guard.copy
    if new is None or not (bridge or is_up(guard)):
        return None
    cause = f"{describe(new)} cannot take over for {move.hostname} without open connections getting past it"
    if hold := too_long(move, move.target, drain_seconds(move.view, guard.controller)):
        return Hold(Reason.POLICY_DRIFTED, f"{cause}. {hold.cause}", hold.fix)
    if bridge is None:
        return None
    if not move.topology.allows(move.target, HTTP_ROUTE.name, move.namespace):
        return Hold(Reason.POLICY_DRIFTED, cause, f"let {move.target} take HTTPRoutes from namespace {move.namespace}")
    for route in guard.inheriting if guard.heir else ():
        if why := _out_of_reach(guard, route):
            old = describe(guard.original or bridge)
            fix = (
                f"take {move.app.set_parent} out of its targets, and make your changes in {old}"
                if guard.is_replaced
                else "move the app back with `attach: gateway` and then forward again, after which it needs no copy"
            )
            return Hold(Reason.POLICY_DRIFTED, f"{cause} on {route}, which {why}", fix)
    arriving = None if _writes(guard, bridge) else guard.heir or guard.copy
    if arriving and (refused := refusal(arriving)) and refused.reason != "Conflicted":
        cause = f"{describe(new)} is not accepted, and {move.hostname} is guarded as before: {refused}"
        return Hold(Reason.POLICY_REFUSED, cause, "repair that policy")
    return None


def spent_route(move: Move, guards: list[Guard]) -> list[Write]:
    live = None if any(map(is_up, guards)) else _route(move)
    return [Delete(HTTP_ROUTE, live)] if live and is_ours(live, move.world.stack) else []


def _writes(guard: Guard, bridge: Obj) -> list[Write]:
    move = guard.move
    assert move.app.set is not None
    return [*idle_route(move, _name(move), move.app.set), *copy_writes(guard.kind, guard.copy, bridge)]


def _draining(guard: Guard) -> Wait | None:
    move, seconds = guard.move, drain_seconds(guard.move.view, guard.controller)
    if guard.copy and not verdicts(guard.copy):
        return pending(guard.copy)
    words = f"{seconds:g}s for the proxy to end the connections that lack the new guard of {move.hostname}"
    return None if waited_out(move, Reason.DRAINING, seconds) else Wait(Reason.DRAINING, words)


def _in_force(move: Move, writes: list[Write]) -> Act:
    return Act(Reason.POLICY_PENDING, f"saw every connection to {move.hostname} get its new guard", writes)


def _out_of_reach(guard: Guard, route: Route) -> str:
    move = guard.move
    reached = (each for ref in route.live_parents for each in move.topology.reached_by(route, ref))
    if route.namespace != move.namespace:
        return "is in another namespace"
    if any(move.topology.served(route, each) for each in reached if not each.is_(move.target)):
        return "also serves another listener"
    own = (each for kind, each in move.view.survey.policies_on_route(route.obj) if kind == guard.kind)
    return "merges a policy of its own with it" if any(each["spec"].get("mergeType") for each in own) else ""


def _is_idle(guard: Guard) -> bool:
    return guard.copy is not None and targets_of(guard.copy) == [_ref(HTTP_ROUTE.name, _name(guard.move))]


def _ref(kind: str, name: str) -> Obj:
    return {"group": GROUP, "kind": kind, "name": name}


def _name(move: Move) -> str:
    return f"certshift-bridge-{move.app.id}"


def _route(move: Move) -> Obj | None:
    return move.cluster.get(HTTP_ROUTE, move.namespace, _name(move))
