"""Why cert-manager does not issue: from the Certificate through its request and its issuer to the issuer's Secret."""

from collections.abc import Callable
from datetime import datetime, timedelta

from certshift.acme.kinds import CHALLENGE, ORDER
from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_REQUEST
from certshift.certs.material import Material, read_material
from certshift.kube.kinds import SECRET, Kind
from certshift.kube.objects import Obj, annotations_of, condition, controller_of, describe, dig, name_of, namespace_of
from certshift.pki.issuers import find_issuer, issuer_kind, signing_certificates
from certshift.pki.sources import IssuerRef
from certshift.planning import Reason, World
from certshift.status.report import Finding

_SLOW_RENEWAL = timedelta(minutes=10)
_RUNNING = "check that cert-manager is running, and read its log"
Key = Callable[[Obj], str | None]
Step = tuple[str, str, str]
"""A reason, a cause and a fix."""


def _secret_name(certificate: Obj) -> str | None:
    return (certificate.get("spec") or {}).get("secretName")


def _certificate_name(request: Obj) -> str | None:
    return annotations_of(request).get("cert-manager.io/certificate-name")


def _owner_name(obj: Obj) -> str | None:
    return (controller_of(obj) or {}).get("name")


def _conditions(obj: Obj) -> dict[str, Obj]:
    """Requests, and some external issuers, write no generation."""
    return {each["type"]: each for each in dig(obj, "status", "conditions") or []}


def _said(obj: Obj, found: Obj) -> str:
    words = ": ".join(filter(None, (found.get("reason"), found.get("message", "").strip())))
    return f"{describe(obj)} has {found['type']}={found['status']}" + (f" ({words})" if words else "")


def _again(certificate: Obj) -> str:
    return f"then run `cmctl renew --namespace {namespace_of(certificate)} {name_of(certificate)}`"


