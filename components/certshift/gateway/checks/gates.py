"""What the controller says, at the current generation. Missing or stale status means wait.

Blind spot: status is published apart from the proxy's configuration, so it never proves that traffic has moved.
"""

from certshift.gateway.observe.gateway import GatewayView, listener_condition
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Route
from certshift.kube.objects import Condition, condition, dig
from certshift.planning import Hold, Reason, Wait

# Removing or admitting a listener changes no set's or route's generation, so a bad status may be only a moment old.
_SETTLE_SECONDS = 15
_UNREAD_SECONDS = 30
_CONFLICTS = ("HostnameConflict", "ListenerConflict")


def gateway_unseen(view: GatewayView) -> Wait | None:
    if condition(view.gateway, "Accepted") or condition(view.gateway, "Programmed"):
        return None
    return Wait(Reason.GATEWAY_PENDING, f"the controller has not yet seen the latest {view.parent}")


def source_not_serving(move: Move) -> Wait | Hold | None:
    if move.source_listener is None:
        return None
    programmed = listener_condition(move.view.gateway, move.source_listener.name, "Programmed")
    if programmed is None:
        return Wait(Reason.GATEWAY_PENDING, f"the controller has not yet judged {move.source_listener}")
    if programmed.true:
        return None
    refs = listener_condition(move.view.gateway, move.source_listener.name, "ResolvedRefs")
    cause = f"The {move.source_listener} is not serving: {refs if refs and refs.false else programmed}"
    return after_grace(move, Hold(Reason.OLD_LISTENER_BROKEN, cause, "repair that listener"))


def source_lacks_secret(move: Move) -> bool:
    refs = listener_condition(move.view.gateway, move.old.name, "ResolvedRefs") if move.old else None
    return refs is not None and refs.false


def route_condition(route: Route, listener: Listener) -> Condition | None:
    """Entries for refs that the spec no longer has are never removed, so match them to the spec."""
    refs = [ref for ref in route.live_parents if listener.named_by(ref, route.namespace)]
    for status in dig(route.obj, "status", "parents") or []:
        said = status["parentRef"]
        asked = any(said.get("sectionName") == ref.get("sectionName") for ref in refs)
        if asked and listener.named_by(said, route.namespace) and (found := condition(route.obj, "Accepted", status)):
            return found
    return None


def not_judged(what: object) -> Wait:
    return Wait(Reason.ROUTE_PENDING, f"the controller has not yet judged {what}")


def routes_not_accepted(move: Move, listener: Listener | None) -> Wait | Hold | None:
    for route in move.routes:
        if listener is None or not any(listener.named_by(ref, route.namespace) for ref in route.live_parents):
            continue
        accepted = route_condition(route, listener)
        if accepted is None:
            return not_judged(f"{route} on {listener.parent}")
        if not accepted.true:
            cause = f"{route} is not accepted by {listener}: {accepted}"
            return after_grace(
                move, Hold(Reason.ROUTE_NOT_ACCEPTED, cause, "repair the route, or detach it from the listener")
            )
    return None


def routes_unseen(move: Move) -> Wait | None:
    for route in move.routes:
        if not any(condition(route.obj, "Accepted", status) for status in dig(route.obj, "status", "parents") or []):
            return Wait(Reason.ROUTE_PENDING, f"the controller has not yet seen the latest {route}")
    return None


def _target_condition(move: Move, type_: str) -> Condition | None:
    return listener_condition(move.app.set, move.target.name, type_) if move.app.set else None


def set_is_serving(move: Move) -> bool:
    programmed = _target_condition(move, "Programmed")
    return programmed is not None and programmed.true


def _set_verdict(move: Move) -> Condition | None:
    """None until the controller has judged the set as it now reads."""
    assert move.app.set is not None
    accepted = condition(move.app.set, "Accepted")
    return None if accepted is None or accepted.status == "Unknown" else accepted


def set_unseen(move: Move) -> Wait | Hold | None:
    return None if _set_verdict(move) else _unread(move)


def set_not_ready(move: Move, *, refused: bool) -> Wait | Hold | None:
    """Before the switch: the set is refused as planned, or loses only to the app's own old listener."""
    if (accepted := _set_verdict(move)) is None:
        return _unread(move)
    if refused:
        return (
            None if accepted.reason == "NotAllowed" else Wait("SetPending", f"{move.app.set_parent} is not yet refused")
        )
    conflicted = _target_condition(move, "Conflicted")
    refs = _target_condition(move, "ResolvedRefs")
    if conflicted and conflicted.true and conflicted.reason in _CONFLICTS and refs and refs.true:
        return None
    return set_not_serving(move)


def set_not_serving(move: Move) -> Wait | Hold | None:
    if (accepted := _set_verdict(move)) is None:
        return _unread(move)
    if accepted.reason == "NotAllowed":
        cause = f"{move.view.parent} does not admit {move.app.set_parent}: {accepted}"
        return after_grace(move, Hold("NotAllowed", cause, "let the Gateway's allowedListeners select the namespace"))
    refs = _target_condition(move, "ResolvedRefs")
    if refs and refs.false:
        hold = Hold(
            Reason.UNRESOLVED_REFS, f"{move.app.set_parent} cannot use its Secret: {refs}", "repair what it names"
        )
        return hold if move.on_set and move.source_listener and not move.shared else after_grace(move, hold)
    conflicted = _target_condition(move, "Conflicted")
    if conflicted and conflicted.true:
        cause = f"{move.app.set_parent} still conflicts with another listener: {conflicted}"
        fix = "leave the app out of the stack while that listener has the host"
        return after_grace(move, Hold(Reason.HOST_CLAIMED, cause, fix))
    programmed = _target_condition(move, "Programmed")
    if programmed and programmed.true:
        return None
    fault = next((each for each in (_target_condition(move, "Accepted"), programmed) if each and each.false), accepted)
    return after_grace(
        move, Hold(Reason.NOT_PROGRAMMED, f"{move.app.set_parent} is not serving: {fault}", "see that condition")
    )


def _unread(move: Move) -> Wait | Hold:
    sets = move.topology.sets[move.view.parent]
    if move.waited(Reason.PENDING) > _UNREAD_SECONDS and not any(condition(each, "Accepted") for each in sets):
        return Hold(
            Reason.PENDING,
            f"No controller has read {move.app.set_parent}, which is still Pending",
            "check that the Gateway's controller runs and supports ListenerSets",
        )
    return Wait(Reason.PENDING, f"no controller has read {move.app.set_parent} yet")


def after_grace(move: Move, hold: Hold) -> Wait | Hold:
    if move.lasted(hold) > _SETTLE_SECONDS or move.last_step == hold:
        return hold
    return gateway_unseen(move.view) or Wait(hold.reason, f"for the status to catch up: {hold.cause}")
