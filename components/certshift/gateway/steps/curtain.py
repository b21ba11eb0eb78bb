"""Attaching a guarded route to a listener that is live without that guard.

Connections that are already open would reach the route unguarded. So a curtain goes up first: a route with no backend
that outranks each of its matches. It comes down once the proxy has ended those connections.
"""

from collections.abc import Iterator
from dataclasses import replace

from certshift.gateway.checks.gates import gateway_unseen, route_condition
from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Route
from certshift.gateway.spec.kinds import HTTP_ROUTE, ROUTE_KINDS
from certshift.gateway.spec.manifests import CURTAIN_LABEL
from certshift.gateway.steps.drain import DRAIN_MARGIN_SECONDS, drain_seconds
from certshift.gateway.steps.edits import GatewayEdit
from certshift.kube.objects import Obj, labels_of, name_of, without_nulls
from certshift.kube.writes import Create, Delete, Patch, Write, ensure, manifest
from certshift.planning import Act, Decision, Done, Hold, Reason, Step, Wait
from certshift.planning.commits import is_for_git
from certshift.planning.records import is_ours, owned_labels
from certshift.values import short_hash

# Header matches rank by their number. The capitals keep these apart from a route's own match on `host`.
_ANY_REQUEST = {"type": "RegularExpression", "name": "HOST", "value": ".+"}
_NO_REQUEST = {"type": "Exact", "name": "HOST", "value": "certshift.invalid"}


def around(move: Move, controller: Controller, decision: Decision) -> Decision:
    """The decision, with the curtains that its step needs, or the wait for those that are up."""
    step = decision.step
    if isinstance(step, Act) and (arrivals := list(_arrivals(move, controller, step))):
        return replace(decision, step=_with_curtains(move, controller, step, arrivals))
    if isinstance(step, GatewayEdit) and step.urgent:
        return replace(decision, step=replace(step, first=[*step.first, *_left_behind(move, controller)]))
    curtains = of_app(move)
    lifting = _lift(move, controller, curtains, step) if curtains else None
    return replace(decision, step=lifting, finishing=True, critical=True, probed=False) if lifting else decision


def of_app(move: Move) -> list[Route]:
    ours = (each for each in move.topology.curtains if is_ours(each.obj, move.world.stack))
    return [each for each in ours if labels_of(each.obj)[CURTAIN_LABEL] == move.app.id]


def is_idle(curtain: Route) -> bool:
    return _NO_REQUEST in curtain.obj["spec"]["rules"][0]["matches"][0]["headers"]


def _arrivals(move: Move, controller: Controller, act: Act) -> Iterator[tuple[Write, Route, Listener]]:
    """Each route as it will read, with each listener that it is not on now. One with no backend opens nothing."""
    for write in act.writes:
        rules = write.obj["spec"].get("rules") if write.kind.name in ROUTE_KINDS else None
        if isinstance(write, Delete) or not any(rule.get("backendRefs") for rule in rules or []):
            continue
        changes = write.changes.get("spec", {}) if isinstance(write, Patch) else {}
        before, after = _as_it_reads(write.obj), _as_it_reads(write.obj | {"spec": write.obj["spec"] | changes})
        for listener in _listeners(move, controller, after):
            if isinstance(write, Create) or not _is_on(move, controller, before, listener):
                yield write, after, listener


def _with_curtains(move: Move, controller: Controller, act: Act, arrivals: list[tuple[Write, Route, Listener]]) -> Act:
    first: list[Write] = []
    for write, route, listener in arrivals:
        # No run follows a merge, so a commit's host is not kept down. Its curtain takes no request, and only brings
        # the listener's guards into force ahead of the route.
        idle = is_for_git(write) and listener.exact
        first += _put_up(move, controller, route, listener, _NO_REQUEST if idle else _ANY_REQUEST)
    if not first:
        return act
    message = "made a curtain, so that no open connection gets past a guard"
    if any(map(is_for_git, act.writes)):
        return Act("CurtainMade", message, first)
    return replace(act, message=f"{message}, and {act.message}", writes=[*first, *act.writes])


