"""Deleting what certshift made for an app, once nothing serves from it."""

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.steps import policies
from certshift.gateway.steps.retirement import first_user
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import describe
from certshift.kube.writes import Delete, Write
from certshift.planning import Act, Hold


def deleted(reason: str, writes: list[Write]) -> Act | None:
    return Act(reason, "deleted " + ", ".join(describe(write.obj) for write in writes), writes) if writes else None


def _own_certificate(move: Move) -> list[Write]:
    name = move.intent.issued_name
    if (move.namespace, name) in move.topology.secret_users:
        return []
    kinds = [kind for kind in (CERTIFICATE, TLS_SECRET) if move.cluster.can_list(kind, move.namespace)]
    if TLS_SECRET in kinds and (secret := move.app.made(TLS_SECRET, name)) and first_user(move, secret):
        return []
    # The Certificate goes first, or cert-manager would issue the Secret again.
    return [Delete(kind, found) for kind in kinds if (found := move.app.made(kind, name))]


def unused_secret(move: Move) -> Act | None:
    """After the set has changed to another source."""
    return deleted("Tidied", _own_certificate(move) + policies.leftovers(move, keep=True))


def attachments(move: Move) -> Act | None:
    """A held app keeps its Certificate, so that the next try costs no new one."""
    return deleted("Tidied", policies.leftovers(move, keep=False))


def everything(move: Move) -> Act | None:
    return deleted("Tidied", policies.leftovers(move, keep=False) + _own_certificate(move))


def new_app(move: Move) -> Act | Hold | None:
    """An app that never had a listener on the Gateway has nowhere to go back to."""
    route = move.app.made(HTTP_ROUTE, move.intent.name)
    serving = bool(route or (move.app.set and move.routes) or move.app.added_listeners)
    if serving and (hold := move.world.deletion_hold(move.entry, f"the only listener or route of {move.hostname}")):
        return hold
    found = ((HTTP_ROUTE, route), (LISTENER_SET, move.app.set))
    return deleted("AppDeleted", [Delete(kind, obj) for kind, obj in found if obj])
