"""Attaching a guarded route to a listener that is live without that guard.

Connections that are already open would reach the route unguarded. So a curtain goes up first: a route with no backend
that outranks each of its matches. It comes down once the proxy has ended those connections.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from certshift.gateway.checks.gates import gateway_unseen, not_judged, route_condition
from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import matches_with
from certshift.gateway.observe.topology import Listener, Route
from certshift.gateway.spec.kinds import HTTP_ROUTE, ROUTE_KINDS
from certshift.gateway.spec.manifests import CURTAIN_LABEL
from certshift.gateway.steps.drain import drain_seconds, too_long, waited_out
from certshift.gateway.steps.edits import HEAD_START_SECONDS, GatewayEdit
from certshift.kube.objects import Obj, annotations_of, labels_of, name_of, without_nulls
from certshift.kube.writes import Create, Delete, Patch, Write, annotate, ensure, manifest
from certshift.planning import Act, Decision, Done, Hold, Reason, Step, Wait
from certshift.planning.commits import is_for_git
from certshift.planning.records import is_ours, owned_labels
from certshift.values import short_hash

# Header matches rank by their number. The capitals keep these apart from a route's own match on `host`.
_ANY_REQUEST = {"type": "RegularExpression", "name": "HOST", "value": ".+"}
_NO_REQUEST = {"type": "Exact", "name": "HOST", "value": "certshift.invalid"}
_DRAINED = "certshift.io/drained"
_MADE = "made a curtain, so that no open connection gets past a guard"
_FITS_ANY_RUN_SECONDS = 60
"""A step that is finishing may run this long past the timeout."""


def around(move: Move, controller: Controller, decision: Decision) -> Decision:
    """The decision, with the curtains that its step needs, or the wait for those that are up."""
    step = decision.step
    if isinstance(step, GatewayEdit) and step.remove and (freeing := _before_freeing(move, controller, step)):
        return replace(decision, step=freeing)
    if isinstance(step, GatewayEdit) and step.urgent:
        return replace(decision, step=_before_removal(move, controller) or step)
    if isinstance(step, Act) and (arriving := _before_arrival(move, controller, step)):
        return replace(decision, step=arriving, rollback=None if isinstance(arriving, Hold) else decision.rollback)
    lifting = _lift(move, controller, step) if move.topology.curtains else None
    if not lifting and move.follows_within(Reason.CURTAIN_DELETED, HEAD_START_SECONDS):
        lifting = Wait(Reason.CURTAIN_DELETED, "a moment, for the controller to see the curtain go")
    return replace(decision, step=lifting, finishing=True, critical=True, probed=False) if lifting else decision


def of_app(move: Move) -> list[Route]:
    ours = (each for each in move.topology.curtains if is_ours(each.obj, move.world.stack))
    return [each for each in ours if labels_of(each.obj)[CURTAIN_LABEL] == move.app.id]


def is_idle(curtain: Route) -> bool:
    return _NO_REQUEST in curtain.obj["spec"]["rules"][0]["matches"][0]["headers"]


def deleted(curtains: Sequence[Route]) -> Act | None:
    writes = [Delete(each.kind, each.obj) for each in curtains]
    return Act(Reason.CURTAIN_DELETED, f"deleted {', '.join(map(str, curtains))}", writes) if writes else None


def _before_arrival(move: Move, controller: Controller, act: Act) -> Step | None:
    """None unless the step puts a route on a listener now, or needs a curtain before its commit."""
    direct = list(takewhile(lambda write: not is_for_git(write), act.writes))
    arrivals = [each for write in direct or act.writes for each in _arrivals(move, controller, write)]
    first: list[Write] = []
    for route, listener in arrivals:
        # No run follows a merge, so a commit's host is not kept down. Its curtain takes no request, and only brings
        # the listener's guards into force ahead of the route.
        idle = not direct and listener.exact
        first += _put_up(move, controller, route, listener, _NO_REQUEST if idle else _ANY_REQUEST)
    if not arrivals:
        return None
    if not first:
        return act if direct else _before_commit(move, controller)
    if hold := _too_long(move, controller, arrivals[0][1]):
        return hold
    if not direct:
        return replace(act, reason=Reason.CURTAIN_MADE, message=_MADE, writes=first)
    return replace(act, message=f"{_MADE}, and {act.message}", writes=[*first, *act.writes])


def _before_commit(move: Move, controller: Controller) -> Wait | Act | None:
    """A commit may be merged at once, so it waits out the connections that are older than an idle curtain.

    `patch` has no memory of a run, so the end of that wait is noted on the curtain.
    """
    fresh = [each for each in of_app(move) if is_idle(each) and _DRAINED not in annotations_of(each.obj)]
    if not fresh:
        return None
    for curtain in fresh:
        if any(
            route_condition(curtain, each) is None for each in move.topology.reached_by(curtain, curtain.parents[0])
        ):
            return not_judged(curtain)
    notes = [annotate(each.kind, each.obj, {_DRAINED: "true"}) for each in fresh]
    message = f"noted that the connections older than the curtain of {move.hostname} have ended"
    return _draining(move, controller) or Act(Reason.CURTAIN_UP, message, notes, announced=False)


def _draining(move: Move, controller: Controller) -> Wait | None:
    seconds = drain_seconds(move.view, controller)
    message = f"{seconds:g}s for the proxy to end the connections that would get past a guard of {move.hostname}"
    return None if waited_out(move, Reason.CURTAIN_UP, seconds) else Wait(Reason.CURTAIN_UP, message)


def _too_long(move: Move, controller: Controller, listener: Listener) -> Hold | None:
    seconds = drain_seconds(move.view, controller)
    return too_long(move, listener, seconds) if seconds > _FITS_ANY_RUN_SECONDS else None


def _arrivals(move: Move, controller: Controller, write: Write) -> Iterator[tuple[Route, Listener]]:
    """A route as it will read, with each listener that it is not on now. One with no backend opens nothing."""
    rules = write.obj["spec"].get("rules") if write.kind.name in ROUTE_KINDS else None
    if isinstance(write, Delete) or not any(rule.get("backendRefs") for rule in rules or []):
        return
    changes = write.changes.get("spec", {}) if isinstance(write, Patch) else {}
    before, after = _as_it_reads(write.obj), _as_it_reads(write.obj | {"spec": write.obj["spec"] | changes})
    for listener in dict.fromkeys(each for ref in after.parents for each in move.topology.reached_by(after, ref)):
        # One that loses its host to another counts too, since that other may be broken.
        admitted = listener in move.topology.claims(move.view.parent, listener.hostname, listener.port)
        was_on = not isinstance(write, Create) and _is_on(move, controller, before, listener)
        if admitted and not was_on and _is_on(move, controller, after, listener):
            yield after, listener


def _before_freeing(move: Move, controller: Controller, edit: GatewayEdit) -> Step | None:
    """A listener with no certificate lets the set serve, but keeps routes off it until it is removed."""
    listener = move.live_target
    if not (move.old and listener and move.admitted and move.view.lacks_certificate(move.old)):
        return None
    writes: list[Write] = []
    for route in (_as_it_reads(each.obj) for each in move.topology.attached(listener)):
        if controller.loses_host(route, listener):
            # An idle curtain must be in force before the merge, so it lists no host that it could lose.
            bare = Route(route.obj | {"spec": route.obj["spec"] | {"hostnames": []}})
            form, header = (bare, _NO_REQUEST) if edit.by_commit else (route, _ANY_REQUEST)
            writes += _put_up(move, controller, form, listener, header)
    if writes:
        return _too_long(move, controller, listener) or Act(Reason.CURTAIN_MADE, _MADE, writes)
    if edit.by_commit:
        return _before_commit(move, controller)
    # The Gateway's write could overtake the curtain's.
    here = (each for each in of_app(move) if listener.named_by(each.parents[0], each.namespace))
    unseen = next((each for each in here if route_condition(each, listener) is None), None)
    return not_judged(unseen) if unseen else None


def _before_removal(move: Move, controller: Controller) -> Act | None:
    """A listener was put back with no routes. Its connections outlast it, and would get those of its next return."""
    if move.old is None or move.by_commit or move.was_refused(Reason.CURTAIN_MADE):
        return None
    routes = (_as_it_reads(each.obj) for each in move.routes)
    off = (route for route in routes if not _is_on(move, controller, route, move.old))
    writes = [write for route in off for write in _put_up(move, controller, route, move.old, _ANY_REQUEST)]
    return Act(Reason.CURTAIN_MADE, _MADE, writes, optional=True) if writes else None


def _put_up(move: Move, controller: Controller, route: Route, listener: Listener, header: Obj) -> list[Write]:
    if not _lacks_guard(move, controller, route, listener):
        return []
    to_https = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "port": move.port}}
    reply = {"filters": [to_https]} if listener.protocol == "HTTP" and route.kind is HTTP_ROUTE else {}
    rules = [{"matches": matches_with(rule, header)} | reply for rule in route.obj["spec"]["rules"]]
    spec = {"parentRefs": [listener.ref()], "hostnames": route.hostnames or None, "rules": rules}
    name = _name(route, listener)
    live = move.cluster.get(route.kind, route.namespace, name)
    # The hosts of one route share its curtain, which stays the first one's.
    metadata = {} if live else {"labels": owned_labels(move.world.stack) | {CURTAIN_LABEL: move.app.id}}
    return ensure(route.kind, live, manifest(route.kind, route.namespace, name, metadata, spec=spec))


def _lacks_guard(move: Move, controller: Controller, route: Route, listener: Listener) -> bool:
    if not (missing := controller.guards_on(route, listener)):
        return False
    curtained = {name_of(each.obj) for each in move.topology.curtains}
    for other in _routes_on(move, controller, listener):
        if _name(other, listener) not in curtained:
            missing -= controller.guards_on(other, listener)
    return bool(missing)


def _lift(move: Move, controller: Controller, step: Step) -> Act | Wait | None:
    own, keys = of_app(move), {route.key for route in move.routes}
    due, pending = [], None
    for curtain in move.topology.curtains:
        listener = next(iter(move.topology.reached_by(curtain, curtain.parents[0])), None)
        if listener is None:
            due += [curtain] if curtain in own else []
            continue
        for route in _routes_on(move, controller, listener):
            if _name(route, listener) == name_of(curtain.obj) and (curtain in own or route.key in keys):
                due.append(curtain)
                if route_condition(route, listener) is None:
                    pending = not_judged(f"{route} on {listener}")
    if not due:
        # Their routes may still come. If another app has the turn, they would shadow its routes.
        given_up = isinstance(step, Done) or (isinstance(step, Hold) and not move.by_commit)
        return deleted(own) if given_up or step.reason == Reason.ROUTE_BUSY else None
    if all(map(is_idle, due)) or not (draining := _draining(move, controller)):
        return deleted(due)
    return (None if move.waited(Reason.CURTAIN_UP) else pending or gateway_unseen(move.view)) or draining


def _routes_on(move: Move, controller: Controller, listener: Listener) -> list[Route]:
    routes = (_as_it_reads(each.obj) for each in move.topology.attached(listener))
    return [route for route in routes if _is_on(move, controller, route, listener)]


def _as_it_reads(route: Obj) -> Route:
    """Not as its author means it, which the record on it would say."""
    return Route(route | {"metadata": route["metadata"] | {"annotations": {}}, "spec": without_nulls(route["spec"])})


def _is_on(move: Move, controller: Controller, route: Route, listener: Listener) -> bool:
    served = route.names(listener) and move.topology.served(route, listener)
    return bool(served) and not controller.loses_host(route, listener)


def _name(route: Route, listener: Listener) -> str:
    return f"certshift-curtain-{short_hash(f'{route} {listener}')}"
