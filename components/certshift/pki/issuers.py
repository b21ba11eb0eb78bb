"""Whether an issuer can sign, and with what."""

from cryptography import x509

from certshift.certs.kinds import CLUSTER_ISSUER, GROUP, ISSUER
from certshift.certs.material import certificates_in
from certshift.kube.kinds import SECRET, Kind
from certshift.kube.objects import Condition, Obj, condition, describe, dig, namespace_of, secret_value
from certshift.pki.authority import read_authority
from certshift.pki.sources import IssuerRef
from certshift.planning import READ, Done, Entry, Hold, Need, Reason, Wait, World


def issuer_kind(ref: IssuerRef, world: World) -> Kind:
    known = (ISSUER, CLUSTER_ISSUER) if ref.group == GROUP else world.cluster.kinds()
    served = next((kind for kind in known if (kind.group, kind.name) == (ref.group, ref.kind)), None)
    return served or Kind(f"{ref.group}/v1", ref.kind, f"{ref.kind.lower()}s", namespaced=False)


def issuer_needs(ref: IssuerRef, namespace: str | None, world: World) -> list[Need]:
    kind = issuer_kind(ref, world)
    return [Need(kind, READ if namespace or not kind.namespaced else (), namespace)]


def find_issuer(ref: IssuerRef, namespace: str, world: World) -> Obj | None:
    return world.cluster.get(issuer_kind(ref, world), namespace, ref.name)


def issuer_not_ready(ref: IssuerRef, namespace: str, world: World) -> Wait | Hold | None:
    """Why the issuer cannot sign for a Certificate in the namespace."""
    issuer = find_issuer(ref, namespace, world)
    ready, authority = _ready(issuer) if issuer else None, read_authority(ref, world)
    # cert-manager calls a private CA Ready even with keys that were made again, and that nobody trusts.
    if authority and authority.signer_fault:
        return authority.signer_fault
    maker = world.last_decision(Entry("issuers", ref.made_by)) if ref.made_by else None
    if ready and ready.true and (authority or maker is None):
        return None
    if maker and not isinstance(maker.step, Done):
        return being_made(ref, world)
    if issuer is None:
        where = f" in namespace {namespace}" if issuer_kind(ref, world).namespaced else ""
        return Hold("IssuerNotFound", f"{ref} does not exist{where}", "create it, or correct its name or kind")
    if ready is None and ref.group != GROUP:
        return None  # Some external issuers have no status. Only a request shows whether they sign.
    if ready is None or not ready.false:
        return Wait(Reason.ISSUER_PENDING, f"cert-manager has not yet judged {describe(issuer)}")
    return Hold(Reason.ISSUER_NOT_READY, f"{describe(issuer)} is not Ready: {ready}", "repair the issuer")


def being_made(ref: IssuerRef, world: World) -> Wait | Hold:
    maker = world.last_decision(Entry("issuers", ref.made_by or ""))
    if maker and isinstance(maker.step, Hold):
        return Hold(Reason.ISSUER_NOT_READY, f"{maker.entry} is held: {maker.step.cause}", maker.step.fix)
    return Wait(Reason.ISSUER_PENDING, f"{ref} is being set up")


def signing_certificates(issuer: Obj, world: World) -> bytes:
    """The PEM that a CA issuer signs with. Empty for other issuers, whose signer is not on the cluster."""
    name = dig(issuer, "spec", "ca", "secretName")
    namespace = namespace_of(issuer) or world.settings.cluster_resource_namespace
    secret = world.get_if_readable(SECRET, namespace, name) if name else None
    return secret_value(secret, "tls.crt") + b"\n" + secret_value(secret, "ca.crt") if secret else b""


def signers_of(ref: IssuerRef, namespace: str, world: World) -> tuple[x509.Certificate, ...]:
    """From the signer to the root. Empty where the CA is not on the cluster, or may not be read."""
    issuer = find_issuer(ref, namespace, world)
    return certificates_in(signing_certificates(issuer, world)) if issuer else ()


def _ready(issuer: Obj) -> Condition | None:
    # Some external issuers write no generation at all, and their word is all there is.
    external = issuer["apiVersion"] != ISSUER.api_version
    for found in dig(issuer, "status", "conditions") or []:
        if external and found["type"] == "Ready" and "observedGeneration" not in found:
            return Condition("Ready", found["status"], found.get("reason", ""), found.get("message", ""))
    return condition(issuer, "Ready")
