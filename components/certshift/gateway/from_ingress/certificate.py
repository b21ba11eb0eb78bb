"""The Ingress's own certificate: keeping it when the Ingress goes, and whether it can still be renewed."""

import json
from collections.abc import Iterator

from certshift.acme import solvers
from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.checks import renewal
from certshift.gateway.observe.move import Move
from certshift.gateway.steps.secrets import why_not_kept
from certshift.ingress.kinds import INGRESS
from certshift.kube.objects import Obj, annotations_of, describe, dig, labels_of, namespace_of, owners_of
from certshift.kube.writes import Patch
from certshift.pki.sources import IssuerRef
from certshift.planning import Act, Hold

OWNER = "certshift.io/ingress-owner"


def certificate_of(move: Move) -> Obj | None:
    return move.view.survey.certificate_of(*move.intent.secret) if move.ingresses.secure else None


def _ingress_owners(certificate: Obj | None) -> list[Obj]:
    return [owner for owner in owners_of(certificate) if owner["kind"] == INGRESS.name] if certificate else []


def is_owned(move: Move) -> bool:
    return bool(_ingress_owners(certificate_of(move)))


def release(move: Move) -> Act | None:
    """cert-manager leaves a Certificate with no owner alone, and goes on renewing it."""
    certificate = certificate_of(move)
    if certificate is None or not (owners := _ingress_owners(certificate)):
        return None
    others = [owner for owner in owners_of(certificate) if owner not in owners]
    changes = {"metadata": {"annotations": {OWNER: json.dumps(owners)}, "ownerReferences": others or None}}
    message = f"took {describe(certificate)} from its Ingress, so that it outlives it"
    return Act("CertificateReleased", message, [Patch(CERTIFICATE, certificate, changes)])


def give_back(move: Move) -> Act | None:
    """Once no listener uses its Secret. An owner that is gone is left out, or the Certificate would be collected."""
    certificate = certificate_of(move) if move.intent.spec.from_ingress else None
    text = annotations_of(certificate).get(OWNER) if certificate else None
    if certificate is None or text is None or move.intent.secret in move.topology.secret_users:
        return None
    present = {each["metadata"]["uid"] for each in move.cluster.list(INGRESS, namespace_of(certificate))}
    try:
        saved = [owner for owner in json.loads(text) if owner["uid"] in present]
    except (ValueError, TypeError, KeyError):
        saved = []
    changes = {"metadata": {"annotations": {OWNER: None}, "ownerReferences": [*owners_of(certificate), *saved] or None}}
    return Act("CertificateReturned", f"gave {describe(certificate)} back", [Patch(CERTIFICATE, certificate, changes)])


def _http01_solver(move: Move, certificate: Obj | None) -> Obj:
    """Empty unless the Certificate lists the host, and that is validated by HTTP-01."""
    own = renewal.narrowed(certificate, move.hostname)
    if own is None or (issuer := renewal.acme_issuer_of(own, move.world)) is None:
        return {}
    return dig(solvers.pick_solver(issuer, move.hostname, labels_of(own)), "http01") or {}


def _due(certificate: Obj) -> str:
    return f", next at {due}" if (due := dig(certificate, "status", "renewalTime")) else ""


def fails_on_gateway(move: Move) -> Hold | None:
    """What would keep it from renewing once DNS leads to the Gateway."""
    certificate = certificate_of(move)
    if certificate is None:
        return None
    if "ingress" in _http01_solver(move, certificate):
        return Hold(
            "RenewalWouldFail",
            f"{describe(certificate)} renews{_due(certificate)}{',' * bool(_due(certificate))} by an HTTP-01 solver of "
            f"{IssuerRef.of(certificate)} that answers through an Ingress, and so fails once DNS leads to the Gateway",
            f"give the issuer a DNS-01 solver for {move.hostname}, which works throughout, or, as DNS moves, a "
            f"gatewayHTTPRoute solver whose parent is {move.view.parent}",
        )
    own = renewal.narrowed(certificate, move.hostname)
    found = renewal.ways(move, own, issues=False) if own else None
    return found if isinstance(found, Hold) else None


def needs_gateway(move: Move, certificate: Obj | None) -> bool:
    """Whether it can be issued only once DNS leads to the Gateway."""
    return "gatewayHTTPRoute" in _http01_solver(move, certificate)


def cannot_be_issued_yet(move: Move) -> Hold | None:
    slots = move.certificates if move.ingresses.secure and move.ingresses.server and not move.app.set else ()
    for slot in slots:
        if needs_gateway(move, slot.wanted) and (why := why_not_kept(move, slot)):
            return Hold(
                "RenewalWouldFail",
                f"{move.hostname} needs a new certificate, as {why}, and {move.intent.issuer} validates it through the "
                "Gateway, where DNS does not lead yet",
                "name the Ingress's own Secret in certificate.secretName until DNS has moved",
            )
    return None


def solver_warnings(move: Move, *, moved: bool) -> Iterator[str]:
    certificate = certificate_of(move)
    if failure := fails_on_gateway(move):
        yield failure.message
    if certificate and not moved and needs_gateway(move, certificate):
        yield (
            f"{describe(certificate)} renews through the Gateway, which fails until DNS leads there alone. Move DNS "
            f"before it is due{_due(certificate)}."
        )
