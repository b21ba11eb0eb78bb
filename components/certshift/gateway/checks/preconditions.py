"""Reasons to hold an app that are known before any write. Each check is named for the fault that it finds."""

from collections.abc import Collection

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe import parents
from certshift.gateway.observe.admission import admitted_names
from certshift.gateway.observe.app import AppView
from certshift.gateway.observe.gateway import MOST_LISTENERS
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites, rewritten_spec
from certshift.gateway.observe.topology import Parent
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.gateway.spec.records import RouteRecord
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of, name_of
from certshift.planning import Hold, Reason, Wait
from certshift.planning.records import STACK_LABEL, is_ours
from certshift.planning.steps import unreadable

_ELSEWHERE = "give this app another namespace"


def namespace_missing(move: Move) -> Hold | None:
    if not move.app.is_being_deleted:
        return None
    return Hold("NamespaceNotFound", f"Namespace {move.namespace} does not exist", "create it, or correct the name")


def not_what_it_was(move: Move) -> Hold | None:
    """What no goal can work round: a route whose way back is damaged, or a set that was made for another host."""
    for route in move.routes:
        if route.record is None and RouteRecord.annotation in annotations_of(route.obj):
            return unreadable(
                f"The annotation {RouteRecord.annotation} on {route} is damaged, or from a newer certshift"
            )
    live = move.live_target
    if live and live.hostname != move.hostname:
        return Hold(
            Reason.NAME_TAKEN,
            f"{move.app.set_parent} serves {live.hostname}, and {move.hostname} would get the same name",
            f"put {live.hostname} back, and give the other host an entry of its own with another namespace",
        )
    return None


def set_is_shared(move: Move) -> Hold | None:
    for listener in () if move.app.siblings else move.app.added_listeners:
        cause = (
            f"Deleting {move.app.set_parent} would also end its listener {listener.name}, which certshift did not add"
        )
        return Hold("SetInUse", cause, "move that listener and its routes to the Gateway or to another set first")
    return None


def owner_missing(move: Move) -> Hold | None:
    owner = move.intent.spec.owner
    if owner is None or move.app.owner:
        return None
    cause = f"The owner {owner.kind} {owner.name} ({owner.api_version}) does not exist in namespace {move.namespace}"
    return Hold("OwnerNotFound", cause, "create it, or take the app out of the stack")


def names_taken(move: Move) -> Hold | None:
    routed = move.intent.spec.service and move.source_listener is None
    names = {LISTENER_SET: move.intent.name} | ({HTTP_ROUTE: move.intent.host_name} if routed else {})
    for found in (move.cluster.get(kind, move.namespace, name) for kind, name in names.items()):
        if found and not move.app.owns(found):
            return _in_the_way(move, found)
    # The Certificate comes before the set, so it decides between two apps that start at once.
    certificate = move.cluster.get(CERTIFICATE, move.namespace, move.intent.issued_name) if move.intent.issuer else None
    if certificate and labels_of(certificate).get(APP_LABEL) not in (None, move.app.shared_labels[APP_LABEL]):
        return Hold(Reason.NAME_TAKEN, f"{describe(certificate)} is for this host on another Gateway", _ELSEWHERE)
    return None


def _in_the_way(move: Move, found: Obj) -> Hold:
    """It may be what serves the host, so the fix never removes it."""
    is_set = found["kind"] == LISTENER_SET.name
    if is_set and Parent.named_by(found["spec"]["parentRef"], move.namespace) != move.view.parent:
        return Hold(Reason.NAME_TAKEN, f"{describe(found)} serves this host on another Gateway", _ELSEWHERE)
    other = labels_of(found).get(STACK_LABEL)
    whose = f"belongs to the stack {other}" if other not in (None, move.world.stack) else "was not made for this app"
    labels = " ".join(map("=".join, move.app.shared_labels.items()))
    command = f"kubectl label --overwrite --namespace {move.namespace} listenerset {name_of(found)} {labels}"
    fix = f"leave the app out of this stack, or hand that object over with `{command}`"
    if not is_set:
        fix = f"drop the app's `service` and attach that route to {move.app.set_parent}, or {_ELSEWHERE}"
    return Hold(Reason.NAME_TAKEN, f"{describe(found)} exists and {whose}", fix)


def listener_ambiguous(move: Move) -> Hold | None:
    if move.old or move.app.set or move.plaintext or not move.candidates:
        return None
    ports = ", ".join(str(listener.port) for listener in move.candidates)
    return Hold("AmbiguousListener", f"{move.hostname} has HTTPS listeners on ports {ports}", "give the app a port")


