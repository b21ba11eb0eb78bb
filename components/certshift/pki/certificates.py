"""cert-manager Certificates: the manifest for one, whether it has been issued, and having it issued again."""

from collections.abc import Sequence

from cryptography import x509

from certshift.acme.orders import servers_words
from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_NAME, CERTIFICATE_REQUEST
from certshift.certs.material import stored_certificate
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, annotations_of, condition, describe, dig, name_of, namespace_of
from certshift.kube.writes import Patch, manifest
from certshift.pki.sources import CertManager, IssuerRef
from certshift.planning import Act, Entry, Hold, Need, Reason, Wait, World
from certshift.values import format_duration

CLIENT_USAGES = ("digital signature", "key encipherment", "client auth")
_SLOW_SECONDS = 5
_TIME = "%Y-%m-%dT%H:%M:%SZ"


def certificate_manifest(
    namespace: str,
    name: str,
    source: CertManager,
    issuer: IssuerRef,
    dns_names: Sequence[str],
    labels: dict[str, str],
    *,
    usages: Sequence[str] = ("digital signature", "key encipherment", "server auth"),
    owner: Obj | None = None,
) -> Obj:
    """Named after its Secret, which keeps cert-manager's Gateway shim from making a rival. For `ensure`: has nulls."""
    key = source.private_key
    spec = {
        "secretName": name,
        "secretTemplate": {"labels": labels} if labels else None,
        "issuerRef": issuer.as_reference(),
        "dnsNames": list(dns_names) or None,
        "usages": [usage for usage in usages if usage != "key encipherment" or key.algorithm == "RSA"],
        "privateKey": {"algorithm": key.algorithm, "size": key.bits, "rotationPolicy": "Always"},
        "duration": format_duration(source.duration) if source.duration is not None else None,
        "renewBefore": format_duration(source.renew_before) if source.renew_before is not None else None,
    }
    metadata = {"labels": labels or None, "ownerReferences": [owner] if owner else None}
    return manifest(CERTIFICATE, namespace, name, metadata, spec=spec)


def certificate_not_ready(certificate: Obj, entry: Entry, world: World) -> Wait | Hold | None:
    ready, issuing = condition(certificate, "Ready"), condition(certificate, "Issuing")
    if issuing and issuing.false:
        # cert-manager waits an hour or more before it tries again.
        return Hold(
            Reason.CERTIFICATE_FAILED,
            f"{describe(certificate)} could not be issued: {_order_status(certificate, world) or issuing.message}",
            f"remove the cause, then run `cmctl renew --namespace {namespace_of(certificate)} {name_of(certificate)}`",
        )
    if ready and ready.true:
        return None
    slow = world.waited(entry, Reason.CERTIFICATE_PENDING) > _SLOW_SECONDS
    cause = slow and (
        _order_status(certificate, world)
        or _request_status(certificate, world)
        or ready
        or "cert-manager has not looked at it"
    )
    return Wait(
        Reason.CERTIFICATE_PENDING, f"{describe(certificate)} is not issued yet" + (f": {cause}" if cause else "")
    )


def _latest_request(certificate: Obj, world: World) -> Obj | None:
    found = world.list_if_readable(CERTIFICATE_REQUEST, namespace_of(certificate))
    requests = (each for each in found if annotations_of(each).get(CERTIFICATE_NAME) == name_of(certificate))
    return max(requests, key=lambda request: request["metadata"].get("creationTimestamp", ""), default=None)


def _order_status(certificate: Obj, world: World) -> str:
    latest = _latest_request(certificate, world)
    return servers_words(latest, world.cluster) if latest else ""


def _request_status(certificate: Obj, world: World) -> str:
    latest = _latest_request(certificate, world)
    if latest is None:
        return ""
    said = [found.get("message", "") for found in latest.get("status", {}).get("conditions", [])]
    return f"{describe(latest)}: {said[-1] if said else 'nothing has approved it'}"


def reissue_need(namespace: str | None) -> Need:
    return Need(CERTIFICATE, ("patch",), namespace, subresource="status")


def reissue(certificate: Obj, why: str, world: World) -> Act:
    """What `cmctl renew` does. The Secret keeps its contents until the new ones are ready."""
    issuing = {
        "type": "Issuing",
        "status": "True",
        "reason": "ManuallyTriggered",
        "message": f"certshift: {why}",
        "observedGeneration": certificate["metadata"].get("generation"),
        "lastTransitionTime": world.now.strftime(_TIME),
    }
    others = [found for found in dig(certificate, "status", "conditions") or [] if found["type"] != "Issuing"]
    write = Patch(CERTIFICATE, certificate, {"status": {"conditions": [*others, issuing]}}, "status")
    return Act(Reason.REISSUING, f"Reissuing {describe(certificate)}: {why}", [write])


def issued_leaf(certificate: Obj, entry: Entry, world: World) -> x509.Certificate | Wait | Hold:
    """What a Certificate's Secret holds, once no issuance is under way and the two objects agree."""
    if fault := certificate_not_ready(certificate, entry, world):
        return fault
    leaf = stored_certificate(world.cluster.get(SECRET, namespace_of(certificate), certificate["spec"]["secretName"]))
    issuing, expiry = condition(certificate, "Issuing"), dig(certificate, "status", "notAfter")
    if leaf is None or (issuing and issuing.true) or expiry not in (None, leaf.not_valid_after_utc.strftime(_TIME)):
        return Wait(Reason.CERTIFICATE_PENDING, f"{describe(certificate)} is being issued")
    return leaf
