"""Renewal by cert-manager, for an external etcd that etcdadm does not manage."""

from certshift.certs.kinds import CERTIFICATE
from certshift.etcd.authority import Authority
from certshift.etcd.client import Due, Renewal, Stored
from certshift.etcd.find import Found
from certshift.kube.objects import describe, dig
from certshift.kube.writes import ensure
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.issuers import issuer_not_ready, signers_of
from certshift.pki.sources import IssuerRef
from certshift.planning import Act, Hold, Pending, Wait, World
from certshift.planning.records import name_taken, owned_labels


def renew(due: Due | None, found: Found, authority: Authority, stored: Stored | None, world: World) -> Pending | None:
    if found.intent.issuer and (step := _declare(found.intent.issuer, found, authority, stored, world)):
        return step
    certificate = found.certificate
    assert certificate
    ref = found.intent.issuer or IssuerRef.of(certificate)
    leaf = issued_leaf(certificate, found.intent.entry, world)
    pending = leaf if isinstance(leaf, Wait | Hold) else None
    if pending is None and due is None:
        return None
    if blocked := issuer_not_ready(ref, found.intent.spec.namespace, world):
        return blocked
    if pending or due is None:
        return pending
    trusted = _signs_under(ref, found, authority, world)
    if trusted is False or (trusted is None and due.reason == Renewal.FOREIGN_CA):
        return _wrong_issuer(ref, authority)
    if due.reason == Renewal.INVALID:
        return Hold("CertificateUnusable", due.cause, f"correct {describe(certificate)}; it needs `client auth`")
    return reissue(certificate, due.cause, world)


def _declare(ref: IssuerRef, found: Found, authority: Authority, stored: Stored | None, world: World) -> Pending | None:
    intent = found.intent
    live = found.certificate or world.cluster.get(CERTIFICATE, intent.spec.namespace, intent.client_secret)
    if taken := name_taken(live, world.stack):
        return taken
    name = dig(live, "spec", "commonName") or (stored.common_name if stored else None)
    wanted = intent.certificate_manifest(owned_labels(world.stack), name)
    if live:
        wanted["metadata"]["name"] = live["metadata"]["name"]
    if not (writes := ensure(CERTIFICATE, live, wanted)):
        return None
    if blocked := issuer_not_ready(ref, intent.spec.namespace, world):
        return blocked
    # cert-manager would overwrite a working certificate with one that etcd refuses.
    if _signs_under(ref, found, authority, world) is False:
        return _wrong_issuer(ref, authority)
    return Act("Issuing", f"have cert-manager issue {found.secret_name} from {ref}", writes)


def _signs_under(ref: IssuerRef, found: Found, authority: Authority, world: World) -> bool | None:
    """None for an issuer whose signer is not on the cluster."""
    signers = signers_of(ref, found.intent.spec.namespace, world)
    if not signers:
        return None
    same_key = any(signers[0].public_key() == ca.public_key() for ca in authority.certificates)
    return same_key or authority.vouches_for(signers, world.now)


def _wrong_issuer(ref: IssuerRef, authority: Authority) -> Hold:
    return Hold(
        "IssuerNotTrusted",
        f"{ref} does not sign under etcd's CA in {describe(authority.secret)}",
        "use an issuer that does; a KubeadmControlPlane cannot follow a change of etcd's CA",
    )
