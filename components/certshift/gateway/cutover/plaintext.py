"""`tls: disabled`: the app's routes move to the Gateway's HTTP listener, and both its HTTPS listeners go."""

from certshift.gateway.checks import gates, preconditions
from certshift.gateway.checks.writers import would_be_undone
from certshift.gateway.controllers.base import Controller, Way
from certshift.gateway.cutover import back, forward
from certshift.gateway.cutover.stage import Cutover, Goal, stage
from certshift.gateway.guards import holds as guards
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Route
from certshift.gateway.spec.api import ParentRef
from certshift.gateway.spec.records import Plaintext
from certshift.gateway.steps import cleanup, routes
from certshift.gateway.steps.edits import GatewayEdit, remove_listener, restore_listener
from certshift.gateway.steps.listener_set import delete_set, write_route
from certshift.gateway.steps.old_certificate import revive
from certshift.kube.objects import dig
from certshift.planning import Done, Hold, Reason, Step


@stage("find the HTTP listener")
def find_listener(cutover: Cutover) -> Step | None:
    move = cutover.move
    cause = f"{move.view.parent} has no HTTP listener for {move.hostname}"
    fix = "aim the policies of its HTTPS listener at a new name too, and then add an HTTP listener of that name for it"
    return None if _http_listener(move) else Hold("NoHttpListener", cause, fix)


@stage("end the move that was begun")
def end_move(cutover: Cutover) -> Step | None:
    return back.restore_routes.step(cutover) if cutover.move.old and cutover.move.under_way else None


@stage("move the routes to the HTTP listener")
def disable(cutover: Cutover) -> Step:
    move, http = cutover.move, _http_listener(cutover.move)
    assert http is not None
    has_tls = bool(move.old or move.app.set)
    if (has_tls or not move.plaintext) and (
        hold := precondition(move, cutover.controller) or cutover.schedule.no_room.get(move)
    ):
        return hold
    if needs_record(move):
        saved = Plaintext(origin=move.origin, parents={route.key: route.parents for route in move.routes})
        message = "the Gateway write that saves the way back"
        return GatewayEdit(Reason.RECORD_UPDATED, message, plaintext=(move.plaintext_key, saved))

    def with_http(_: Move, route: Route) -> list[ParentRef]:
        return route.parents if route.names(http) else [*route.parents, http.ref()]

    def http_alone(_: Move, route: Route) -> list[ParentRef]:
        kept = parents.on_set(move, route, with_http(move, route))
        return [ref for ref in kept if not parents.names_set(move, route, ref)]

    if has_tls:
        step = routes.restore(move, with_http, f"{http} too") or gates.routes_not_accepted(move, http)
        return step or (remove_listener(move.old) if move.old else delete_set(move))
    return (
        preconditions.names_taken(move)
        or write_route(move, http.ref())
        or routes.restore(move, http_alone, str(http))
        or cleanup.everything(move)
        or Done("TlsDisabled", f"{move.hostname} is served without TLS by {http}, by status alone.", "disabled")
    )


def needs_record(move: Move) -> bool:
    """A route that waits for a new app's set must find its way back to that set too."""
    return move.plaintext is None and bool(move.source or move.app.set or move.routes)


def saved_routes(move: Move) -> list[Route]:
    """Those that `tls: disabled` has taken to the HTTP listener, or is about to."""
    return [route for route in move.topology.routes if move.plaintext and route.key in move.plaintext.parents]


def needs_listener(move: Move) -> bool:
    return move.source_listener is not None and not (move.old or move.app.set or move.shared)


@stage("give the host TLS again")
def enable(cutover: Cutover) -> Step:
    """Back to where the app was before, from where it goes on like any other."""
    move, saved = cutover.move, cutover.move.plaintext
    assert saved is not None
    http, secure = _http_listener(move), move.source_listener or move.target
    if http and (hold := guards.would_lapse_between(move, cutover.controller, http, secure, opening_only=True)):
        return hold

    def as_before(_: Move, route: Route) -> list[ParentRef]:
        before = saved.parents[route.key]
        return before if move.app.set or move.source is None else parents.on_gateway(move, route, before)

    def on_both(_: Move, route: Route) -> list[ParentRef]:
        return route.parents if route.names(secure) else [*route.parents, secure.ref()]

    # The routes come first, so that the listener never accepts a connection without their guards.
    moved = saved_routes(move)
    attach = routes.restore(move, on_both, "its HTTPS listener too", moved)
    if move.origin and needs_listener(move):
        hold = preconditions.place_gone(move) or cutover.schedule.no_room.get(move)
        return hold or revive(move) or attach or restore_listener(move.origin)
    if move.source is None and cutover.goal is Goal.LISTENER_SET and (step := _serve_from_set(cutover, attach)):
        return step
    message = "the Gateway write that ends `tls: disabled`"
    forget = GatewayEdit(Reason.RECORD_UPDATED, message, plaintext=(move.plaintext_key, None))
    # A set that a killed run has left still has the host, so the routes return to it and not to the shared listener.
    first = attach if move.shared and not move.app.set else None
    leave_http = routes.restore(move, as_before, "its HTTPS listener", moved)
    # The routes' write could overtake the one that restored the listener.
    unready = gates.source_not_serving(move) if leave_http and move.old else None
    return first or unready or leave_http or forget


def _serve_from_set(cutover: Cutover, attach: Step | None) -> Step | None:
    """With no old listener to return to, the routes stay on the HTTP listener until the set serves."""
    move = cutover.move
    if move.app.set:
        return forward.admit.step(cutover) or attach or gates.set_not_serving(move)
    return (
        move.stop
        or forward.precondition(move, cutover.controller, cutover.schedule.known)
        or forward.get_certificate.step(cutover)
        or forward.admit.step(cutover)
        or attach
        or forward.make_new_set.step(cutover)
    )


def _http_listener(move: Move) -> Listener | None:
    exact = [each for each in move.topology.claims(move.view.parent, move.hostname) if each.protocol == "HTTP"]
    return exact[0] if exact else move.covering("HTTP", 80) or move.covering("HTTP", None)


def precondition(move: Move, controller: Controller) -> Hold | None:
    if (http := _http_listener(move)) is None:
        return None
    secure = move.target if move.on_set else move.source_listener
    if hold := guards.would_lapse_between(move, controller, secure, http) if secure else None:
        return hold
    if hold := controller.guard_would_lapse(move, Way.TO_PLAINTEXT):
        return hold
    for route in move.routes:
        if not move.topology.allows(http, route.kind.name, route.namespace):
            fix = f"add namespace {route.namespace}, and no other, to its allowedRoutes"
            return Hold("NoHttpListener", f"The {http} does not allow {route}", fix)
        if route.hosts_on(http) != {move.hostname} and not route.names(http):
            cause = f"On {http}, {route} would also serve other hosts without TLS"
            return Hold("RouteNotPortable", cause, f"give the route the one hostname {move.hostname}")
    ours = {route.key for route in move.routes}
    for other in move.topology.virtual_hosts(http).get(move.hostname, []):
        filters = [each for rule in other.obj["spec"].get("rules") or [] for each in rule.get("filters") or []]
        if other.key not in ours and any(dig(each, "requestRedirect", "scheme") == "https" for each in filters):
            fix = f"attach the app's routes to listener {http.name} too, and then take the host off that route"
            return Hold("RouteNotPortable", f"{other} redirects {move.hostname} to HTTPS", fix)
    return preconditions.namespace_missing(move) or preconditions.set_is_shared(move) or would_be_undone(move)
