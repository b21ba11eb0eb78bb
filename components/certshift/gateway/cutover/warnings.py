"""Warnings: what a move does not break today, but would later."""

from collections.abc import Iterator

from certshift.gateway.checks.external_dns import dns_warnings
from certshift.gateway.checks.takeover import shadowed_routes
from certshift.gateway.checks.writers import writer_warnings
from certshift.gateway.controllers.base import Controller
from certshift.gateway.from_ingress.certificate import solver_warnings
from certshift.gateway.guards.holds import policy_warnings
from certshift.gateway.observe.move import Move
from certshift.gateway.steps.retirement import why_it_stays


def app_warnings(move: Move, controller: Controller) -> list[str]:
    found = (
        *writer_warnings(move),
        *policy_warnings(move, controller),
        *dns_warnings(move),
        *(solver_warnings(move, moved=True) if move.intent.spec.from_ingress else ()),
        *_loose_ends(move, controller),
        why_it_stays(move) if move.settled else "",
    )
    return list(dict.fromkeys(filter(None, found)))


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
