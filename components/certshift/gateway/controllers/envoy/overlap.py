"""Envoy Gateway turns HTTP/2 off on both of two listeners whose certificates share a name."""

from collections.abc import Sequence
from functools import cached_property

from certshift.certs.material import Material, covers, read_material, wildcard_for
from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import dig
from certshift.planning import Hold
from certshift.planning.world import Objects


class Overlaps:
    def __init__(self, view: GatewayView) -> None:
        self._view = view

    def http2_would_be_lost(self, move: Move) -> Hold | None:
        if move.intent.spec.allow_http1 or move.on_set:
            return None
        new = _names(move.cluster, [move.intent.secret]) if move.intent.issuer is None else [move.hostname]
        old = _names(move.cluster, move.old.secrets) if move.old else []
        for other in self._overlapping(new):
            if other.port != move.port or other.parent == move.app.set_parent or other.is_(move.old):
                continue
            names = _names(move.cluster, other.secrets)
            if _overlap(old, names) or _is_http1_already(move, other, names):
                continue
            if not (_sets_alpn(move, other) and _sets_alpn(move, move.source_listener)):
                return Hold(
                    "Http2WouldBeLost",
                    f"The certificate of {other} also covers {move.hostname}, so Envoy Gateway would stop offering "
                    "HTTP/2 on both listeners, which breaks gRPC",
                    "set allowHttp1 on the app, or set tls.alpnProtocols in a ClientTrafficPolicy for the Gateway",
                )
        return None

    def _overlapping(self, names: Sequence[str]) -> list[Listener]:
        keys = (key for name in names for key in (("is", name), ("is", wildcard_for(name)), ("under", name)))
        return list(dict.fromkeys(listener for key in keys for listener in self._certified.get(key, ())))

    @cached_property
    def _certified(self) -> dict[tuple[str, str], list[Listener]]:
        """Another app's set has a certificate for its own host, so only the Gateway's and shared listeners count."""
        index: dict[tuple[str, str], list[Listener]] = {}
        for listener in dict.fromkeys([*self._view.listeners, *self._view.shared_listeners]):
            for name in _names(self._view.world.cluster, listener.secrets):
                index.setdefault(("is", name), []).append(listener)
                index.setdefault(("under", wildcard_for(name)), []).append(listener)
        return index


def _is_http1_already(move: Move, other: Listener, names: Sequence[str]) -> bool:
    """Whether a third listener has already cost this one HTTP/2, and the app has none of its own to lose."""
    if move.old:
        return False
    third = (
        each for each in move.topology.admitted[move.view.parent] if each.port == move.port and not each.is_(other)
    )
    return any(
        _overlap(names, _names(move.cluster, each.secrets)) for each in third if each.parent != move.app.set_parent
    )


def _names(cluster: Objects, places: Sequence[tuple[str, str]]) -> list[str]:
    readable = (place for place in places if cluster.can_list(TLS_SECRET, place[0]))
    secrets = (cluster.get(TLS_SECRET, *place) for place in readable)
    found = (read_material(secret) for secret in secrets if secret)
    return [name for material in found if isinstance(material, Material) for name in material.names]


def _overlap(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return any(covers(theirs, name) for name in ours) or any(covers(ours, name) for name in theirs)


def _sets_alpn(move: Move, listener: Listener | None) -> bool:
    survey = move.view.survey
    scoped = survey.policies_on(listener.parent, listener.name) if listener else []
    aimed = [*scoped, *survey.policies_on(move.view.parent), *survey.selecting(move.view.gateway)]
    policy = next((policy for kind, policy in aimed if kind.name == CLIENT_TRAFFIC_POLICY.name), None)
    return dig(policy, "spec", "tls", "alpnProtocols") is not None
