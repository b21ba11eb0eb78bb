"""Taking out an app that came from an Ingress."""

from certshift.gateway.from_ingress import dns, objects
from certshift.gateway.from_ingress.dns import Leads
from certshift.gateway.observe.move import Move
from certshift.planning import Pending, Wait


def remove(move: Move) -> Pending | None:
    return (_in_use(move) if any(move.ingresses.records) else None) or objects.remove(move)


def _in_use(move: Move) -> Pending | None:
    """While the Ingress serves and has the clients, nothing is lost."""
    if move.settled or move.ingresses.server is None:
        return move.world.deletion_hold(move.entry, f"the only routes of {move.hostname}")
    where = Leads.TO_GATEWAY if dns.is_targeted(move) else dns.leads(move, move.hostname)
    if where in (Leads.TO_GATEWAY, Leads.TO_BOTH):
        return move.world.deletion_hold(move.entry, f"the routes that the DNS record of {move.hostname} leads to")
    return where if isinstance(where, Wait) else None
