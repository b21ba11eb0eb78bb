"""Masking a route's hostnames, so that it keeps serving while two listeners claim its host.

Envoy Gateway takes a listed hostname away from a route on every listener but the one that declares it, and before 1.9.1
from both of two that do. It leaves alone a route that lists none. There are three masks:

- bare: no hostnames. Safe when each parent is one listener for one exact host.
- fenced: no hostnames, and every match also asks for the `host` header. For a route on a shared listener.
- widened: the same fence, with a wildcard added to the hostnames. For several routes of one host on a shared listener,
  since a fenced route would be shadowed for as long as its neighbour still listed the host.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from certshift.certs.material import wildcard_for
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Parent, Route, within
from certshift.gateway.spec.records import Mask, SetRecord
from certshift.kube.objects import Obj, dig

_FENCE_PREFIX = "(?i)(?P<certshift>"
_MOST_HEADERS = _MOST_HOSTNAMES = 16
_EVERYTHING = {"path": {"type": "PathPrefix", "value": "/"}}


@dataclass(frozen=True)
class Masks:
    by_route: dict[str, Mask]
    obstacle: str = ""
    """Why the routes cannot be masked safely, if they cannot."""

    @property
    def fence(self) -> Mask | None:
        return next((mask for mask in self.by_route.values() if mask != "bare"), None)


def choose_masks(move: Move) -> Masks:
    listed = [route for route in move.routes if _loses_host(move, route)]
    shared = {route.key: [each for each in _listeners(move, route) if not each.exact] for route in listed}
    fenced = [route for route in listed if shared[route.key]]
    if not fenced:
        return Masks(dict.fromkeys(shared, "bare"))
    places = [(route, listener) for route in fenced for listener in shared[route.key]]
    obstacle = _tie(move) or _first(_unfenceable(move, *place) for place in places)
    mask: Mask = "fenced"
    if not obstacle and (obstacle := _first(_shadowed(move, *place, "fenced") for place in places)) and move.shared:
        mask, obstacle = "widened", _first(_shadowed(move, *place, "widened") for place in places)
    return Masks({key: mask if found else "bare" for key, found in shared.items()}, obstacle)


def masked_spec(move: Move, route: Route, mask: Mask) -> Obj:
    hostnames = list(dict.fromkeys(route.hostnames + _wildcards(route))) if mask == "widened" else []
    rules = plain_rules(route) if mask == "bare" else _fenced_rules(route)
    return {"hostnames": hostnames, "parentRefs": _pinned(move, route), "rules": rules}


def plain_rules(route: Route) -> list[Obj]:
    """The route's rules without a fence, including any that its author has changed since."""
    rules = []
    for rule in route.obj["spec"].get("rules") or []:
        matches = [_unfenced(match) for match in rule.get("matches") or []]
        changed = matches != (rule.get("matches") or [])
        rules.append(_with(rule, "matches", [] if matches == [{}] else matches) if changed else rule)
    return rules


def _unfenced(match: Obj) -> Obj:
    headers = match.get("headers") or []
    kept = [header for header in headers if not header["value"].startswith(_FENCE_PREFIX)]
    return match if kept == headers else _with(match, "headers", kept)


def _with(obj: Obj, key: str, value: list[Obj]) -> Obj:
    return obj | {key: value} if value else {name: item for name, item in obj.items() if name != key}


def _fenced_rules(route: Route) -> list[Obj]:
    hosts = "|".join(re.escape(host).replace(r"\*", ".+") for host in route.hostnames)
    fence = {"type": "RegularExpression", "name": "host", "value": f"{_FENCE_PREFIX}{hosts})(:[0-9]+)?"}
    return [
        rule
        | {"matches": [each | {"headers": [*each.get("headers", []), fence]} for each in rule.get("matches") or [{}]]}
        for rule in plain_rules(route)
    ]


def _loses_host(move: Move, route: Route) -> bool:
    return move.hostname in route.hostnames if move.shared else bool(route.hostnames)


def _reached(move: Move, route: Route, ref: Obj) -> list[Listener]:
    """The listeners where this ref serves something, counting both ends of the move."""
    ends = [end for end in (move.source, move.target) if end and end.named_by(ref, route.namespace)]
    others = [each for each in move.topology.reached_by(route, ref) if not any(map(each.is_, ends))]
    return ends + [each for each in others if _hosts(move, route, each)]


def _hosts(move: Move, route: Route, listener: Listener) -> set[str]:
    """The route's hosts on a listener, with the app's host at its source whichever end serves it now."""
    hosts = move.topology.served(route, listener)
    if listener.is_(move.source):
        return hosts | (route.hosts_on(listener) & {move.hostname})
    return hosts - {move.hostname} if (listener.gateway, listener.port) == (move.site.parent, move.port) else hosts