def _left_behind(move: Move, controller: Controller) -> Iterator[Write]:
    """A listener that was put back with no routes is removed. Its connections would get those of its next return."""
    for route in (_as_it_reads(each.obj) for each in move.routes):
        if move.old and not move.by_commit and not _is_on(move, controller, route, move.old):
            yield from _put_up(move, controller, route, move.old, _ANY_REQUEST)


def _put_up(move: Move, controller: Controller, route: Route, listener: Listener, header: Obj) -> list[Write]:
    if not _lacks_guard(move, controller, route, listener):
        return []
    to_https = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "port": move.port}}
    reply = {"filters": [to_https]} if listener.protocol == "HTTP" and route.kind is HTTP_ROUTE else {}
    rules = [
        {"matches": [each | {"headers": [*each.get("headers", []), header]} for each in rule.get("matches") or [{}]]}
        | reply
        for rule in route.obj["spec"]["rules"]
    ]
    spec = {"parentRefs": [listener.ref()], "hostnames": route.hostnames or None, "rules": rules}
    labels, name = owned_labels(move.world.stack) | {CURTAIN_LABEL: move.app.id}, _name(route, listener)
    wanted = manifest(route.kind, route.namespace, name, {"labels": labels}, spec=spec)
    return ensure(route.kind, move.cluster.get(route.kind, route.namespace, name), wanted)


def _lacks_guard(move: Move, controller: Controller, route: Route, listener: Listener) -> bool:
    if not (missing := controller.guards_on(route, listener)):
        return False
    curtained = {name_of(each.obj) for each in move.topology.curtains}
    for other in (_as_it_reads(each.obj) for each in move.topology.attached(listener)):
        if _is_on(move, controller, other, listener) and _name(other, listener) not in curtained:
            missing -= controller.guards_on(other, listener)
    return bool(missing)


def _lift(move: Move, controller: Controller, curtains: list[Route], step: Step) -> Act | Wait | None:
    routes = [_as_it_reads(each.obj) for each in move.routes]
    behind = {_name(route, each): (route, each) for route in routes for each in _listeners(move, controller, route)}
    due = [
        each for each in curtains if name_of(each.obj) in behind or not move.topology.reached_by(each, *each.parents)
    ]
    # One that was left by a run that died has its route's hostnames, and would shadow the app whose turn it is.
    stopped = isinstance(step, Hold) or step.reason == Reason.ROUTE_BUSY
    if not (due or isinstance(step, Done) or (stopped and not move.by_commit)):
        return None  # Their routes may still come.
    seconds, waited = drain_seconds(move.view, controller), move.waited(Reason.CURTAIN_UP)
    if not all(map(is_idle, due)) and waited <= seconds + DRAIN_MARGIN_SECONDS:
        for route, listener in (behind[name_of(each.obj)] for each in due if name_of(each.obj) in behind):
            if not waited and route_condition(route, listener) is None:
                return Wait(Reason.ROUTE_PENDING, f"the controller has not yet judged {route} on {listener.parent}")
        message = f"{seconds:g}s for the proxy to end the connections that would get past a guard of {move.hostname}"
        return (None if waited else gateway_unseen(move.view)) or Wait(Reason.CURTAIN_UP, message)
    spent = due or curtains
    return Act(
        "CurtainDeleted", f"deleted {', '.join(map(str, spent))}", [Delete(each.kind, each.obj) for each in spent]
    )


def _as_it_reads(route: Obj) -> Route:
    """Not as its author means it, which the record on it would say."""
    return Route(route | {"metadata": route["metadata"] | {"annotations": {}}, "spec": without_nulls(route["spec"])})


def _listeners(move: Move, controller: Controller, route: Route) -> list[Listener]:
    """One that loses its host to another counts too, since that other may be broken."""
    named = dict.fromkeys(each for ref in route.parents for each in move.topology.reached_by(route, ref))
    admitted = (each for each in named if each in move.topology.claims(move.view.parent, each.hostname, each.port))
    return [each for each in admitted if _is_on(move, controller, route, each)]


def _is_on(move: Move, controller: Controller, route: Route, listener: Listener) -> bool:
    named = any(listener.named_by(ref, route.namespace) for ref in route.parents)
    return named and bool(move.topology.served(route, listener)) and not controller.loses_host(route, listener)


def _name(route: Route, listener: Listener) -> str:
    return f"certshift-curtain-{short_hash(f'{route} {listener}')}"
