"""Reasons to hold an app that are known before any write. Each check is named for the fault that it finds."""

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe import parents
from certshift.gateway.observe.admission import admitted_names
from certshift.gateway.observe.gateway import MOST_LISTENERS
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Masks, masked_spec
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.kube.kinds import NAMESPACE
from certshift.kube.objects import describe, dig, labels_of
from certshift.planning import Hold, Wait
from certshift.planning.records import is_ours, name_taken


def namespace_missing(move: Move) -> Hold | None:
    found = move.cluster.get(NAMESPACE, None, move.namespace)
    if found and not found["metadata"].get("deletionTimestamp"):
        return None
    return Hold("NamespaceNotFound", f"Namespace {move.namespace} does not exist", "create it, or correct the name")


def owner_missing(move: Move) -> Hold | None:
    owner = move.app.spec.owner
    if owner is None or move.owner:
        return None
    cause = f"The owner {owner.kind} {owner.name} ({owner.api_version}) does not exist in namespace {move.namespace}"
    return Hold("OwnerNotFound", cause, "create it, or take the app out of the stack")


def names_taken(move: Move) -> Hold | None:
    kinds = [LISTENER_SET, HTTP_ROUTE] if move.app.spec.service and move.source is None else [LISTENER_SET]
    for found in (move.cluster.get(kind, move.namespace, move.app.name) for kind in kinds):
        if found and not move.owns(found):
            return name_taken(found, move.world.stack) or Hold(
                "NameTaken", f"{describe(found)} serves this host on another Gateway", "take that app out first"
            )
    # The Certificate comes first, so it decides between two apps that start at once.
    certificate = move.cluster.get(CERTIFICATE, move.namespace, move.app.issued_name) if move.app.issuer else None
    if certificate and labels_of(certificate).get(APP_LABEL, move.id) != move.id:
        return Hold(
            "NameTaken", f"{describe(certificate)} is for this host on another Gateway", "take that app out first"
        )
    return None


def listener_ambiguous(move: Move) -> Hold | None:
    if move.old or move.set or move.plaintext or not move.candidates:
        return None
    ports = ", ".join(str(listener.port) for listener in move.candidates)
    return Hold("AmbiguousListener", f"{move.hostname} has HTTPS listeners on ports {ports}", "give the app a port")


def predecessor_leaving(move: Move) -> Wait | None:
    """After an edit of the app's namespace. Only a preview sees this: going back comes first."""
    for app in move.world.dropped(AppIntent) if move.set is None else ():
        if app.spec.hostname == move.hostname and app.gateway == move.app.gateway:
            earlier = Move(app, move.site)
            if earlier.on_set and earlier.source and earlier.port == move.port:
                return Wait("GoingBack", f"{earlier.set_parent} hands {move.hostname} back to the Gateway first")
    return None


def host_claimed(move: Move) -> Hold | None:
    """A set that already serves is the older one, and wins."""
    for rival in () if move.settled else move.topology.claims(move.site.parent, move.hostname, move.port):
        if rival.parent != move.set_parent and not rival.is_(move.old):
            cause = f"The {rival} also claims {move.hostname} on port {move.port}"
            return Hold("HostClaimed", cause, "remove one of the two claims")
    return None


def cannot_be_admitted(move: Move, known: set[str]) -> Hold | None:
    """`known` has the labels of the stack's own apps, whose sets the planner keeps harmless."""
    if move.admitted:
        return None
    gateway = move.site.parent
    allowed = move.site.gateway["spec"].get("allowedListeners")
    if admitted_names(allowed, gateway.namespace) is None:
        return Hold(
            "NotAllowed",
            f"The allowedListeners selector of {gateway} does not match namespace {move.namespace}, and cannot be "
            "widened by name",
            f"label the namespace to match {dig(allowed, 'namespaces', 'selector')}",
        )
    for found in move.topology.sets_in[gateway, move.namespace]:
        if not (is_ours(found, move.world.stack) and labels_of(found).get(APP_LABEL) in known):
            hosts = ", ".join(each.get("hostname", "every host") for each in found["spec"]["listeners"])
            return Hold(
                "DormantSet",
                f"Admitting namespace {move.namespace} would also wake {describe(found)}, which claims {hosts}",
                "delete that set, or admit the namespace yourself if it is meant to serve",
            )
    return None


def controller_too_old(move: Move) -> Hold | None:
    version = move.site.survey.controller_version
    if version is None or not (1, 0, 0) <= version < (1, 8, 2):
        return None
    cause = f"Envoy Gateway {'.'.join(map(str, version))} cannot be trusted with a ListenerSet beside a listener"
    return Hold("ControllerTooOld", cause, "upgrade to Envoy Gateway 1.8.4 or later")


def last_listener(move: Move) -> Hold | None:
    """Counts the app as leaving, so call it once for each app, and last."""
    if move.old is None:
        return None
    if len(move.site.listeners) - move.site.leaving > 1:
        move.site.leaving += 1
        return None
    cause = f"The {move.old} is the last one, and a Gateway must have a listener"
    return Hold("LastListener", cause, "add another listener to the Gateway, such as one for HTTP on port 80")


def gateway_full(move: Move) -> Hold | None:
    """Counts the app as returning, so call it once for each app, and last."""
    site, source = move.site, move.source
    assert source is not None
    if move.shared:
        gone = Hold("NoWayBack", f"The {source}, which served {move.hostname}, is gone", "put that listener back")
        return None if any(map(source.is_, site.listeners)) else gone
    if any(listener.name == source.name for listener in site.listeners):
        return Hold("NameTaken", f"Another listener of {site.parent} is now named {source.name}", "rename that one")
    if len(site.listeners) + site.returning < MOST_LISTENERS:
        site.returning += 1
        return None
    cause = f"{site.parent} is full: it has no room among its {MOST_LISTENERS} listeners for {source.name}"
    return Hold("GatewayFull", cause, "move another app to a ListenerSet first")


def route_left_out(move: Move) -> Hold | None:
    for route in move.routes:
        if move.source and not move.topology.allows(move.source, route.kind.name, route.namespace):
            cause = f"{route} serves on the ListenerSet, and the allowedRoutes of {move.source} would not let it in"
            return Hold("RouteNotPortable", cause, "remove that route first, or keep the app on its ListenerSet")
    return None


def too_many_parents(move: Move, masks: Masks) -> Hold | None:
    for route in move.routes:
        mask = masks.by_route.get(route.key)
        refs = masked_spec(move, route, mask)["parentRefs"] if mask else parents.on_both(move, route)
        if len(refs) > parents.MOST_PARENTS:
            cause = f"{route} would need {len(refs)} parentRefs during the move, and may have {parents.MOST_PARENTS}"
            return Hold("RouteNotPortable", cause, "split the route")
    return None


def no_safe_order(move: Move, masks: Masks) -> Hold:
    fix = "give the host a route of its own that names only its HTTPS listener in sectionName"
    return Hold(
        "NoSafeOrder", f"The routes of {move.hostname} cannot be on two listeners at once: {masks.obstacle}", fix
    )
