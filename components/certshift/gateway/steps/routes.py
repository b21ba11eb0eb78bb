"""The steps that edit an app's routes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import (
    Rewrites,
    is_shared_as,
    matches_of,
    narrowness,
    path_of,
    plain_rules,
    rewritten_spec,
)
from certshift.gateway.observe.topology import Route
from certshift.gateway.spec.api import ParentRef, RouteMatch
from certshift.gateway.spec.manifests import CURTAIN_LABEL
from certshift.gateway.spec.records import Rewrite, RouteRecord
from certshift.gateway.steps.edits import HEAD_START_SECONDS
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of
from certshift.kube.writes import Patch
from certshift.planning import Act, Reason, Wait

SAME_ROUTE = Wait(Reason.ROUTE_BUSY, "another app with the same route moves first")


@dataclass(frozen=True)
class Claims:
    """The rewrites that apps are about to make in this round, which the cluster does not show yet."""

    routes: frozenset[str] = frozenset()
    forms: frozenset[Rewrite] = frozenset()
    """Fenced and widened routes would shadow each other, so one form is in use at a time."""

    def __or__(self, other: "Claims") -> "Claims":
        return Claims(self.routes | other.routes, self.forms | other.forms)


@dataclass(frozen=True)
class Attach(Act):
    claims: Claims = field(default_factory=Claims)


def attach_to_both(move: Move, rewrites: Rewrites, claimed: Claims) -> Attach | Wait | None:
    """Attach each route to both listeners, in its rewritten form."""
    claim = Claims()
    if not all(move.rewrote(route) for route in move.routes if route.key in rewrites.by_route):
        claim = Claims(frozenset(rewrites.by_route), frozenset(filter(None, [rewrites.host_match])))
    routes = [route for route in move.routes if not is_shared_as(move, route, rewrites.by_route.get(route.key))]
    if busy := _taken_by_another(move, routes) or _wait_for_turn(move, claim, claimed):
        return busy
    patches = []
    for route in sorted(routes, key=narrowness, reverse=move.app.set is not None):
        if form := rewrites.by_route.get(route.key):
            spec = rewritten_spec(move, route, form)
            record = RouteRecord(
                stack=move.world.stack,
                app=move.app.id,
                hostname=move.hostname,
                mask=form,
                hostnames=route.hostnames,
                parents=parents.on_both(move, route),
                masked_hostnames=spec["hostnames"],
                masked_parents=spec["parentRefs"],
            )
            patches.append(_patch(route, spec, record))
        else:
            patches.append(_patch(route, _plain_spec(route, parents.on_both(move, route)), None))
    aside = ", with its hostnames set aside" if rewrites.by_route else ""
    act = _act("RoutesPrepared", "attached {} to the old listener and the ListenerSet" + aside, patches)
    return Attach(act.reason, act.message, act.writes, claims=claim) if act else None


def restore(
    move: Move, refs: Callable[[Move, Route], list[ParentRef]], where: str, routes: Sequence[Route] | None = None
) -> Act | Wait | None:
    """Give each route its own hostnames and rules again, and these parents."""
    routes = move.routes if routes is None else routes
    free = sorted((route for route in routes if _free(move, route)), key=narrowness, reverse=not move.app.set)
    patches = [_patch(route, _plain_spec(route, refs(move, route)), None) for route in free]
    waiting = any(refs(move, route) != route.parents for route in routes if not _free(move, route))
    return _act(Reason.ROUTES_SETTLED, "left {} on " + where, patches) or (
        _taken_by_another(move, routes) if waiting else None
    )


def detach_from_set(move: Move) -> Act | None:
    """Drop the set's ref and keep the rewrite. The controller's answer shows that it has also seen the set go."""
    patches = []
    for route in move.routes:
        kept = [ref for ref in route.live_parents if not parents.names_set(move, route, ref)]
        # A commit comes long after the controller has seen the set go.
        if route.record and move.rewrote(route) and kept != route.live_parents and not move.git.tool(route.obj):
            record = route.record.model_copy(update={"parents": route.parents, "masked_parents": kept})
            patches.append(_patch(route, {"parentRefs": kept}, record))
    return _act("RoutesDetached", "detached {} from the ListenerSet", patches)


def must_follow(move: Move, changes: Sequence[Patch]) -> set[str]:
    """The routes that must be a commit later than others, since one commit has no order.

    Only a shared listener still gets the host's requests while routes join or leave it, on other hosts' connections.
    """
    on_port = [each for each in move.view.shared_listeners if each.port == move.port]
    if not (move.shared and (move.on_set or len(on_port) > 1)):
        return set()
    keys = [describe(change.obj) for change in changes]
    routes = sorted((route for route in move.routes if route.key in keys), key=lambda route: keys.index(route.key))
    return {later.key for first, later in combinations(routes, 2) if _overlap(first, later)}


def _overlap(one: Route, other: Route) -> bool:
    paths = ({_path(match) for match in matches_of(route)} for route in (one, other))
    return any(first.startswith(second) or second.startswith(first) for first, second in product(*paths))


def _path(match: RouteMatch) -> str:
    return "/" if dig(match, "path", "type") == "RegularExpression" else path_of(match)


def _plain_spec(route: Route, refs: list[ParentRef]) -> Obj:
    return {"hostnames": route.hostnames, "parentRefs": refs} | ({"rules": plain_rules(route)} if route.record else {})


def _patch(route: Route, spec: Obj, record: RouteRecord | None) -> Patch | None:
    changed = {key: value or None for key, value in spec.items() if (route.obj["spec"].get(key) or []) != value}
    if not changed and record == route.record:
        return None
    note = record.annotations(route.obj) if record else {RouteRecord.annotation: None}
    noted = record or RouteRecord.annotation in annotations_of(route.obj)
    return Patch(route.kind, route.obj, {"spec": changed} | ({"metadata": {"annotations": note}} if noted else {}))


def _act(reason: str, message: str, patches: list[Patch | None]) -> Act | None:
    writes = [patch for patch in patches if patch]
    names = ", ".join(f"{patch.kind.name} {patch.obj['metadata']['name']}" for patch in writes)
    return Act(reason, message.replace("{}", names), writes) if writes else None


def _free(move: Move, route: Route) -> bool:
    return route.record is None or move.rewrote(route)


def _taken_by_another(move: Move, routes: Sequence[Route]) -> Wait | None:
    for route in routes:
        if route.record and not move.rewrote(route):
            return Wait(
                Reason.ROUTE_BUSY, f"{route} is in the move of {route.record.hostname} (stack {route.record.stack})"
            )
    return None


def _wait_for_turn(move: Move, claim: Claims, claimed: Claims) -> Wait | None:
    """Apps that share a route, or that need different host matches, go one after the other."""
    if claim.routes & claimed.routes:
        return SAME_ROUTE
    if claim.forms:
        others = {each.record.mask for each in move.topology.rewritten if each.record and not move.rewrote(each)}
        # A curtain has its route's form before the route does.
        others |= {
            "widened" if each.hostnames else "fenced" for each in move.topology.curtains if _is_others(move, each)
        }
        if (others | claimed.forms) - {"bare", *claim.forms}:
            return Wait(Reason.ROUTE_BUSY, "another app on a shared listener moves first")
        if any(route.is_solver and move.hostname in route.hostnames for route in move.topology.routes):
            return Wait(Reason.ROUTE_BUSY, f"an HTTP-01 challenge for {move.hostname} is under way")
        # The controller watches each kind apart, so this app's HTTPRoute could overtake that one's GRPCRoute.
        if move.follows_within(Reason.TURN_COMING, HEAD_START_SECONDS) or move.follows(Reason.ROUTE_BUSY):
            return Wait(Reason.TURN_COMING, "a moment, for the controller to see the routes of the app before this one")
    return None


def _is_others(move: Move, curtain: Route) -> bool:
    has_host_match = plain_rules(curtain) != curtain.obj["spec"]["rules"]
    return has_host_match and labels_of(curtain.obj)[CURTAIN_LABEL] != move.app.id
