"""Warnings: what a move does not break today, but would later."""

from collections.abc import Iterator

from certshift.gateway.checks.external_dns import dns_warnings
from certshift.gateway.checks.takeover import shadowed_routes
from certshift.gateway.checks.writers import writer_warnings
from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Parent
from certshift.gateway.steps.policies import policy_warnings
from certshift.gateway.steps.retirement import why_it_stays
from certshift.kube.objects import dig
from certshift.pki.issuers import find_issuer


def app_warnings(move: Move, controller: Controller) -> list[str]:
    found = (
        *writer_warnings(move),
        *controller.app_warnings(move),
        *policy_warnings(move),
        *dns_warnings(move),
        *_http01(move),
        *_loose_ends(move, controller),
        why_it_stays(move) if move.settled else "",
    )
    return list(dict.fromkeys(filter(None, found)))


def _http01(move: Move) -> Iterator[str]:
    """The solver's route is made in the Certificate's namespace, which is now the app's."""
    issuer = find_issuer(move.intent.issuer, move.namespace, move.world) if move.intent.issuer else None
    for solver in dig(issuer, "spec", "acme", "solvers") or []:
        refs = dig(solver, "http01", "gatewayHTTPRoute", "parentRefs")
        if dig(solver, "http01", "gatewayHTTPRoute") is None:
            continue
        reachable = any(
            listener.protocol == "HTTP"
            and listener.named_by(ref, move.namespace)
            and move.topology.allows(listener, "HTTPRoute", move.namespace)
            for ref in refs or []
            for listener in move.topology.listeners.get(Parent.named_by(ref, move.namespace), [])
        )
        if not reachable:
            yield (
                f"The HTTP-01 solver of {move.intent.issuer} reaches no HTTP listener from namespace "
                f"{move.namespace}, so renewal would fail. Give its parentRefs a namespace, and let that listener "
                "allow the app's routes."
            )


def _loose_ends(move: Move, controller: Controller) -> Iterator[str]:
    shadowed = [] if move.routes else list(shadowed_routes(move))
    for route, listener in shadowed:
        yield f"{route} lists {move.hostname} on {listener}, which does not get it. Attach it to {move.app.set_parent}."
    if move.source_listener is None and not shadowed and not move.routes and not move.intent.spec.service:
        yield f"No route serves {move.hostname} yet. Attach one to {move.app.set_parent}, or give the app a service."
    if move.source_listener and move.intent.spec.service:
        yield f"{move.hostname} already has a listener and routes, so its `service` is not used."
    on_port = [each.spec for each in move.view.listeners if each.port == move.port] if move.old else []
    if move.old and len(on_port) > 1 and controller.anchor(on_port, move.port) == move.old.name:
        yield f"The {move.old} is the first on port {move.port}, so removing it drains every connection on that port."
