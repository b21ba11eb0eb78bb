"""A new listener takes its hosts from whichever listener served them, and that need not be the app's source."""

from collections.abc import Iterator, Sequence

from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Parent, Route, most_specific, within
from certshift.gateway.spec.kinds import TLS_ROUTE
from certshift.planning import Hold, Reason

_ENCRYPTED = ("HTTPS", "TLS")


def host_would_be_taken(move: Move, peers: Sequence[Parent]) -> Hold | None:
    """`peers` are the Gateways that share this one's address."""
    for peer in peers:
        for rival in move.topology.claims(peer, move.hostname, move.port):
            cause = f"The {rival}, which shares the address of {move.view.parent}, claims {move.hostname}"
            return Hold(Reason.HOST_CLAIMED, cause, f"give the app the gateway {peer.namespace}/{peer.name}")
    for listener, route, host in () if move.old else _taken(move, peers):
        return Hold(
            "HostServedElsewhere",
            f"{route} serves {host} on {listener}. The app's listener would take that host, and the route could not "
            "follow it",
            "leave the app out of the stack, or first give the host an HTTPS listener on the Gateway, with its routes",
        )
    return None


def _taken(move: Move, peers: Sequence[Parent]) -> Iterator[tuple[Listener, Route | str, str]]:
    topology = move.topology
    shared = move.view.shared_listeners + [each for peer in peers for each in topology.admitted[peer] if not each.exact]
    on_port = [each for each in shared if each.port == move.port and each.protocol in _ENCRYPTED]
    on_port = [each for each in on_port if each.parent != move.app.set_parent]
    patterns = {each.hostname for each in on_port}
    winner = most_specific(move.hostname, patterns)
    for listener in (each for each in on_port if each.hostname == winner):
        if listener.protocol == "TLS" and not move.cluster.can_list(TLS_ROUTE):
            yield listener, "For all that is known without the right to list tlsroutes, a TLSRoute", move.hostname
            continue
        served = topology.virtual_hosts(listener) if listener.protocol == "HTTPS" else _passed_through(move, listener)
        best = most_specific(move.hostname, served)
        # A catch-all route does not keep a host from an app that brings a route of its own.
        if (
            best
            and not listener.is_(move.source_listener)
            and (best == move.hostname or not move.has_own_route(listener))
        ):
            yield listener, served[best][0], move.hostname
        for host in served if move.hostname.startswith("*") else ():
            own = topology.claims(listener.gateway, host, move.port) or most_specific(host, patterns) != winner
            if host != move.hostname and within(host, move.hostname) and not own:
                yield listener, served[host][0], host


def _passed_through(move: Move, listener: Listener) -> dict[str, list[Route]]:
    routes = [route for route in move.topology.tls_routes if route.names(listener)]
    return {host: [route] for route in routes for host in route.hosts_on(listener)}


def shadowed_routes(move: Move) -> Iterator[tuple[Route, Listener]]:
    """Those that list the host on a wildcard listener which a more specific one keeps from getting it."""
    for listener in move.view.shared_listeners:
        if listener.port == move.port and listener.protocol == "HTTPS" and listener.parent != move.app.set_parent:
            routes = move.topology.virtual_hosts(listener).get(move.hostname, [])
            yield from ((route, listener) for route in routes if route not in move.routes)
