"""Making a Certificate follow its CA. cert-manager reissues nothing when a CA changes."""

from cryptography import x509

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, condition, describe, dig, namespace_of
from certshift.kube.writes import Patch
from certshift.pki.authority import Authority, stored_certificate
from certshift.pki.certificates import certificate_not_ready
from certshift.planning import Act, Entry, Hold, Need, Pending, Reason, Wait, World

_TIME = "%Y-%m-%dT%H:%M:%SZ"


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


def follow_signer(certificate: Obj, authority: Authority, entry: Entry, world: World) -> Pending | None:
    """The next step towards a leaf that the CA's present signer signed, or None if the Secret holds one."""
    leaf = issued_leaf(certificate, entry, world)
    if isinstance(leaf, Wait | Hold):
        return leaf
    if authority.signed(leaf):
        return None
    if not authority.signer_ready:
        return Wait(Reason.ISSUER_PENDING, f"{authority.ref} is changing to its new signer")
    return reissue(certificate, f"{authority.ref} has another signer now", world)