def predecessor_leaving(move: Move) -> Wait | None:
    """After an edit of the app's namespace. Only a preview sees this: going back comes first."""
    for app in move.world.dropped(AppIntent) if move.app.set is None else ():
        if app.spec.hostname == move.hostname and app.gateway == move.intent.gateway:
            earlier = Move(AppView(app, move.view), app.host)
            if earlier.on_set and earlier.source_listener and earlier.port == move.port:
                return Wait("GoingBack", f"{earlier.app.set_parent} hands {move.hostname} back to the Gateway first")
    return None


def host_claimed(move: Move) -> Hold | None:
    """A set that already serves is the older one, and wins."""
    for rival in () if move.settled else move.topology.claims(move.view.parent, move.hostname, move.port):
        if rival.parent != move.app.set_parent and not rival.is_(move.old):
            cause = f"The {rival} also claims {move.hostname} on port {move.port}"
            if move.old:
                return Hold(Reason.HOST_CLAIMED, cause, f"remove listener {rival.name}, which loses to the Gateway's")
            return Hold(Reason.HOST_CLAIMED, cause, "leave the app out of the stack while that listener has the host")
    return None


def cannot_be_admitted(move: Move, known: Collection[str]) -> Hold | None:
    """`known` has the labels of the stack's own apps, whose sets the planner keeps harmless."""
    if move.admitted:
        return None
    gateway = move.view.parent
    allowed = move.view.gateway["spec"].get("allowedListeners")
    for found in move.topology.sets_in[gateway, move.namespace]:
        if not (is_ours(found, move.world.stack) and labels_of(found).get(APP_LABEL) in known):
            hosts = ", ".join(each.get("hostname", "every host") for each in found["spec"]["listeners"])
            return Hold(
                "DormantSet",
                f"Admitting namespace {move.namespace} would also wake {describe(found)}, which claims {hosts}",
                "delete that set, which serves nothing now; or, if no other listener has its hosts, admit the "
                "namespace yourself",
            )
    if admitted_names(allowed, gateway.namespace) is None:
        return Hold(
            "NotAllowed",
            f"The allowedListeners selector of {gateway} does not match namespace {move.namespace}, and cannot be "
            "widened by name",
            f"label the namespace to match {dig(allowed, 'namespaces', 'selector')}",
        )
    return None


def last_listener(move: Move) -> Hold:
    cause = f"The {move.old} is the last one, and a Gateway must have a listener"
    # A route with no sectionName would join any listener that let it, without this one's TLS and policies.
    fix = "add a listener that takes no route, such as one for HTTP on port 80 whose allowedRoutes select no namespace"
    return Hold("LastListener", cause, fix)


def place_gone(move: Move) -> Hold | None:
    view, source = move.view, move.source_listener
    assert source is not None
    there = any(map(source.is_, view.listeners))
    if move.shared and not there:
        return Hold("NoWayBack", f"The {source}, which served {move.hostname}, is gone", "put that listener back")
    if there and not move.shared:
        cause = f"Another listener of {view.parent} is now named {source.name}"
        return Hold(
            Reason.NAME_TAKEN, cause, "keep the app on its ListenerSet until that listener has left the Gateway"
        )
    return None


def gateway_full(move: Move) -> Hold:
    assert move.source_listener is not None
    room = f"it has no room among its {MOST_LISTENERS} listeners for {move.source_listener.name}"
    return Hold("GatewayFull", f"{move.view.parent} is full: {room}", "move another app to a ListenerSet first")


def route_left_out(move: Move) -> Hold | None:
    source = move.source_listener
    for route in move.routes:
        if source and not move.topology.allows(source, route.kind.name, route.namespace):
            cause = f"{route} serves on the ListenerSet, and the allowedRoutes of {source} would not let it in"
            return Hold("RouteNotPortable", cause, "keep the app on its ListenerSet while that route must serve")
    return None


def too_many_parents(move: Move, rewrites: Rewrites) -> Hold | None:
    for route in move.routes:
        form = rewrites.by_route.get(route.key)
        refs = rewritten_spec(move, route, form)["parentRefs"] if form else parents.on_both(move, route)
        if len(refs) > parents.MOST_PARENTS:
            cause = f"{route} would need {len(refs)} parentRefs during the move, and may have {parents.MOST_PARENTS}"
            fix = (
                "give some of its other parents a copy of the route, with its policies, and then take them off this one"
            )
            return Hold("RouteNotPortable", cause, fix)
    return None


def no_safe_order(move: Move, rewrites: Rewrites) -> Hold:
    fix = (
        "give the host routes that name only its HTTPS listener in sectionName. First give each other listener that "
        "they serve a copy of them, with their policies"
    )
    return Hold(
        "NoSafeOrder", f"The routes of {move.hostname} cannot be on two listeners at once: {rewrites.unsafe}", fix
    )
