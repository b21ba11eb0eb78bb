"""The certificates of apps and of Gateways that the stack made, for `certshift status`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import cast

from certshift.certs.material import material_in
from certshift.gateway.checks.evidence import paths, probes_for, probes_wanted
from certshift.gateway.checks.gates import route_condition
from certshift.gateway.observe.gateway import probe_addresses
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.planner import moves_of
from certshift.gateway.spec.api import ListenerSpec
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY
from certshift.gateway.steps import curtain
from certshift.kube.kinds import TLS_SECRET
from certshift.planning import World
from certshift.planning.inventory import Activity, Item, Kept
from certshift.probes.https import HttpsProbe, system_roots
from certshift.probes.served import ServedOverHttps


def inventory(world: World) -> Iterator[Item]:
    yield from _gateways(world)
    if world.wanted(AppIntent):
        yield from _apps(world)


def _apps(world: World) -> Iterator[Item]:
    moves = {move.entry: move for move in moves_of(world)}
    for app in world.wanted(AppIntent):
        move = moves.get(app.entry)
        serving = _serving(move) if move else None
        if move and serving:
            origin = move.origin.certified if move.origin else None
            requests = probes_for(move, move.probe_hostname, paths(move)[0], "status") if probes_wanted(move) else []
            base = Kept(app.entry, "serving", "", "", TLS_SECRET, hostnames=origin or [move.probe_hostname])
            base = replace(base, issuers=_roots(move.view.intent.roots), unseen=_unseen(probes_wanted(move)))
            yield from _of_listener(replace(base, no_route=_no_route(move, serving)), serving, requests, world)
        wanted = app.spec.tls == "enabled" and app.spec.attach == "listenerSet"
        for secret in (move.target.secrets if move else [app.secret]) if wanted else ():
            if not (serving and secret in serving.secrets):
                yield Kept(app.entry, "next", *secret, TLS_SECRET, in_use=False, unseen="no listener uses it yet")
        if move and (curtains := [each for each in curtain.of_app(move) if not curtain.is_idle(each)]):
            message = f"Until it is deleted, {curtains[0]} answers in place of a guarded route of {move.hostname}"
            yield Activity(app.entry, "pause", message, f"{'merge its commit, then ' * move.by_commit}run `pulumi up`")
        if move and move.under_way:
            place = f"{serving} serves it" if serving else "no listener serves it yet"
            yield Activity(app.entry, "move", f"The move of {move.hostname} is unfinished: {place}")


def _gateways(world: World) -> Iterator[Item]:
    for intent in world.wanted(GatewayIntent):
        spec, parent = intent.spec, Parent(GATEWAY.name, intent.spec.namespace, intent.spec.name)
        gateway = world.cluster.get(GATEWAY, spec.namespace, spec.name)
        address, port = next(iter(probe_addresses(intent, gateway)), ("", None))
        declared = cast(tuple[ListenerSpec, ...], spec.create.listeners if spec.create else ())
        for listener in (Listener(parent, parent, each) for each in declared):
            name = listener.hostname.replace("*", "certshift-probe")
            request = HttpsProbe(address, port or listener.port, name, roots=intent.roots, occasion="status")
            # Without a hostname there is no name to ask for, or to verify.
            wanted = not spec.probe.status_only and "hostname" in listener.spec and listener.protocol == "HTTPS"
            base = Kept(intent.entry, f"listener {listener.name}", "", "", TLS_SECRET, in_use=gateway is not None)
            base = replace(base, issuers=_roots(intent.roots), unseen=_unseen(wanted))
            yield from _of_listener(base, listener, [request] if wanted and address and gateway else [], world)


def _serving(move: Move) -> Listener | None:
    if move.plaintext and not move.old:
        return None
    on_set = move.live_target if move.admitted else None
    return move.old or on_set or (move.source_listener if move.shared else None)


def _no_route(move: Move, serving: Listener) -> str:
    """Why a 404 would be a fault. A new host that still waits for its first route has none."""
    had = move.routes or (move.origin and move.origin.parents) or move.intent.spec.service
    refusals = (route_condition(route, serving) for route in move.topology.attached(serving))
    if not had or any(each is None or each.true for each in refusals):
        return ""
    back = f", which has come back and wins over {move.app.set_parent}" if move.old and move.app.set else ""
    return f"no route is attached to {serving}{back}"


def _of_listener(base: Kept, listener: Listener, requests: list[HttpsProbe], world: World) -> Iterator[Kept]:
    prints = {place: _fingerprint(world, *place) for place in listener.secrets}
    for (namespace, name), own in prints.items():
        servers = [
            ServedOverHttps(each, own, each.hostname not in (base.hostnames or [each.hostname])) for each in requests
        ]
        siblings = [other for other in prints.values() if other != own]
        # With several certificates, Envoy picks one by name and key type.
        hostnames = () if siblings else base.hostnames
        yield replace(base, namespace=namespace, secret=name, servers=servers, siblings=siblings, hostnames=hostnames)


def _fingerprint(world: World, namespace: str, name: str) -> str:
    material = material_in(world.cluster.get(TLS_SECRET, namespace, name))
    return material.fingerprint if material else ""


@cache
def _roots(given: str) -> bytes:
    return given.encode() or system_roots()


def _unseen(wanted: bool) -> str:
    return "the Gateway has no address" if wanted else "no request is sent for it"
