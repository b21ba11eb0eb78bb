"""Rewriting a route for the length of a move, so that it keeps serving while two listeners claim its host.

The record on the route calls the three forms:

- bare: no hostnames. Safe when each parent is one listener for one exact host.
- fenced: no hostnames, and every match also asks for the `host` header. For a route on a shared listener.
- widened: the same host match, with a wildcard added to the hostnames. For several routes of one host on a shared
  listener, since a route with no hostnames would be shadowed for as long as its neighbour still listed the host.
"""

import re
from dataclasses import dataclass
from typing import Any

from certshift.certs.material import wildcard_for
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Parent, Route
from certshift.gateway.spec.api import ParentRef, RouteMatch, RouteRule
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.manifests import SET_LISTENER
from certshift.gateway.spec.records import Rewrite
from certshift.kube.objects import Obj, dig

_MATCH_PREFIX = "(?i)(?P<certshift>"


@dataclass(frozen=True)
class Rewrites:
    by_route: dict[str, Rewrite]
    unsafe: str = ""
    """Why the routes cannot be rewritten safely, if they cannot."""
    done_without: bool = False
    """No rewrite is safe, but this controller lets the listener that wins a conflict serve as if it were alone."""

    @property
    def host_match(self) -> Rewrite | None:
        return next((form for form in self.by_route.values() if form != "bare"), None)


NO_REWRITES = Rewrites({})


def rewritten_spec(move: Move, route: Route, form: Rewrite) -> Obj:
    hostnames = list(dict.fromkeys(route.hostnames + wildcards_of(route))) if form == "widened" else []
    rules = plain_rules(route) if form == "bare" else _host_matched_rules(route)
    return {"hostnames": hostnames, "parentRefs": _pinned(move, route), "rules": rules}


def is_shared_as(move: Move, route: Route, form: Rewrite | None) -> bool:
    """Whether a commit's rewrite for other hosts too has all that this one needs, which may be no form at all."""
    record, live = route.record, route.live_parents
    if not (move.by_commit and record and (record.guests or not move.rewrote(route))):
        return False
    if (record.masked_hostnames, record.masked_parents) != (route.live_hostnames, live):
        return False
    if form is None:
        return parents.has_set_ref(move, route) and parents.has_source_ref(move, route)
    wanted = rewritten_spec(move, route, form)
    same = move.rewrote(route) and all(
        (route.obj["spec"].get(key) or []) == wanted[key] for key in ("hostnames", "rules")
    )
    return same and all(ref in live for ref in wanted["parentRefs"])


def plain_rules(route: Route) -> list[RouteRule]:
    """The route's rules without the host match, including any that its author has changed since."""
    rules = []
    for rule in route.obj["spec"].get("rules") or []:
        matches = [_without_host_match(match) for match in rule.get("matches") or []]
        changed = matches != (rule.get("matches") or [])
        rules.append(_with(rule, "matches", [] if matches == [{}] else matches) if changed else rule)
    return rules


def _without_host_match(match: Obj) -> Obj:
    headers = match.get("headers") or []
    kept = [header for header in headers if not header["value"].startswith(_MATCH_PREFIX)]
    return match if kept == headers else _with(match, "headers", kept)


def _with(obj: Obj, key: str, value: list[Obj]) -> Any:
    return obj | {key: value} if value else {name: item for name, item in obj.items() if name != key}


def _host_matched_rules(route: Route) -> list[RouteRule]:
    hosts = "|".join(re.escape(host).replace(r"\*", ".+") for host in route.hostnames)
    header = {"type": "RegularExpression", "name": "host", "value": f"{_MATCH_PREFIX}{hosts})(:[0-9]+)?"}
    return [rule | {"matches": matches_with(rule, header)} for rule in plain_rules(route)]


def matches_with(rule: RouteRule, header: dict[str, str]) -> list[RouteMatch]:
    """The rule's matches, each of which also asks for this header."""
    return [each | {"headers": [*each.get("headers", []), header]} for each in rule.get("matches") or [{}]]


def reached(move: Move, route: Route, ref: ParentRef) -> list[Listener]:
    """The listeners where this ref serves something, counting both ends of the move."""
    ends = [end for end in (move.source_listener, move.target) if end and end.named_by(ref, route.namespace)]
    others = [each for each in move.topology.reached_by(route, ref) if not any(map(each.is_, ends))]
    return ends + [each for each in others if hosts_at(move, route, each)]


def hosts_at(move: Move, route: Route, listener: Listener) -> set[str]:
    """The route's hosts on a listener, with the app's host at its source whichever end serves it now."""
    hosts = move.topology.served(route, listener)
    if listener.is_(move.source_listener):
        return hosts | (route.hosts_on(listener) & {move.hostname})
    return hosts - {move.hostname} if (listener.gateway, listener.port) == (move.view.parent, move.port) else hosts


def _pinned(move: Move, route: Route) -> list[ParentRef]:
    """One ref for each listener that serves the route now. With no hostnames it would attach to all that it names."""
    pinned: dict[tuple[Parent, str], ParentRef] = {}
    for ref in parents.on_both(move, route):
        parent = Parent.named_by(ref, route.namespace)
        if not parent.kind:
            pinned[parent, repr(ref)] = ref
        for listener in reached(move, route, ref):
            pinned.setdefault((parent, listener.name), ref | {"sectionName": listener.name})
        if move.by_commit and _is_awaited(move, route, ref):
            pinned.setdefault((parent, ref["sectionName"]), ref)
    return list(pinned.values())


def _is_awaited(move: Move, route: Route, ref: ParentRef) -> bool:
    """Another of the route's hosts is moving to this listener, by a commit that may be merged at any time."""
    parent, section = Parent.named_by(ref, route.namespace), ref.get("sectionName", "")
    if parent == move.view.parent:
        left = move.view.former_listeners.get(section, []) if not move.topology.reached_by(route, ref) else []
        return any(each.origin and each.origin.listener.get("hostname") in route.hostnames for each in left)
    return parent.kind == LISTENER_SET.name and section.startswith(SET_LISTENER) and not reached(move, route, ref)


def wildcards_of(route: Route) -> list[str]:
    return [wildcard_for(host) for host in route.hostnames]


def matches_of(route: Route) -> list[RouteMatch]:
    return [match for rule in plain_rules(route) for match in rule.get("matches") or [{}]]


def probe_paths(move: Move) -> list[str]:
    """One path from each route, since each may have policies of its own."""
    paths = []
    for route in move.routes:
        plain = (match["path"] for match in matches_of(route) if dig(match, "path", "type") in ("PathPrefix", "Exact"))
        methods = (dig(match, "method") for match in matches_of(route) if route.kind is not HTTP_ROUTE)
        exact = (each for each in methods if dig(each, "service") and each.get("type", "Exact") == "Exact")
        calls = (f"/{each['service']}/{each.get('method', 'CertshiftProbe')}" for each in exact)
        paths.append(min((*(path["value"] for path in plain), *calls), key=len, default="/"))
    return sorted(set(paths), key=lambda path: (len(path), path))[:3] or ["/"]


def narrowness(route: Route) -> tuple[bool, int, int]:
    """A broad route joins a listener last and leaves it first, or it would take a narrow one's requests unguarded."""

    def of(match: RouteMatch) -> tuple[bool, int, int]:
        return dig(match, "path", "type") == "Exact", len(path_of(match)), len(match.get("headers") or [])

    return min(map(of, matches_of(route) or [{}]))


def path_of(match: RouteMatch) -> str:
    return dig(match, "path", "value") or f"/{dig(match, 'method', 'service') or ''}"
