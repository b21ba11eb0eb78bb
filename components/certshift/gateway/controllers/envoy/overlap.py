"""Envoy Gateway turns HTTP/2 off on listeners whose certificates share a name, pairing them in order."""

from collections.abc import Sequence
from functools import cached_property

from certshift.certs.material import wildcard_for
from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY
from certshift.gateway.observe.certificates import Served, Slot
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener
from certshift.kube.objects import dig
from certshift.planning import Hold
from certshift.planning.world import Objects

_Index = dict[tuple[str, str], list[Listener]]


class Overlaps:
    def __init__(self, view: GatewayView) -> None:
        self._view = view

    def http2_would_be_lost(self, move: Move) -> Hold | None:
        if move.intent.spec.allow_http1:
            return None
        if move.on_set or len(move.hosts) > 1:
            return self._hosts_would_overlap(move)
        new = [name for slot in move.certificates for name in _names_in(move, slot)]
        old = _names(move.cluster, move.old.secrets) if move.old else []
        near = [each for each in _look_up(self._certified, [*new, *old]) if not each.is_(move.old)]
        if not near or self._all_set_alpn:
            return None
        before = {each: self._names_of(each) for each in self._on_port(move.port) if each.parent != move.app.set_parent}
        after = {each: names for each, names in before.items() if not each.is_(move.old)} | {move.target: new}
        was = _paired(before)
        for listener, other in _paired(after).items():
            earlier = move.source_listener if listener is move.target else listener
            if earlier and earlier not in was and not _sets_alpn(self._view, earlier):
                return Hold(
                    "Http2WouldBeLost",
                    f"After the move of {move.hostname}, Envoy Gateway would find that the certificates of {other} "
                    f"and {listener} overlap, and stop offering HTTP/2 there, which breaks gRPC",
                    "set allowHttp1 on the app, or set tls.alpnProtocols in a ClientTrafficPolicy for the Gateway",
                )
        return None

    def http2_lost_going_back(self, moves: Sequence[Move]) -> dict[Move, Hold]:
        """Listeners that shared a certificate gained HTTP/2 by moving, and clients may have come to need it."""
        holds: dict[Move, Hold] = {}
        for port in {move.port for move in moves} if not self._all_set_alpn else ():
            ends = {move: (move.live_target, move.source_listener) for move in moves if move.port == port}
            before = {each: self._names_of(each) for each in self._on_port(port)}
            returning = {old: move for move, (_, old) in ends.items() if old and not move.shared}
            leaving = {(new.parent, new.name) for new, _ in ends.values() if new}
            staying = [each for each in before if (each.parent, each.name) not in leaving]
            order = sorted([*staying, *returning], key=lambda each: each.parent != self._view.parent)
            was = {(each.parent, each.name) for each in _paired(before)}
            for one, other in _paired({each: self._names_of(each) for each in order}).items():
                move, now = returning.get(one) or returning.get(other), one
                if one in returning:
                    now = returning[one].live_target or one
                lost = (now.parent, now.name) not in was and not _sets_alpn(self._view, one)
                if move and lost and not move.intent.spec.allow_http1:
                    holds[move] = Hold(
                        "Http2WouldBeLost",
                        f"With {move.hostname} back on the Gateway, Envoy Gateway would find that the certificates of "
                        f"{other} and {one} overlap, and stop offering HTTP/2 there, which breaks gRPC",
                        "set tls.alpnProtocols in a ClientTrafficPolicy for the Gateway, or keep the app in the stack "
                        "with `attach: gateway` and allowHttp1",
                    )
        return holds

    def _hosts_would_overlap(self, move: Move) -> Hold | None:
        """The listeners of one app have one certificate, so they are always paired."""
        if len(move.hosts) == 1 or (
            move.live_target and move.on_set and move.live_target.secrets == move.target.secrets
        ):
            return None
        was = _paired({each: self._names_of(each) for each in self._on_port(move.port)})
        for host in move.hosts:
            now = host.live_target if host.on_set else host.source_listener
            if now and not any(map(now.is_, was)) and not _sets_alpn(self._view, now):
                return Hold(
                    "Http2WouldBeLost",
                    f"{' and '.join(move.intent.hostnames)} would share a certificate, so Envoy Gateway would stop "
                    f"offering HTTP/2 for {host.hostname}, which breaks gRPC",
                    "set allowHttp1 on the app, or set tls.alpnProtocols in a ClientTrafficPolicy for the Gateway",
                )
        return None

    def _on_port(self, port: int) -> list[Listener]:
        """A listener that loses its host to an earlier one serves no certificate."""
        winners: dict[str, Listener] = {}
        for each in self._view.on_port(port):
            winners.setdefault(each.hostname, each)
        return [each for each in winners.values() if each.protocol == "HTTPS"]

    def _names_of(self, listener: Listener) -> list[str]:
        """Another app's set has a certificate for its own host, and its Secret need not be read."""
        if listener.exact and listener.parent != self._view.parent:
            return [
                each.hostname
                for each in self._view.topology.listeners[listener.parent]
                if each.secrets == listener.secrets
            ]
        return _names(self._view.world.cluster, listener.secrets)

    @cached_property
    def _certified(self) -> _Index:
        return _index({each: self._names_of(each) for each in [*self._view.listeners, *self._view.shared_listeners]})

    @cached_property
    def _all_set_alpn(self) -> bool:
        view = self._view
        secure = (each for each in view.topology.admitted[view.parent] if each.protocol == "HTTPS")
        return all(_sets_alpn(view, each) for each in secure)


def _paired(listeners: dict[Listener, list[str]]) -> dict[Listener, Listener]:
    """Each listener that loses HTTP/2, and to which. One that an earlier one has claimed claims no other."""
    order, index = {each: place for place, each in enumerate(listeners)}, _index(listeners)
    paired: dict[Listener, Listener] = {}
    for one, names in listeners.items():
        later = (other for other in _look_up(index, names) if order[other] > order[one] and other not in paired)
        for other in [] if one in paired else list(later):
            paired |= {one: other, other: one}
    return paired


def _index(listeners: dict[Listener, list[str]]) -> _Index:
    index: _Index = {}
    for listener, names in listeners.items():
        for key in (key for name in names for key in (("is", name), ("under", wildcard_for(name)))):
            index.setdefault(key, []).append(listener)
    return index


def _look_up(index: _Index, names: Sequence[str]) -> list[Listener]:
    keys = (key for name in names for key in (("is", name), ("is", wildcard_for(name)), ("under", name)))
    return list(dict.fromkeys(listener for key in keys for listener in index.get(key, ())))


def _names(cluster: Objects, places: Sequence[tuple[str, str]]) -> list[str]:
    return [name for place in places for name in Served.at(place, cluster).names]


def _names_in(move: Move, slot: Slot) -> list[str]:
    return slot.wanted["spec"]["dnsNames"] if slot.wanted else _names(move.cluster, [slot.place])


def _sets_alpn(view: GatewayView, listener: Listener) -> bool:
    return dig(view.governing(CLIENT_TRAFFIC_POLICY, listener), "spec", "tls", "alpnProtocols") is not None
