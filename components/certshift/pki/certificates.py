"""cert-manager Certificates: the manifest for one, and whether it has been issued."""

from collections.abc import Sequence

from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_REQUEST
from certshift.kube.objects import Obj, annotations_of, condition, describe, name_of, namespace_of
from certshift.kube.writes import manifest
from certshift.pki.sources import CertManager, IssuerRef
from certshift.planning import Entry, Hold, Reason, Wait, World
from certshift.values import format_duration

_SLOW_SECONDS = 5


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
            f"{describe(certificate)} could not be issued: {issuing.message}",
            f"remove the cause, then run `cmctl renew --namespace {namespace_of(certificate)} {name_of(certificate)}`",
        )
    if ready and ready.true:
        return None
    slow = world.waited(entry, Reason.CERTIFICATE_PENDING) > _SLOW_SECONDS
    cause = slow and (_request_status(certificate, world) or ready or "cert-manager has not looked at it")
    return Wait(
        Reason.CERTIFICATE_PENDING, f"{describe(certificate)} is not issued yet" + (f": {cause}" if cause else "")
    )


def _request_status(certificate: Obj, world: World) -> str:
    namespace = namespace_of(certificate)
    if not world.cluster.can_list(CERTIFICATE_REQUEST, namespace):
        return ""
    requests = [
        request
        for request in world.cluster.list(CERTIFICATE_REQUEST, namespace)
        if annotations_of(request).get("cert-manager.io/certificate-name") == name_of(certificate)
    ]
    latest = max(requests, key=lambda request: request["metadata"].get("creationTimestamp", ""), default=None)
    if latest is None:
        return ""
    said = [found.get("message", "") for found in latest.get("status", {}).get("conditions", [])]
    return f"{describe(latest)}: {said[-1] if said else 'nothing has approved it'}"
