"""The Secret that an app's ListenerSet uses: seeded from the old one, issued, or the user's own, and always checked."""

from cryptography import x509

from certshift.certs.kinds import CERTIFICATE, GROUP
from certshift.certs.material import Material, chain_fault, key_type, read_certificates, read_material, serving_material
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.source import Source
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import REFERENCE_GRANT
from certshift.kube.kinds import SECRET, TLS_SECRET
from certshift.kube.objects import Obj, annotations_of, contains, describe, dig, name_of, namespace_of
from certshift.kube.writes import Create, Patch, ensure, manifest
from certshift.pki.certificates import certificate_not_ready
from certshift.pki.issuers import find_issuer, issuer_not_ready, signing_certificates
from certshift.planning import Act, Hold, Reason, Step, Wait
from certshift.planning.records import name_taken
from certshift.probes.https import system_roots

_CERTIFICATE_NAME = f"{GROUP}/certificate-name"


def secret_copy(secret: Obj, namespace: str, name: str, labels: dict[str, str], certificate: str = "") -> Obj:
    """A copy that cert-manager would adopt for the named Certificate, which is by default named like the copy."""
    annotations = {key: value for key, value in annotations_of(secret).items() if key.startswith(f"{GROUP}/")}
    if annotations:
        annotations[_CERTIFICATE_NAME] = certificate or name
    # cert-manager would add this label itself. The Secret is then in neither of its caches for a moment, and can be
    # issued again as missing.
    metadata = {"labels": labels | {f"controller.{GROUP}/fao": "true"}} | (
        {"annotations": annotations} if annotations else {}
    )
    data = {key: value for key, value in secret["data"].items() if key in ("tls.crt", "tls.key", "ca.crt") and value}
    return manifest(TLS_SECRET, namespace, name, metadata, type="kubernetes.io/tls", data=data)


def secret_precondition(move: Move) -> Wait | Hold | None:
    """What stands in the way of the app's certificate, known before any write."""
    if move.intent.issuer is None:
        found = _usable(move)
        return found if isinstance(found, Hold) else _orphaned(move) or _distrusted(move, found)
    stack, name = move.world.stack, move.intent.issued_name
    certificate = move.cluster.get(CERTIFICATE, move.namespace, name)
    return (
        issuer_not_ready(move.intent.issuer, move.namespace, move.world)
        or name_taken(certificate, stack)
        or (None if certificate else name_taken(move.cluster.get(TLS_SECRET, move.namespace, name), stack))
        or _issuer_distrusted(move, certificate)
    )


def prepare_secret(move: Move) -> Step | None:
    """The steps after which the set may refer to the Secret."""
    if move.intent.issuer is None:
        grant = manifests.secret_grant(move.intent, move.app.labels)
        live = grant and move.cluster.get(REFERENCE_GRANT, namespace_of(grant), name_of(grant))
        writes = ensure(REFERENCE_GRANT, live, grant) if grant else []
        return (
            Act("GrantMade", f"let the ListenerSet use Secret {'/'.join(move.intent.secret)}", writes)
            if writes
            else None
        )
    certificate = move.cluster.get(CERTIFICATE, move.namespace, move.intent.issued_name)
    secret = move.cluster.get(TLS_SECRET, *move.intent.secret)
    writes = ensure(CERTIFICATE, certificate, manifests.certificate(move.intent, move.app.labels, move.app.owner))
    if certificate is None and secret is None and (seed := _seed(move)):
        return Act("CertificateKept", "copied the old certificate for a Certificate to adopt", [seed, *writes])
    if certificate is None or writes:
        return Act("CertificateRequested", f"asked {move.intent.issuer} for a certificate", writes)
    if pending := certificate_not_ready(certificate, move.entry, move.world):
        return pending
    if secret is None:
        return Wait(Reason.CERTIFICATE_PENDING, f"Secret {'/'.join(move.intent.secret)} is not there yet")
    if move.app.owner and move.app.owner not in (owners := secret["metadata"].get("ownerReferences") or []):
        change = Patch(TLS_SECRET, secret, {"metadata": {"ownerReferences": [*owners, move.app.owner]}})
        return Act("OwnerSet", f"gave {describe(secret)} its owner", [change])
    found = _usable(move)
    return found if isinstance(found, Hold) else _distrusted(move, found)


def why_not_kept(move: Move) -> str:
    """Why the certificate that serves the app now cannot be adopted, or nothing if it can."""
    secret, ref = move.secret_of(_serving(move)), move.intent.issuer
    source = move.intent.spec.certificate.cert_manager if move.intent.spec.certificate else None
    if secret is None or ref is None or source is None:
        return "there is none to keep"
    old = serving_material(secret, [move.hostname], move.world.now)
    if isinstance(old, Hold):
        return "the old one is not valid"
    common = {str(each.value) for each in old.leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)}
    alternatives = old.leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    if {*old.names, *common} != {move.hostname} or len(alternatives) != 1:
        return "the old one is not for this host alone"
    if key_type(old.leaf) != (source.private_key.algorithm, source.private_key.bits):
        return f"the old key is not {source.private_key}"
    start, end = old.leaf.not_valid_before_utc, old.leaf.not_valid_after_utc
    if move.world.now > end - (source.renew_before or (end - start) / 3):
        return "the old one is due for renewal"
    if source.duration and abs(end - start - source.duration) > source.duration / 10:
        return "the old one has another lifetime"
    return "" if _signed_by_issuer(move, secret, old) else f"the old one cannot be shown to come from {ref}"


