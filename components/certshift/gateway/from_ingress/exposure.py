"""A hold stops the conversion, but must not keep an Ingress's new guard from a Gateway that already serves its paths.

A guard that converts is written all the same. Paths whose guard does not are closed, and the host's others stay open.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from certshift.gateway.from_ingress import comparison, dns, objects, preconditions
from certshift.gateway.observe.move import Move
from certshift.ingress import kinds
from certshift.ingress.guards import guards_in
from certshift.ingress.patterns import same_path
from certshift.ingress.reading import Loss
from certshift.kube.objects import Obj, contains, describe, dig, name_of, namespace_of
from certshift.planning import Act, Hold, Reason, Wait

_GUARDS = re.compile(
    r"(allow|white|deny)list-source-range|block-cidrs|(global-)?auth-url|auth-(type|secret.*|tls-secret|tls-match-cn)"
    r"|authorization|basicAuth|extAuth"
)
_HARMLESS = re.compile(
    r"(proxy|cors|canary|session-cookie|affinity|upstream|limit|mirror|hsts|ssl-ciphers|load-balance|backend-protocol"
    r"|custom-|default-backend|add-headers|x-forwarded-prefix|rewrite-target|auth-(signin|tls-error-page)).*"
)
"""These keep nobody out. A name that is in neither list may, as a snippet does."""
_CLOSED = ". Until that is mended, `pulumi up` closes the paths that would lack a guard: the Gateway answers 500"


def limit(move: Move, hold: Hold) -> tuple[Act | Wait | None, Hold]:
    """The step to take in spite of the hold, and the hold in words that tell of it."""
    source = move.ingresses
    if source.conversion is None or not any(source.records):
        return None, hold
    shut = _unguardable(move, hold)
    if isinstance(shut, Wait):
        return shut, hold
    if not move.was_refused(Reason.GUARDS_WRITTEN) and (written := objects.write_guards(move, shut)):
        return written, hold
    record = hold.record if isinstance(hold, comparison.Opened) else None
    closing = objects.close_paths(move, shut, list(_exposed(move, shut)), record)
    if closing or source.closed_routes:
        hold = replace(hold, cause=hold.cause.replace(_CLOSED, "") + _CLOSED)
    return closing, hold


def _unguardable(move: Move, hold: Hold) -> set[str] | Wait:
    """The routes of the Ingresses that have a guard which the Gateway cannot have."""
    assert move.ingresses.conversion is not None
    origins = move.ingresses.conversion.origins
    shut, doubtful = set[str](), set(origins) if isinstance(hold, comparison.Opened) else set[str]()
    for loss in preconditions.losses(move, accepted=False):
        own = {route for route, ingress in origins.items() if ingress == loss.where}
        if _GUARDS.fullmatch(loss.name):
            covered = own if own and not loss.name.startswith("auth-tls") else origins
            shut |= {route for route in covered if not _still_asks(move, route, loss)}
        elif not _HARMLESS.fullmatch(loss.name):
            doubtful |= set(origins)
    if doubtful <= shut:
        return shut
    # On a doubt alone, only a Gateway with no clients is closed. Otherwise the Ingress must be seen to refuse.
    unused = not move.ingresses.was_compared or dns.leads_to_ingress(move)
    if unused:
        return unused if isinstance(unused, Wait) else doubtful
    refusing = comparison.refusing(move)
    if isinstance(refusing, Wait):
        return refusing
    return shut | {route for route, ingress in origins.items() if ingress in refusing}


def _still_asks(move: Move, route: str, loss: Loss) -> bool:
    """An auth service's URL stops converting when its own Ingress is deleted, and the policy goes on working."""
    found = (each for each in move.ingresses.made_routes if describe(each) == route)
    return loss.name.endswith("auth-url") and any("extAuth" in _live_guards(move, each) for each in found)


def _live_guards(move: Move, route: Obj) -> Obj:
    return guards_in(move.cluster.get(kinds.SECURITY_POLICY, namespace_of(route), name_of(route)))


def _exposed(move: Move, shut: set[str]) -> Iterator[tuple[Obj, Obj]]:
    """Each parent and path that a route would serve without its guards, or leave to the route of a shorter path."""
    source = move.ingresses
    assert source.conversion is not None
    policies = {(namespace_of(each), name_of(each)): each for _, each in source.conversion.of(kinds.SECURITY_POLICY)}
    for _, route in source.conversion.of(kinds.ROUTE):
        guards = guards_in(policies.get((namespace_of(route), name_of(route))))
        (parent,) = route["spec"]["parentRefs"]
        for rule in route["spec"]["rules"] if guards or describe(route) in shut else ():
            path = rule["matches"][0]["path"]
            serving = [
                live
                for live in source.made_routes
                if contains(live["spec"]["parentRefs"], [parent])
                and any(same_path(dig(each, "matches")[0]["path"], path) for each in live["spec"]["rules"])
            ]
            guarded = serving and all(contains(_live_guards(move, each), guards) for each in serving)
            if describe(route) in shut or not guarded:
                yield parent, path
