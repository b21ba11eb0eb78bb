"""Which rewrite keeps a route serving on Envoy Gateway.

It takes a listed hostname away from a route on every listener but the one that declares it, and before 1.9.1 from both
of two that do. It leaves alone a route that lists none.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from certshift.gateway.controllers.envoy.kinds import EXTENSION_POLICY, SECURITY_POLICY
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites, hosts_at, matches_of, reached, wildcards_of
from certshift.gateway.observe.topology import Listener, Parent, Route, within
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.gateway.spec.records import Rewrite, SetRecord, record_key, under_own_key
from certshift.kube.objects import Obj, describe, labels_of

_MOST_HEADERS = _MOST_HOSTNAMES = 16
_EVERYTHING = {"path": {"type": "PathPrefix", "value": "/"}}


def choose_rewrites(move: Move) -> Rewrites:
    listed = [route for route in move.routes if (move.hostname in route.hostnames if move.shared else route.hostnames)]
    shared = {route.key: [each for each in _listeners(move, route) if not each.exact] for route in listed}
    places = [(route, listener) for route in listed for listener in shared[route.key]]
    if not places:
        return Rewrites(dict.fromkeys(shared, "bare"))
    unsafe = _tie(move) or _first(_no_host_match(move, *place) for place in places)
    unsafe = unsafe or _first(_tie_for_another_host(move, route) for route in listed if shared[route.key])
    form: Rewrite = "fenced"
    if not unsafe and (unsafe := _first(_shadowed(move, *place, "fenced") for place in places)) and move.shared:
        form, unsafe = "widened", _first(_shadowed(move, *place, "widened") for place in places)
    return Rewrites({key: form if found else "bare" for key, found in shared.items()}, unsafe)


def _listeners(move: Move, route: Route) -> list[Listener]:
    return [listener for ref in parents.on_both(move, route) for listener in reached(move, route, ref)]


def _first(faults: Iterable[str]) -> str:
    return next(filter(None, faults), "")


def _tie(move: Move) -> str:
    """A host match counts as one more header, so it would reorder two routes that match the same path."""
    paths = Counter(path for route in move.routes for path in _paths(route))
    return "two of its routes match the same path" if max(paths.values(), default=0) > 1 else ""


def _tie_for_another_host(move: Move, route: Route) -> str:
    """The match also counts on the listeners of the route's other hosts."""
    for listener in (each for each in _listeners(move, route) if each.exact and each.hostname != move.hostname):
        for other in move.topology.virtual_hosts(listener).get(listener.hostname, []):
            if other.key != route.key and _paths(other) & _paths(route):
                return f"{route} and {other} match the same path on {listener}"
    return ""


def _paths(route: Route) -> set[str]:
    return {repr(each.get("path", each.get("method"))) for each in matches_of(route)}


def _no_host_match(move: Move, route: Route, listener: Listener) -> str:
    hosts = hosts_at(move, route, listener)
    if listener.gateway != move.view.parent or not all(Parent.named_by(ref, "").kind for ref in route.parents):
        return f"{route} also serves other hosts outside this Gateway"
    if any(host.startswith("*") for host in hosts):
        return f"{route} serves a wildcard on {listener}"
    for match in matches_of(route):
        names = [header["name"].lower() for header in match.get("headers") or []]
        if "host" in names or len(names) >= _MOST_HEADERS:
            return f"{route} has no room for a match on the host header"
    for host in set(route.hostnames) - hosts:
        if not within(host, listener.hostname):
            continue
        if not _came_from(move, host, listener):
            return f"{route} would answer for {host} on {listener}, past that host's own listener"
        if policy := next(_passed_by(move, route, host, listener), None):
            return f"{route} would answer for {host} on {listener}, past {describe(policy)}"
    return ""


def _passed_by(move: Move, route: Route, host: str, listener: Listener) -> Iterator[Obj]:
    """What guards a host that has left the listener, and is not there: on its other routes, or on its set alone."""
    survey = move.view.survey
    for own in move.topology.claims(listener.gateway, host, listener.port):
        found = [*survey.policies_on(own.parent, own.name), *survey.policies_on(own.parent)]
        found = [each for each in found if APP_LABEL not in labels_of(each[1])]
        for other in (each for each in move.topology.attached(own) if each.key != route.key):
            found += [each for each in survey.policies_on_route(other.obj) if each not in survey.on_whole(route.obj)]
        yield from (policy for kind, policy in found if kind in (SECURITY_POLICY, EXTENSION_POLICY))


def _came_from(move: Move, host: str, listener: Listener) -> bool:
    claims = {claim.parent: claim.name for claim in move.topology.claims(listener.gateway, host, listener.port)}
    sets = (each for each in move.topology.sets[listener.gateway] if Parent.of(each) in claims)
    records = [SetRecord.peek(under_own_key(each, record_key(claims[Parent.of(each)]))) for each in sets]
    return any(record and record.origin and record.origin.listener["name"] == listener.name for record in records)


def _shadowed(move: Move, route: Route, listener: Listener, form: Rewrite) -> str:
    """Why the rewritten route would lose requests to another route on a shared listener, or take that one's."""
    hosts = hosts_at(move, route, listener)
    homes = {listener.hostname} if form == "fenced" else set(wildcards_of(route))
    if form == "widened" and (len(route.hostnames) + len(homes) > _MOST_HOSTNAMES or "*." in homes):
        return f"{route} has no room for a wildcard hostname"
    ours = {each.key for each in move.routes}
    vhosts = move.topology.virtual_hosts(listener)
    if move.shared and listener.is_(move.source_listener):
        # On the way back the routes are not there yet, and the form must not change as they arrive.
        vhosts = vhosts | {move.hostname: [each for each in move.routes if move.hostname in each.hostnames]}
    for vhost, routes in vhosts.items():
        others = [each for each in routes if each.key != route.key and not each.is_solver]
        if form == "widened":
            # Rewritten along with this one, or for a host that stays where it is and has no tie for the match to turn.
            stays = vhost in hosts - {move.hostname}
            others = [each for each in others if each.key not in ours and (not stays or _paths(each) & _paths(route))]
        if not others or not any(within(host, vhost) for host in hosts):
            continue
        if vhost not in homes:
            return f"{others[0]} also serves {vhost} on {listener}"
        kept_from = move.routes if form == "widened" else [route]
        takes_all = any(
            match in (_EVERYTHING, {}) for each in kept_from if each.hostnames for match in matches_of(each)
        )
        if not takes_all or any(match != _EVERYTHING for each in others for match in matches_of(each)):
            return f"{others[0]} would get some of its requests on {listener}"
    return ""