def trusted_roots(move: Move) -> tuple[x509.Certificate, ...]:
    return read_certificates(move.view.intent.roots.encode() or system_roots())


def is_trusted(move: Move, material: Material) -> bool:
    return chain_fault(material.leaf, material.chain, trusted_roots(move), move.world.now) is None


def _serving(move: Move) -> Listener | Source | None:
    return move.live_target if move.on_set else move.source


def _seed(move: Move) -> Create | None:
    secret, ref = move.secret_of(_serving(move)), move.intent.issuer
    if why_not_kept(move) or secret is None or ref is None:
        return None
    copy = secret_copy(secret, *move.intent.secret, move.app.labels)
    issued_by = {f"{GROUP}/issuer-{key}": value for key, value in ref.as_reference().items()}
    copy["metadata"]["annotations"] = issued_by | {_CERTIFICATE_NAME: move.intent.issued_name}
    return Create(TLS_SECRET, copy)


def _signed_by_issuer(move: Move, secret: Obj, old: Material) -> bool:
    """cert-manager adopts a Secret on the word of its annotations, and never checks the signature."""
    ref = move.intent.issuer
    issuer = find_issuer(ref, move.namespace, move.world) if ref else None
    if ref is None or issuer is None:
        return False
    if signers := _signers(move, issuer):
        return chain_fault(old.leaf, (), signers[:1], move.world.now) is None
    said = annotations_of(secret)
    named = (said.get(f"{GROUP}/issuer-name"), said.get(f"{GROUP}/issuer-kind") or "Issuer") == (ref.name, ref.kind)
    # An outside CA's own certificate is not on the cluster. The chain must then lead to the roots that clients trust.
    return named and dig(issuer, "spec", "selfSigned") is None and is_trusted(move, old)


def _signers(move: Move, issuer: Obj) -> tuple[x509.Certificate, ...]:
    try:
        return read_certificates(signing_certificates(issuer, move.world))
    except ValueError:
        return ()


def _usable(move: Move) -> Material | Hold:
    place = "/".join(move.intent.secret)
    secret = move.cluster.get(TLS_SECRET, *move.intent.secret) or move.cluster.get(SECRET, *move.intent.secret)
    if secret is None:
        return Hold("SecretMissing", f"Secret {place} does not exist", "create it, or correct certificate.secretName")
    if secret.get("type") != "kubernetes.io/tls":
        return Hold("SecretInvalid", f"Secret {place} has type {secret.get('type')}", "make it kubernetes.io/tls")
    material = serving_material(secret, [move.hostname], move.world.now)
    if (
        isinstance(material, Material)
        and move.intent.issuer is None
        and move.world.now < material.leaf.not_valid_before_utc
    ):
        start = material.leaf.not_valid_before_utc
        return Hold("SecretNotYetValid", f"The certificate in Secret {place} is valid from {start:%F %T} UTC", "wait")
    return material


def _trusted_now(move: Move) -> bool:
    secret = move.secret_of(_serving(move))
    material = read_material(secret) if secret else None
    return isinstance(material, Material) and is_trusted(move, material)


def _distrusted(move: Move, new: Material) -> Hold | None:
    serving = _serving(move)
    if serving is None or move.intent.secret in serving.secrets or is_trusted(move, new) or not _trusted_now(move):
        return None
    return _untrusted_hold(f"the one in Secret {'/'.join(move.intent.secret)}")


def _issuer_distrusted(move: Move, certificate: Obj | None) -> Hold | None:
    """cert-manager writes a new issuer's certificate straight into the Secret that is being served."""
    ref = move.intent.issuer
    if ref is None or not move.on_set or certificate is None:
        return None
    if contains(certificate["spec"]["issuerRef"], ref.as_reference()) or not _trusted_now(move):
        return None
    issuer = find_issuer(ref, move.namespace, move.world) or {}
    signers, roots = _signers(move, issuer), trusted_roots(move)
    foreign = signers and signers[0] not in roots and chain_fault(signers[0], signers, roots, move.world.now)
    return _untrusted_hold(f"one from {ref}") if foreign or dig(issuer, "spec", "selfSigned") is not None else None


def _untrusted_hold(which: str) -> Hold:
    return Hold(
        "CertificateNotTrusted",
        f"Clients trust the certificate that is served now, and would not trust {which}",
        "choose another certificate, or give clients its root and add that to the gateway's probe.caFile",
    )


def _orphaned(move: Move) -> Hold | None:
    certificate = move.view.survey.certificate_of(*move.intent.secret) if move.old else None
    owners = {owner["kind"] for owner in dig(certificate, "metadata", "ownerReferences") or []}
    users = [each for each in move.topology.secret_users.get(move.intent.secret, []) if each.parent == move.view.parent]
    if certificate is None or "Gateway" not in owners or any(not user.is_(move.old) for user in users):
        return None
    return Hold(
        "SecretWouldLapse",
        f"{describe(certificate)} comes from the Gateway's annotation and goes with the old listener, so nothing would "
        "renew the Secret",
        "use certificate.certManager, which keeps the same certificate",
    )
