"""What Envoy Gateway asks of a host that comes from an Ingress."""

from collections.abc import Iterator

from certshift.certs.material import covers, material_in
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener
from certshift.ingress import kinds
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import dig, labels_of
from certshift.planning import Hold


def policies_cannot_target_sets(move: Move) -> Hold | None:
    kind = kinds.CLIENT_POLICY
    if move.cluster.serves(kind) and (not move.ingresses.secure or move.view.survey.can_target_sets(kind)):
        return None
    cause = f"nginx's defaults and guards need a {kind.name} for the ListenerSet, which this cluster cannot have"
    return Hold("ControllerTooOld", cause, "upgrade to Envoy Gateway 1.9 or later")


def http2_warnings(move: Move) -> Iterator[str]:
    if _sharing_certificate(move):
        yield "Its certificate covers other hosts of the Gateway, so by default only gRPC hosts keep HTTP/2."


def _sharing_certificate(move: Move) -> list[Listener]:
    """The other listeners whose hosts the app's certificate covers."""
    material = material_in(move.cluster.get(TLS_SECRET, *move.intent.secret)) if move.ingresses.secure else None
    if material is None or set(material.names) == {move.hostname}:
        return []
    others = (each for each in move.topology.admitted[move.view.parent] if each.parent != move.app.set_parent)
    return [each for each in others if each.port == move.port and covers(material.names, each.hostname)]


def neighbour_would_lose_http2(move: Move) -> Hold | None:
    """Hosts from Ingresses keep it where they need it, so only others count."""
    for other in () if move.app.set or move.intent.spec.allow_http1 else _sharing_certificate(move):
        policy = move.view.governing(kinds.CLIENT_POLICY, other)
        converted = policy is not None and kinds.MADE_LABEL in labels_of(policy)
        if not (converted or dig(policy, "spec", "tls", "alpnProtocols") or move.intent.secret in other.secrets):
            return Hold(
                "Http2WouldBeLost",
                f"The certificate of {move.hostname} also covers {other.hostname}, so Envoy Gateway would stop "
                f"offering HTTP/2 on {other}, which breaks gRPC",
                "give the app a certificate of its own with certManager, or set allowHttp1 on it",
            )
    return None
