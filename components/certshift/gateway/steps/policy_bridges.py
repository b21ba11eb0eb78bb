"""Replacing one guard of a served host with another.

An open connection has only the guards that its listener had when it was opened, and would pass a new one once the old
one is gone. So for one drain the copy takes a form, the *bridge*, in which the old guard decides and both are in force.
"""

from certshift.gateway.checks.gates import route_condition
from certshift.gateway.guards.guard import Guard, names_listener, verdicts
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import targets_of
from certshift.gateway.observe.topology import Route
from certshift.gateway.spec.kinds import GROUP, HTTP_ROUTE
from certshift.gateway.spec.manifests import NEW_GUARD
from certshift.gateway.steps.drain import DRAIN_MARGIN_SECONDS, drain_seconds, too_long
from certshift.gateway.steps.policies import act, copy_writes, idle_route
from certshift.kube.objects import Obj, annotations_of, describe, dig, name_of
from certshift.kube.writes import Delete, Write, annotate, manifest
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.records import is_ours


def is_up(guard: Guard) -> bool:
    return guard.copy is not None and (NEW_GUARD in annotations_of(guard.copy) or not guard.is_copy_on_listener)


def is_needed(guard: Guard) -> bool:
    """False once the copy has the bridge's form."""
    return _bridge(guard) not in (None, dig(guard.copy, "spec"))


def put_up(guard: Guard, notes: dict[str, str]) -> Act | None:
    move, base = guard.move, guard.copy or (guard.wanted and guard.wanted.policy)
    assert base and move.app.set
    metadata = base["metadata"] | {"annotations": annotations_of(base) | notes | {NEW_GUARD: "true"}}
    bridge = manifest(guard.kind, move.namespace, name_of(base), metadata, spec=_bridge(guard))
    writes = [] if names_listener(bridge) else idle_route(move, _name(move), move.app.set)
    writes += copy_writes(guard.kind, guard.copy, bridge)
    return act(Reason.POLICY_DRIFTED, "brought a new guard in beside the old one", writes)


def await_drain(guard: Guard) -> Act | Wait | None:
    move, copy = guard.move, guard.copy
    if copy is None or NEW_GUARD not in annotations_of(copy):
        return None
    route = None if guard.is_copy_on_listener else _route(move)
    if not verdicts(copy) or (route and route_condition(Route(route), move.target) is None):
        return Wait(Reason.POLICY_PENDING, f"the controller has not yet judged {describe(copy)}")
    seconds = drain_seconds(move.view, guard.controller)
    if move.waited(Reason.DRAINING) <= seconds + DRAIN_MARGIN_SECONDS:
        words = f"{seconds:g}s for the proxy to end the connections that lack the new guard of {move.hostname}"
        return Wait(Reason.DRAINING, words)
    done = annotate(guard.kind, copy, {NEW_GUARD: None})
    return Act("GuardsInForce", f"every connection to {move.hostname} has its new guard", [done])


def obstacle(guard: Guard) -> Hold | None:
    """What keeps a bridge that is needed from going up. The old guard then stays."""
    move, new = guard.move, guard.heir or guard.original
    if new is None or not is_needed(guard):
        return None
    cause = f"{describe(new)} is not yet in force for {move.hostname}, since open connections would get past it"
    if hold := too_long(move, move.target, drain_seconds(move.view, guard.controller)):
        return Hold(Reason.POLICY_DRIFTED, f"{cause}. {hold.cause}", hold.fix)
    if names_listener({"spec": _bridge(guard)}):
        return None
    if not move.topology.allows(move.target, HTTP_ROUTE.name, move.namespace):
        return Hold(Reason.POLICY_DRIFTED, cause, f"let {move.target} take HTTPRoutes from namespace {move.namespace}")
    for route in guard.inheriting if guard.heir else ():
        if why := _out_of_reach(guard, route):
            old = describe(guard.original or guard.copy or new)
            fix = (
                f"take {move.app.set_parent} out of its targets, and make your changes in {old}"
                if guard.is_replaced
                else "move the app back with `attach: gateway` and then forward again, after which it needs no copy"
            )
            return Hold(Reason.POLICY_DRIFTED, f"{cause} on {route}, which {why}", fix)
    return None


def spent_route(move: Move, guards: list[Guard]) -> list[Write]:
    live = None if any(map(is_up, guards)) else _route(move)
    return [Delete(HTTP_ROUTE, live)] if live and is_ours(live, move.world.stack) else []


def _bridge(guard: Guard) -> Obj | None:
    """Its spec."""
    rules, kind, copy, move = guard.controller.policies, guard.kind, guard.copy, guard.move
    if copy and guard.heir:
        # The copy goes to the routes, which leaves the heir the listener and one route of no consequence.
        routes = guard.inheriting if guard.is_heir_ready and rules.would_be_missed(kind, copy, guard.heir) else []
        refs = [_ref(route.kind.name, name_of(route.obj)) for route in routes]
        return copy["spec"] | {"targetRefs": refs} if refs else None
    if guard.wanted is None or guard.fault:
        # What it was a bridge to is gone, and a copy with no original stays in force.
        back = _ref(move.app.set_parent.kind, move.app.set_parent.name) | {"sectionName": move.target.name}
        return copy["spec"] | {"targetRefs": [back]} if copy and not guard.is_copy_on_listener else None
    wanted, idle = guard.wanted.policy, [_ref(HTTP_ROUTE.name, _name(move))]
    if copy is None or targets_of(copy) == idle:
        missed = guard.on_set and rules.would_be_missed(kind, guard.on_set, wanted)
        return wanted["spec"] | {"targetRefs": idle} if missed else None
    old, new = (rules.guards_in(kind, each) for each in (copy, wanted))
    added = {key: value for key, value in new.items() if key not in old}
    return copy["spec"] | added if old and added else None


def _out_of_reach(guard: Guard, route: Route) -> str:
    move = guard.move
    reached = (each for ref in route.live_parents for each in move.topology.reached_by(route, ref))
    if route.namespace != move.namespace:
        return "is in another namespace"
    if any(move.topology.served(route, each) for each in reached if not each.is_(move.target)):
        return "also serves another listener"
    return "merges a policy of its own with it" if guard.own_on(route) else ""


def _ref(kind: str, name: str) -> Obj:
    return {"group": GROUP, "kind": kind, "name": name}


def _name(move: Move) -> str:
    return f"certshift-bridge-{move.app.id}"


def _route(move: Move) -> Obj | None:
    return move.cluster.get(HTTP_ROUTE, move.namespace, _name(move))
