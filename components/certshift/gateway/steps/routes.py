"""The steps that edit an app's routes."""

from collections.abc import Callable

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Masks, masked_spec, plain_rules
from certshift.gateway.observe.topology import Route
from certshift.gateway.spec.records import RouteRecord
from certshift.kube.objects import Obj, annotations_of, dig
from certshift.kube.writes import Patch
from certshift.planning import Act, Wait

NO_MASKS = Masks({})


def straddle(move: Move, masks: Masks) -> Act | Wait | None:
    """Attach each route to both listeners, under its mask."""
    if busy := _taken_by_another(move) or _wait_for_turn(move, masks):
        return busy
    patches = []
    for route in sorted(move.routes, key=_narrowness, reverse=move.set is not None):
        if mask := masks.by_route.get(route.key):
            spec = masked_spec(move, route, mask)
            record = RouteRecord(
                stack=move.world.stack,
                app=move.id,
                hostname=move.hostname,
                mask=mask,
                hostnames=route.hostnames,
                parents=parents.on_both(move, route),
                masked_hostnames=spec["hostnames"],
                masked_parents=spec["parentRefs"],
            )
            patches.append(_patch(route, spec, record))
        else:
            patches.append(_patch(route, _plain_spec(route, parents.on_both(move, route)), None))
    masked = ", with its hostnames set aside" if masks.by_route else ""
    return _act("RoutesPrepared", "attached {} to the old listener and the ListenerSet" + masked, patches)


def settle(move: Move, refs: Callable[[Move, Route], list[Obj]], where: str) -> Act | Wait | None:
    """Give each route its own hostnames and rules again, and these parents."""
    free = sorted((route for route in move.routes if _free(move, route)), key=_narrowness, reverse=not move.set)
    patches = [_patch(route, _plain_spec(route, refs(move, route)), None) for route in free]
    waiting = any(refs(move, route) != route.parents for route in move.routes if not _free(move, route))
    return _act("RoutesSettled", "left {} on " + where, patches) or (_taken_by_another(move) if waiting else None)


def detach_from_set(move: Move) -> Act | None:
    """Drop the set's ref and keep the mask. The controller's answer shows that it has also seen the set go."""
    patches = []
    for route in move.routes:
        kept = [ref for ref in route.live_parents if not parents.names_set(move, route, ref)]
        if route.record and move.masks(route) and kept != route.live_parents:
            record = route.record.model_copy(update={"parents": route.parents, "masked_parents": kept})
            patches.append(_patch(route, {"parentRefs": kept}, record))
    return _act("RoutesDetached", "detached {} from the ListenerSet", patches)


def _narrowness(route: Route) -> tuple[bool, int, int]:
    """A broad route joins a listener last and leaves it first, or it would take a narrow one's requests unguarded."""

    def of(match: Obj) -> tuple[bool, int, int]:
        path = dig(match, "path", "value") or f"/{dig(match, 'method', 'service') or ''}"
        return dig(match, "path", "type") == "Exact", len(path), len(match.get("headers") or [])

    return min(of(match) for rule in plain_rules(route) or [{}] for match in rule.get("matches") or [{}])


def _plain_spec(route: Route, refs: list[Obj]) -> Obj:
    return {"hostnames": route.hostnames, "parentRefs": refs} | ({"rules": plain_rules(route)} if route.record else {})


def _patch(route: Route, spec: Obj, record: RouteRecord | None) -> Patch | None:
    changed = {key: value or None for key, value in spec.items() if (route.obj["spec"].get(key) or []) != value}
    if not changed and record == route.record:
        return None
    note = record.annotations() if record else {RouteRecord.annotation: None}
    noted = record or RouteRecord.annotation in annotations_of(route.obj)
    return Patch(route.kind, route.obj, {"spec": changed} | ({"metadata": {"annotations": note}} if noted else {}))


def _act(reason: str, message: str, patches: list[Patch | None]) -> Act | None:
    writes = [patch for patch in patches if patch]
    names = ", ".join(f"{patch.kind.name} {patch.obj['metadata']['name']}" for patch in writes)
    return Act(reason, message.replace("{}", names), writes) if writes else None


def _free(move: Move, route: Route) -> bool:
    return route.record is None or move.masks(route)


def _taken_by_another(move: Move) -> Wait | None:
    for route in move.routes:
        if route.record and not move.masks(route):
            return Wait("RouteBusy", f"{route} is in the move of {route.record.hostname} (stack {route.record.stack})")
    return None


def _wait_for_turn(move: Move, masks: Masks) -> Wait | None:
    """Apps that share a route, or that need different fences, go one after the other."""
    site = move.site
    if all(move.masks(route) for route in move.routes if route.key in masks.by_route):
        return None
    if any(site.masking.get(key, move.id) != move.id for key in masks.by_route):
        return Wait("RouteBusy", "another app with the same route moves first")
    if masks.fence:
        fences = {each.record.mask for each in move.topology.masked if each.record and not move.masks(each)}
        if (fences | {site.mask}) - {"bare", None, masks.fence}:
            return Wait("RouteBusy", "another app on a shared listener moves first")
        if any(route.is_solver and move.hostname in route.hostnames for route in move.topology.routes):
            return Wait("RouteBusy", f"an HTTP-01 challenge for {move.hostname} is under way")
        site.mask = masks.fence
    site.masking.update(dict.fromkeys(masks.by_route, move.id))
    return None
