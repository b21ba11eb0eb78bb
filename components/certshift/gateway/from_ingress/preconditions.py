"""Reasons to hold a host on its Ingress that are known before any write."""

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.ingress import kinds
from certshift.ingress.controller import key_of
from certshift.ingress.reading import Loss
from certshift.kube.objects import describe, name_of, namespace_of
from certshift.planning import Hold, Reason

_MOST_LISTED = 6


def precondition(move: Move, controller: Controller) -> Hold | None:
    found = move.ingresses.found
    return (
        (found if isinstance(found, Hold) else None)
        or ingress_missing(move)
        or host_on_gateway(move)
        or no_http_listener(move)
        or controller.cannot_take_ingress(move)
        or tls_would_be_lost(move)
        or would_be_lost(move)
        or service_missing(move)
        or names_taken(move)
    )


def ingress_missing(move: Move) -> Hold | None:
    source = move.ingresses
    if source.server or source.is_open:
        return None
    if source.was_compared:
        cause = f"The Ingresses of {move.hostname} are gone, and {describe(source.closed_routes[0])} is still closed"
        return Hold("IngressNotFound", cause, "apply them again, with guards that convert, and run `pulumi up`")
    names = " or ".join(move.intent.spec.ingress_names)
    return Hold(
        "IngressNotFound",
        f"No Ingress named {names} in namespace {move.namespace} serves {move.hostname}, other than as a canary",
        "correct fromIngress or the hostname",
    )


def partly_gone(move: Move) -> Hold | None:
    """To convert only the rest would hand the lost Ingress's paths to another, whose guards may be weaker."""
    mains = move.ingresses.mains
    present = {*map(key_of, mains), *(move.intent.spec.accept_loss or ())}
    gone = [key for key in move.ingresses.sources if key not in present]
    if not (mains and gone):
        return None
    return Hold(
        "IngressPartlyGone",
        f"Ingress {gone[0]} no longer serves {move.hostname} and {describe(mains[0])} still does, so the "
        "Gateway keeps the routes of both",
        f"once DNS leads to the Gateway, delete the host's other Ingresses too. If its paths are meant to go, list "
        f"{gone[0]} in acceptLoss",
    )


def host_on_gateway(move: Move) -> Hold | None:
    """Routes of one host merge, so a stranger's could take a guarded path."""
    if move.old:
        return Hold(Reason.HOST_CLAIMED, f"The {move.old} already serves {move.hostname}", _ALREADY_THERE)
    listeners = [move.covering("HTTPS", move.port), move.ingresses.http_listener]
    for listener in filter(None, [] if move.ingresses.was_compared else listeners):
        routes = move.topology.virtual_hosts(listener).get(move.hostname, [])
        for route in (each for each in routes if not (each.is_solver or move.ingresses.owns(each.obj))):
            return Hold(Reason.HOST_CLAIMED, f"{route} already serves {move.hostname} on {listener}", _ALREADY_THERE)
    return None


_ALREADY_THERE = "if the host's clients use the Gateway already, take fromIngress off the app; else detach that first"


def no_http_listener(move: Move) -> Hold | None:
    source, listener = move.ingresses, move.ingresses.http_listener
    if source.server is None:
        return None
    if listener is None:
        cause = f"nginx answers for {move.hostname} on port 80, and no HTTP listener of {move.view.parent} would"
        return Hold("NoHttpListener", cause, "add one on port 80 that allows the app's routes")
    assert source.conversion is not None
    for _, route in source.conversion.of(kinds.ROUTE):
        namespace = namespace_of(route)
        plain = listener.named_by(route["spec"]["parentRefs"][0], namespace)
        if plain and not move.topology.allows(listener, kinds.ROUTE.name, namespace):
            cause = f"The {listener} does not allow routes from namespace {namespace}, so port 80 would not be served"
            return Hold("NoHttpListener", cause, "let its allowedRoutes select that namespace")
    return None


def tls_would_be_lost(move: Move) -> Hold | None:
    server = move.ingresses.server
    if move.ingresses.secure or server is None or not (server.has_tls or server.secret):
        return None
    cause = f"nginx serves {move.hostname} over TLS, and the app has `tls: disabled`"
    return None if _accepts(move, "tls") else Hold("NotConvertible", cause, "give the app a certificate instead")


def _accepts(move: Move, name: str) -> bool:
    accepted = move.intent.spec.accept_loss or ()
    return name in accepted or f"nginx.ingress.kubernetes.io/{name}" in accepted


def losses(move: Move, *, accepted: bool) -> list[Loss]:
    conversion = move.ingresses.conversion
    return [loss for loss in (conversion.losses if conversion else ()) if _accepts(move, loss.name) == accepted]


def would_be_lost(move: Move) -> Hold | None:
    if not (lost := losses(move, accepted=False)):
        return None
    more = f"; and {len(lost) - _MOST_LISTED} more" if len(lost) > _MOST_LISTED else ""
    if any(move.ingresses.records):
        more += ". The Gateway has the host already, without them"
    names = ", ".join(dict.fromkeys(loss.name for loss in lost))
    return Hold(
        "NotConvertible",
        f"On the Gateway, {move.hostname} would lose {'; '.join(map(str, lost[:_MOST_LISTED]))}{more}",
        f"change each to a form that converts. Only if the host is safe without them, set acceptLoss: [{names}]",
    )


def service_missing(move: Move) -> Hold | None:
    conversion = move.ingresses.conversion
    if conversion is None or not conversion.missing:
        return None
    cause = f"An Ingress of {move.hostname} leads to {conversion.missing[0]}, which does not exist"
    return Hold("ServiceNotFound", cause, "create it, or correct the Ingress")


def names_taken(move: Move) -> Hold | None:
    conversion = move.ingresses.conversion
    for kind, wanted in conversion.objects if conversion else ():
        live = move.cluster.get(kind, namespace_of(wanted), name_of(wanted))
        if live and not move.ingresses.owns(live):
            cause = f"{describe(live)} exists, and this stack did not make it for {move.hostname} on this Gateway"
            return Hold(Reason.NAME_TAKEN, cause, "take the host out of the stack that made it, or rename that object")
    return None