def _listeners(move: Move, route: Route) -> list[Listener]:
    return [listener for ref in parents.on_both(move, route) for listener in _reached(move, route, ref)]


def _pinned(move: Move, route: Route) -> list[Obj]:
    """One ref for each listener that serves the route now. With no hostnames it would attach to all that it names."""
    pinned: dict[tuple[Parent, str], Obj] = {}
    for ref in parents.on_both(move, route):
        parent = Parent.named_by(ref, route.namespace)
        if not parent.kind:
            pinned[parent, repr(ref)] = ref
        for listener in _reached(move, route, ref):
            pinned.setdefault((parent, listener.name), ref | {"sectionName": listener.name})
    return list(pinned.values())


def _wildcards(route: Route) -> list[str]:
    return [wildcard_for(host) for host in route.hostnames]


def _matches(route: Route) -> list[Obj]:
    return [match for rule in plain_rules(route) for match in rule.get("matches") or [{}]]


def _first(obstacles: Iterable[str]) -> str:
    return next(filter(None, obstacles), "")


def _tie(move: Move) -> str:
    """A fence counts as one more header, so it would reorder two routes that match the same path."""
    paths = Counter(
        path
        for route in move.routes
        for path in {repr(each.get("path", each.get("method"))) for each in _matches(route)}
    )
    return "two of its routes match the same path" if max(paths.values(), default=0) > 1 else ""


def _unfenceable(move: Move, route: Route, listener: Listener) -> str:
    hosts = _hosts(move, route, listener)
    if listener.gateway != move.site.parent or not all(Parent.named_by(ref, "").kind for ref in route.parents):
        return f"{route} also serves other hosts outside this Gateway"
    if any(host.startswith("*") for host in hosts):
        return f"{route} serves a wildcard on {listener}"
    for match in _matches(route):
        names = [header["name"].lower() for header in match.get("headers") or []]
        if "host" in names or len(names) >= _MOST_HEADERS:
            return f"{route} has no room for a match on the host header"
    for host in set(route.hostnames) - hosts:
        if within(host, listener.hostname) and not _came_from(move, host, listener):
            return f"{route} would answer for {host} on {listener}, past that host's own listener"
    return ""


def _came_from(move: Move, host: str, listener: Listener) -> bool:
    claims = {claim.parent for claim in move.topology.claims(listener.gateway, host, listener.port)}
    records = [SetRecord.read(each) for each in move.topology.sets[listener.gateway] if Parent.of(each) in claims]
    return any(record and record.origin and record.origin.listener["name"] == listener.name for record in records)


def _shadowed(move: Move, route: Route, listener: Listener, mask: Mask) -> str:
    """Why the masked route would lose requests to another route on a shared listener, or take that one's."""
    hosts = _hosts(move, route, listener)
    homes = {listener.hostname} if mask == "fenced" else set(_wildcards(route))
    if mask == "widened" and (len(route.hostnames) + len(homes) > _MOST_HOSTNAMES or "*." in homes):
        return f"{route} has no room for a wildcard hostname"
    ours = {each.key for each in move.routes}
    vhosts = move.topology.virtual_hosts(listener)
    if move.shared and listener.is_(move.source):
        # On the way back the routes are not there yet, and the mask must not change as they arrive.
        vhosts = vhosts | {move.hostname: [each for each in move.routes if move.hostname in each.hostnames]}
    for vhost, routes in vhosts.items():
        others = [each for each in routes if each.key != route.key and not each.is_solver]
        if mask == "widened":
            # Masked along with this one, or for a host that stays where it is.
            others = [each for each in others if each.key not in ours and vhost not in hosts - {move.hostname}]
        if not others or not any(within(host, vhost) for host in hosts):
            continue
        if vhost not in homes:
            return f"{others[0]} also serves {vhost} on {listener}"
        kept_from = move.routes if mask == "widened" else [route]
        takes_all = any(match in (_EVERYTHING, {}) for each in kept_from if each.hostnames for match in _matches(each))
        if not takes_all or any(match != _EVERYTHING for each in others for match in _matches(each)):
            return f"{others[0]} would get some of its requests on {listener}"
    return ""


def probe_paths(move: Move) -> list[str]:
    """One path from each route, since each may have policies of its own."""
    paths = []
    for route in move.routes:
        plain = (match["path"] for match in _matches(route) if dig(match, "path", "type") in ("PathPrefix", "Exact"))
        paths.append(min((path["value"] for path in plain), key=len, default="/"))
    return sorted(set(paths), key=lambda path: (len(path), path))[:3] or ["/"]
