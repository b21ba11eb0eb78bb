"""`tls: disabled`: the app's routes move to the Gateway's HTTP listener, and both its HTTPS listeners go."""

from certshift.gateway.checks import gates, preconditions
from certshift.gateway.checks.writers import would_be_undone
from certshift.gateway.cutover import back
from certshift.gateway.cutover.forward import own_route
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Route
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.spec.records import Plaintext
from certshift.gateway.steps import cleanup, policies, routes
from certshift.gateway.steps.edits import RECORD, RESTORE, SWITCH, Ask
from certshift.gateway.steps.old_certificate import revive
from certshift.kube.objects import Obj, describe, dig
from certshift.kube.writes import Delete
from certshift.planning import Done, Hold, Step


def disable(move: Move) -> Step:
    http = _http_listener(move)
    if http is None:
        cause = f"{move.site.parent} has no HTTP listener for {move.hostname}"
        return Hold("NoHttpListener", cause, "add one that allows the app's routes")
    if move.old and move.under_way and (step := back.go_back(move, asked=False)):
        return step
    if (move.old or move.set or move.plaintext is None) and (hold := _obstacle(move, http)):
        return hold
    if move.plaintext is None and (move.source or move.set):
        saved = Plaintext(origin=move.origin, parents={route.key: route.parents for route in move.routes})
        return Ask(RECORD, "the Gateway write that saves the way back", plaintext=(move.plaintext_key, saved))

    def with_http(_: Move, route: Route) -> list[Obj]:
        there = any(http.named_by(ref, route.namespace) for ref in route.parents)
        return route.parents if there else [*route.parents, http.ref()]

    def http_alone(_: Move, route: Route) -> list[Obj]:
        kept = parents.on_set(move, route, with_http(move, route))
        return [ref for ref in kept if not parents.names_set(move, route, ref)]

    step = None
    if move.old or move.set:
        step = routes.settle(move, with_http, f"{http} too") or gates.routes_not_accepted(move, http) or _remove(move)
    return (
        step
        or preconditions.names_taken(move)
        or own_route(move, http.ref())
        or routes.settle(move, http_alone, str(http))
        or cleanup.everything(move)
        or Done("TlsDisabled", f"{move.hostname} is served without TLS by {http}, by status alone.", "disabled")
    )


def _remove(move: Move) -> Step | None:
    if move.old:
        return Ask(SWITCH, f"the Gateway write that removes listener {move.old.name}", remove=move.old.name)
    return cleanup.deleted("SetDeleted", [Delete(LISTENER_SET, move.set)] if move.set else [])


def enable(move: Move) -> Step:
    """Back to where the app was before, from where it goes on like any other."""
    saved = move.plaintext
    assert saved is not None
    if move.source and not (move.old or move.set or move.shared):
        message = f"the Gateway write that restores listener {move.source.name}"
        return preconditions.gateway_full(move) or revive(move) or Ask(RESTORE, message, restore=move.origin)
    move.routes = [route for route in move.topology.routes if route.key in saved.parents]

    def as_before(_: Move, route: Route) -> list[Obj]:
        before = saved.parents[route.key]
        return before if move.set or move.source is None else parents.on_gateway(move, route, before)

    forget = Ask(RECORD, "the Gateway write that ends `tls: disabled`", plaintext=(move.plaintext_key, None))
    return routes.settle(move, as_before, "its HTTPS listener") or forget


def _http_listener(move: Move) -> Listener | None:
    exact = [each for each in move.topology.claims(move.site.parent, move.hostname) if each.protocol == "HTTP"]
    return exact[0] if exact else move.covering("HTTP", 80) or move.covering("HTTP", None)


def _obstacle(move: Move, http: Listener) -> Hold | None:
    on_http = {kind for kind, _ in policies.scoped_to(move, http)}
    for kind, policy in policies.scoped_to(move, move.source) + policies.own_policies(move):
        if kind not in on_http:
            cause = f"{describe(policy)} guards the HTTPS listener, and no {kind.name} is aimed at {http}"
            return Hold("PolicyNotPortable", cause, "aim the policy at the app's routes, or delete it")
    for route in move.routes:
        if not move.topology.allows(http, route.kind.name, route.namespace):
            return Hold("NoHttpListener", f"The {http} does not allow {route}", "widen its allowedRoutes")
        if route.hosts_on(http) != {move.hostname} and not any(
            http.named_by(ref, route.namespace) for ref in route.parents
        ):
            cause = f"On {http}, {route} would also serve other hosts without TLS"
            return Hold("RouteNotPortable", cause, f"give the route the one hostname {move.hostname}")
    ours = {route.key for route in move.routes}
    for other in move.topology.virtual_hosts(http).get(move.hostname, []):
        filters = [each for rule in other.obj["spec"].get("rules") or [] for each in rule.get("filters") or []]
        if other.key not in ours and any(dig(each, "requestRedirect", "scheme") == "https" for each in filters):
            return Hold("RouteNotPortable", f"{other} redirects {move.hostname} to HTTPS", "delete that route first")
    return preconditions.namespace_missing(move) or would_be_undone(move) or preconditions.last_listener(move)
