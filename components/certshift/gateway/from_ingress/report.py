"""What a host that both sides serve is waiting for."""

from collections.abc import Iterator

from certshift.gateway.controllers.base import Controller
from certshift.gateway.from_ingress import certificate, dns, preconditions
from certshift.gateway.from_ingress.dns import Leads
from certshift.gateway.observe.app import AppView
from certshift.gateway.observe.ingress import Ingresses
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.intents import AppIntent
from certshift.kube.objects import describe
from certshift.planning import Done, Wait

_STATE = "onBoth"


def on_both(move: Move) -> Done | Wait:
    server, where = move.ingresses.server, dns.leads(move, move.hostname)
    assert server is not None
    if isinstance(where, Wait):
        return where
    names = server.in_words
    how = "Real requests got the same answers" if move.ingresses.probed else "This was checked by status alone"
    if unasked := move.ingresses.unasked:
        how += f", but not at {' or '.join(unasked)}, to which this machine has no route"
    start = f"{names} and {move.view.parent} both serve {move.hostname}. {how}."
    if where is not Leads.TO_GATEWAY:
        now = {Leads.TO_BOTH: "DNS leads to both. ", Leads.UNKNOWN: "Where DNS leads is not known. "}.get(where, "")
        return Done("AwaitingDns", f"{start} {now}Next, {dns.change_words(move)}.", _STATE)
    why = _still_needed(move)
    if isinstance(why, Wait):
        return why
    start += " DNS leads to the Gateway alone"
    if why:
        return Done("IngressStillNeeded", f"{start}, but keep the Ingress: {why}", _STATE)
    wait = "once the old record's TTL has passed and nginx's log shows no more requests"
    return Done("IngressCanGo", f"{start}, so you can delete {names} {wait}.", _STATE)


def _still_needed(move: Move) -> str | Wait:
    server = move.ingresses.server
    assert server is not None
    if install := dns.would_delete(move):
        return (
            f"external-dns ({install.name}) does not publish the routes, and would delete the record with it. Give it "
            "--source=gateway-httproute."
        )
    if failure := certificate.fails_on_gateway(move):
        return failure.message
    own = set(map(describe, server.ingresses))
    for host, ingresses in server.nginx.hosts.items():
        if host != move.hostname and own & set(map(describe, ingresses)):
            where = dns.leads(move, host) if _is_on_gateway(move, host) else None
            if where is not Leads.TO_GATEWAY:
                other = f"{host}, which has not moved yet" if host else "requests for any other host"
                return where if isinstance(where, Wait) else f"it also serves {other}."
    return ""


def _is_on_gateway(move: Move, hostname: str) -> bool:
    apps = (app for app in move.world.wanted(AppIntent) if app.gateway == move.intent.gateway)
    return any(Ingresses(AppView(app, move.view)).was_compared for app in apps if app.spec.hostname == hostname)


def warnings(move: Move, controller: Controller) -> Iterator[str]:
    source = move.ingresses
    if source.server and not source.server.nginx.workload:
        place = "/".join(source.server.nginx.config_map or ())
        yield f"No Deployment or DaemonSet runs this ingress-nginx, so its settings are read from ConfigMap {place}."
    if source.conversion and not move.settled:
        yield from source.conversion.warnings
        for loss in preconditions.losses(move, accepted=True):
            yield f"As acceptLoss says, the Gateway lacks {loss}."
    yield from controller.ingress_warnings(move)
    moved = source.server is None or dns.leads(move, move.hostname) is Leads.TO_GATEWAY
    yield from certificate.solver_warnings(move, moved=moved)