class Issuance:
    """cert-manager's objects, each kind listed and indexed once. What the user may not list counts as unknown."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._indexes: dict[tuple[Kind, str | None], dict[tuple[str, str | None], list[Obj]]] = {}

    def _find(self, kind: Kind, key: Key, namespace: str, value: str) -> list[Obj]:
        """Oldest first."""
        cluster = self._world.cluster
        scope = None if cluster.can_list(kind) else namespace
        if (kind, scope) not in self._indexes:
            index = self._indexes[kind, scope] = {}
            listed = cluster.list(kind, scope) if cluster.can_list(kind, scope) else []
            for obj in sorted(
                listed, key=lambda obj: (obj["metadata"].get("creationTimestamp", ""), len(name_of(obj)))
            ):
                index.setdefault((namespace_of(obj), key(obj)), []).append(obj)
        return self._indexes[kind, scope].get((namespace, value), [])

    def certificate_of(self, namespace: str, secret: str) -> Obj | None:
        return next(iter(self._find(CERTIFICATE, _secret_name, namespace, secret)), None)

    def _issuer(self, certificate: Obj) -> tuple[Obj | None, bool]:
        """The issuer, and whether it could be looked for."""
        ref, namespace = IssuerRef.of(certificate), namespace_of(certificate)
        kind = issuer_kind(ref, self._world)
        readable = self._world.cluster.can_list(kind, namespace if kind.namespaced else None, ref.name)
        return find_issuer(ref, namespace, self._world) if readable else None, readable

    def signers(self, certificate: Obj) -> bytes:
        issuer, _ = self._issuer(certificate)
        return signing_certificates(issuer, self._world) if issuer else b""

    def fault(self, certificate: Obj) -> Finding | None:
        """The deepest cause, or a broken issuer that the next renewal would meet."""
        own, deeper = self._certificate_fault(certificate), self._issuer_faults(certificate)
        steps = [own, *self._request_faults(certificate), *deeper] if own else deeper
        if not steps:
            return None
        reason, cause, fix = steps[-1]
        if not own:
            cause = f"{describe(certificate)} cannot be renewed: {cause}"
        trail = tuple(each[1] for each in steps[:-1])
        return Finding(severity="warning", reason=reason, cause=cause, fix=fix, trail=trail)

    def _certificate_fault(self, certificate: Obj) -> Step | None:
        found, what = _conditions(certificate), describe(certificate)
        issuing, ready = found.get("Issuing", {}), condition(certificate, "Ready")
        if issuing.get("status") == "False":
            return Reason.CERTIFICATE_FAILED, _said(certificate, issuing), f"remove the cause, {_again(certificate)}"
        if ready is None:
            return Reason.CERTIFICATE_PENDING, f"cert-manager has not judged the latest {what}", _RUNNING
        if not ready.true:
            return "CertificateNotReady", _said(certificate, found["Ready"]), _RUNNING
        due = issuing.get("lastTransitionTime") or dig(certificate, "status", "renewalTime")
        if due and self._world.now - datetime.fromisoformat(due) > _SLOW_RENEWAL:
            return "RenewalOverdue", f"The renewal of {what} is overdue", _RUNNING
        return None

    def _request_faults(self, certificate: Obj) -> list[Step]:
        namespace = namespace_of(certificate)
        requests = self._find(CERTIFICATE_REQUEST, _certificate_name, namespace, name_of(certificate))
        found = _conditions(requests[-1]) if requests else {}
        if not requests or found.get("Ready", {}).get("status") == "True":
            return []
        request, again = requests[-1], _again(certificate)
        for type_, fix in (("Denied", "satisfy the approver's policy"), ("InvalidRequest", "correct the Certificate")):
            if found.get(type_, {}).get("status") == "True":
                return [(f"Request{type_.removesuffix('Request')}", _said(request, found[type_]), f"{fix}, {again}")]
        if "Approved" not in found:
            return [("RequestNotApproved", f"Nothing has approved {describe(request)}", "check the approver")]
        if "Ready" not in found:
            return [("RequestPending", f"No issuer has answered {describe(request)}", "check the issuer's controller")]
        reason = "RequestFailed" if found["Ready"].get("reason") == "Failed" else "RequestPending"
        return [(reason, _said(request, found["Ready"]), f"remove the cause, {again}"), *self._acme_faults(request)]

    def _acme_faults(self, request: Obj) -> list[Step]:
        namespace, faults = namespace_of(request), []
        for order in self._find(ORDER, _owner_name, namespace, name_of(request))[-1:]:
            for obj in (order, *self._find(CHALLENGE, _owner_name, namespace, name_of(order))):
                state, why = dig(obj, "status", "state"), dig(obj, "status", "reason")
                if why and state != "valid":
                    cause = f"{describe(obj)} is {state or 'not started'}: {why}"
                    faults.append((f"{obj['kind']}Unfinished", cause, "let the ACME server validate the name"))
        return faults

    def _issuer_faults(self, certificate: Obj) -> list[Step]:
        issuer, readable = self._issuer(certificate)
        if issuer is None:
            missing = "IssuerNotFound", f"{IssuerRef.of(certificate)} does not exist", "create it, or correct issuerRef"
            return [missing] if readable else []
        ready = _conditions(issuer).get("Ready", {})
        if ready.get("status") != "False":
            return self._signer_faults(issuer, ready=True)
        own = Reason.ISSUER_NOT_READY, _said(issuer, ready), "repair the issuer"
        return [own, *self._signer_faults(issuer, ready=False)]

    def _signer_faults(self, issuer: Obj, *, ready: bool) -> list[Step]:
        world, name = self._world, dig(issuer, "spec", "ca", "secretName")
        namespace = namespace_of(issuer) or world.settings.cluster_resource_namespace
        if not name or not world.cluster.can_list(SECRET, namespace, name):
            return []
        secret, what = world.cluster.get(SECRET, namespace, name), f"the CA of {describe(issuer)}"
        if secret is None:
            # A Ready issuer has found its Secret, in another namespace than the stack file assumes.
            missing = "IssuerSecretMissing", f"Secret {namespace}/{name}, {what}, is missing", "restore it"
            return [] if ready else [missing]
        material = read_material(secret)
        if not isinstance(material, Material):
            return [("IssuerSecretInvalid", f"{material.cause}; it is {what}", "store the CA and its key in it")]
        if (end := material.leaf.not_valid_after_utc) <= world.now:
            cause = f"{describe(secret)}, {what}, expired on {end:%F}, and cert-manager signs with it all the same"
            return [(Reason.ISSUER_EXPIRED, cause, "renew or replace the CA, then reissue what it signed")]
        return []
