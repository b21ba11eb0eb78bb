"""Deleting what certshift made for an app, once nothing serves from it."""

from collections.abc import Collection

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.certificates import is_in_use
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.steps import challenge, kept, policies, shim
from certshift.gateway.steps.listener_set import delete_set
from certshift.gateway.steps.retirement import first_user
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import describe
from certshift.kube.writes import Delete, Write
from certshift.planning import Act, Hold, Wait


def deleted(reason: str, writes: list[Write]) -> Act | None:
    return Act(reason, "deleted " + ", ".join(describe(write.obj) for write in writes), writes) if writes else None


def _own_certificates(move: Move, keep: Collection[str] = ()) -> list[Write]:
    kinds = [kind for kind in (CERTIFICATE, TLS_SECRET) if move.cluster.can_list(kind, move.namespace)]
    writes: list[Write] = []
    for name in move.intent.issued_names:
        # The Certificate goes first, or cert-manager would issue the Secret again.
        found = {kind: each for kind in kinds if name not in keep and (each := move.app.made(kind, name))}
        if (
            found
            and not is_in_use(move.app, name)
            and not (TLS_SECRET in found and first_user(move, found[TLS_SECRET]))
        ):
            writes += [Delete(*each) for each in found.items()]
    return writes


def unused_secret(move: Move) -> Act | None:
    """After the set has changed to another source."""
    keep = [name for host in move.hosts for _, name in host.target.secrets]
    return deleted("Tidied", _own_certificates(move, keep) + policies.unused_secret_grants(move))


def attachments(move: Move) -> Act | None:
    """A held app keeps its Certificate, so that the next try costs no new one."""
    on_gateway = move.old or (move.shared and not (move.set_lost or move.kept.own))
    record = kept.forget(move) if on_gateway else []
    spent = policies.leftovers(move) + challenge.leftovers(move) + record
    return shim.resume(move) or deleted("Tidied", spent)


def everything(move: Move) -> Act | None:
    certificates = [] if is_lost_host(move) else _own_certificates(move)
    return shim.resume(move) or deleted(
        "Tidied", policies.leftovers(move) + challenge.leftovers(move) + certificates + kept.forget(move)
    )


def is_lost_host(move: Move) -> bool:
    """Whether it has left the `extraHostnames` of an app that stays."""
    if move.intent.part_of is None:
        return False
    wanted = {app.identity for app in move.world.wanted(AppIntent)}
    return move.hosts[0].intent.identity in wanted and move.intent.identity not in wanted


def new_app(move: Move, controller: Controller | None) -> Act | Wait | Hold | None:
    """An app that never had a listener on the Gateway has nowhere to go back to. With no Gateway, no controller."""
    route = move.app.made(HTTP_ROUTE, move.intent.host_name)
    serving = bool(route or (move.app.set and move.routes) or (move.app.added_listeners and not move.app.siblings))
    serving |= bool(move.plaintext and move.plaintext.parents and move.source_listener is None)
    entry = move.entry if is_lost_host(move) else move.hosts[0].entry
    if serving and (hold := move.world.deletion_hold(entry, f"the only listener or route of {move.hostname}")):
        return hold
    if controller and move.app.set and (blocked := controller.deletion_would_spread(move)):
        return blocked
    writes: list[Write] = [Delete(HTTP_ROUTE, route)] if route else []
    if move.app.set and move.app.siblings:
        return deleted("AppDeleted", writes) or delete_set(move)
    return deleted("AppDeleted", writes + ([Delete(LISTENER_SET, move.app.set)] if move.app.set else []))
