"""What the controller says, at the current generation. Missing or stale status means wait.

Blind spot: status is published apart from Envoy's configuration, so it never proves that traffic has moved.
"""

from certshift.gateway.observe.gateway import Site
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Route
from certshift.kube.objects import Condition, Obj, condition, dig
from certshift.planning import Hold, Wait

# Removing or admitting a listener changes no set's or route's generation, so a bad status may be only a moment old.
_SETTLE_SECONDS = 15
_UNREAD_SECONDS = 30
_CONFLICTS = ("HostnameConflict", "ListenerConflict")


def listener_condition(owner: Obj, name: str, type_: str) -> Condition | None:
    status = next((each for each in dig(owner, "status", "listeners") or [] if each["name"] == name), None)
    return condition(owner, type_, status) if status else None


def gateway_unseen(site: Site) -> Wait | None:
    if condition(site.gateway, "Accepted") or condition(site.gateway, "Programmed"):
        return None
    return Wait("GatewayPending", f"the controller has not yet seen the latest {site.parent}")


def source_not_serving(move: Move) -> Wait | Hold | None:
    if move.source is None:
        return None
    programmed = listener_condition(move.site.gateway, move.source.name, "Programmed")
    if programmed is None:
        return Wait("GatewayPending", f"the controller has not yet judged {move.source}")
    if programmed.true:
        return None
    refs = listener_condition(move.site.gateway, move.source.name, "ResolvedRefs")
    cause = f"The {move.source} is not serving: {refs if refs and refs.false else programmed}"
    return patiently(move, Hold("OldListenerBroken", cause, "repair that listener"))


def route_condition(route: Route, listener: Listener) -> Condition | None:
    """Entries for refs that the spec no longer has are never removed, so match them to the spec."""
    refs = [ref for ref in route.live_parents if listener.named_by(ref, route.namespace)]
    for status in dig(route.obj, "status", "parents") or []:
        said = status["parentRef"]
        asked = any(said.get("sectionName") == ref.get("sectionName") for ref in refs)
        if asked and listener.named_by(said, route.namespace) and (found := condition(route.obj, "Accepted", status)):
            return found
    return None


def routes_not_accepted(move: Move, listener: Listener | None, routes: list[Route] | None = None) -> Wait | Hold | None:
    for route in move.routes if routes is None else routes:
        if listener is None or not any(listener.named_by(ref, route.namespace) for ref in route.live_parents):
            continue
        accepted = route_condition(route, listener)
        if accepted is None:
            return Wait("RoutePending", f"the controller has not yet judged {route} on {listener.parent}")
        if not accepted.true:
            cause = f"{route} is not accepted by {listener}: {accepted}"
            return patiently(move, Hold("RouteNotAccepted", cause, "repair the route, or detach it from the listener"))
    return None


def routes_unseen(move: Move) -> Wait | None:
    for route in move.routes:
        if not any(condition(route.obj, "Accepted", status) for status in dig(route.obj, "status", "parents") or []):
            return Wait("RoutePending", f"the controller has not yet seen the latest {route}")
    return None


def set_is_serving(move: Move) -> bool:
    programmed = listener_condition(move.set, move.target.name, "Programmed") if move.set else None
    return programmed is not None and programmed.true


def set_not_ready(move: Move) -> Wait | Hold | None:
    """Before the switch: the set is refused as planned, or loses only to the app's own old listener."""
    assert move.set is not None
    accepted = condition(move.set, "Accepted")
    if accepted is None or accepted.status == "Unknown":
        return _unread(move)
    if move.together:
        return None if accepted.reason == "NotAllowed" else Wait("SetPending", f"{move.set_parent} is not yet refused")
    conflicted = listener_condition(move.set, move.target.name, "Conflicted")
    refs = listener_condition(move.set, move.target.name, "ResolvedRefs")
    if conflicted and conflicted.true and conflicted.reason in _CONFLICTS and refs and refs.true:
        return None
    return set_not_serving(move)


def set_not_serving(move: Move) -> Wait | Hold | None:
    assert move.set is not None
    said = {
        type_: listener_condition(move.set, move.target.name, type_)
        for type_ in ("ResolvedRefs", "Conflicted", "Accepted", "Programmed")
    }
    refs, conflicted, programmed = said["ResolvedRefs"], said["Conflicted"], said["Programmed"]
    accepted = condition(move.set, "Accepted")
    if accepted is None or accepted.status == "Unknown":
        return _unread(move)
    if accepted.reason == "NotAllowed":
        cause = f"{move.site.parent} does not admit {move.set_parent}: {accepted}"
        return patiently(move, Hold("NotAllowed", cause, "let the Gateway's allowedListeners select the namespace"))
    if refs and refs.false:
        hold = Hold("UnresolvedRefs", f"{move.set_parent} cannot use its Secret: {refs}", "repair what it names")
        return hold if move.on_set and move.source and not move.shared else patiently(move, hold)
    if conflicted and conflicted.true:
        cause = f"{move.set_parent} still conflicts with another listener: {conflicted}"
        return patiently(move, Hold("HostClaimed", cause, "remove the other listener"))
    if programmed and programmed.true:
        return None
    fault = next((each for each in (said["Accepted"], programmed) if each and each.false), accepted)
    return patiently(move, Hold("NotProgrammed", f"{move.set_parent} is not serving: {fault}", "see that condition"))


def _unread(move: Move) -> Wait | Hold:
    sets = move.topology.sets[move.site.parent]
    if move.waited("Pending") > _UNREAD_SECONDS and not any(condition(each, "Accepted") for each in sets):
        return Hold(
            "Pending",
            f"No controller has read {move.set_parent}, which is still Pending",
            "check that the Gateway's controller runs and supports ListenerSets (Envoy Gateway 1.8.2 or later)",
        )
    return Wait("Pending", f"no controller has read {move.set_parent} yet")


def patiently(move: Move, hold: Hold) -> Wait | Hold:
    last = move.world.last_decision(move.entry)
    if move.waited(hold.reason) > _SETTLE_SECONDS or (last and last.step == hold):
        return hold
    return gateway_unseen(move.site) or Wait(hold.reason, f"for the status to catch up: {hold.cause}")
