"""Putting the Secrets in place before the operator names them, so that no pod waits and nothing is reissued.

cert-manager issues each one under a staging name, and its data is copied. A staging Certificate must never point at
the final Secret: cert-manager would mark it as another issuer's, and reissue it when the operator's Certificate comes.
"""

from datetime import timedelta

from certshift.certs.kinds import CERTIFICATE, CERTIFICATE_NAME, ISSUER, WATCHED
from certshift.certs.material import chain_fault, common_names, key_type, read_material, signed_by
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, annotations_of, describe, dig, name_of
from certshift.kube.writes import Create, Delete, ensure, manifest
from certshift.pki.adoption import not_yet_seen
from certshift.pki.certificates import issued_leaf, reissue
from certshift.planning import Act, Hold, Pending, Reason, Wait
from certshift.planning.records import delete_first, is_ours, made_for, name_taken, owned_labels
from certshift.planning.steps import together
from certshift.temporal import rules
from certshift.temporal.hierarchy import Member
from certshift.temporal.view import CaRecord, View
from certshift.values import format_duration

STAGING_LABEL = "certshift.io/temporal-staging"
_KEY = {"algorithm": "RSA", "size": 4096, "encoding": "PKCS8", "rotationPolicy": "Always"}
_TIME_TO_SWITCH = timedelta(minutes=1)


def unseeded(view: View) -> list[Member]:
    """The members that the change would add."""
    in_use = {member.secret for member in view.present.members}
    return [member for member in view.wanted.members if member.secret not in in_use]


def seed(view: View) -> Pending | None:
    new = unseeded(view)
    if hold := next(filter(None, (_precondition(member, view) for member in new)), None):
        return hold
    lacking: list[Member] = []
    for member in new:
        if member.parent in lacking or unfit(view.secret(member.secret), member, view):
            lacking.append(member)
    steps = [_advance(member, member.parent not in lacking, view) for member in lacking]
    return together(steps) or _label_kept(new, view) or (_note_generation(view) if view.wanted.root in new else None)


def await_cert_manager(view: View) -> Wait | None:
    """The operator makes its Certificates as soon as the cluster asks for mTLS."""
    return not_yet_seen((view.secret(member.secret) for member in unseeded(view)), view.world)


def unfit(secret: Obj | None, member: Member, view: View, *, staged: bool = False) -> str | None:
    """Why cert-manager would not keep this Secret for the member, or a server could not use it."""
    if secret is None:
        return "it does not exist"
    material = read_material(secret)
    if isinstance(material, Hold):
        return "it holds no certificate with its key"
    leaf, marks = material.leaf, annotations_of(secret)
    expected = {CERTIFICATE_NAME: member.certificate, "cert-manager.io/issuer-name": member.issuer}
    if not staged and any(marks.get(key, value) != value for key, value in expected.items()):
        return "cert-manager issued it for another Certificate"
    if (common_names(leaf.subject), set(material.names)) != ([member.common_name], set(member.dns_names)):
        return "its names are not those that the operator asks for"
    if key_type(leaf) != (_KEY["algorithm"], _KEY["size"]):
        return "its key is not RSA 4096"
    if abs(leaf.not_valid_after_utc - leaf.not_valid_before_utc - member.life) > timedelta(minutes=1):
        return f"its lifetime is not {format_duration(member.life)}"
    lead = rules.lead_time(view.wanted.mtls, member.life)
    if view.world.now + min(_TIME_TO_SWITCH, (member.life - lead) / 4) > leaf.not_valid_after_utc - lead:
        return "it is due for renewal"
    if member.parent is None:
        return None if material.ca == (leaf,) and signed_by(leaf, leaf) else "it is not a root with itself in ca.crt"
    parent = view.material(member.parent)
    if parent is None or material.ca != parent.ca or not signed_by(leaf, parent.leaf):
        return f"{member.parent.secret} did not sign it"
    return chain_fault(leaf, material.chain, material.ca, view.world.now)


def remove_staging(view: View) -> Act | None:
    return delete_first(
        "RemovingStaging",
        (CERTIFICATE, ISSUER, SECRET.labelled(STAGING_LABEL)),
        lambda kind: made_for(STAGING_LABEL, view.intent.name, kind, view.namespace, view.world),
    )


def _precondition(member: Member, view: View) -> Hold | None:
    world, staged = view.world, _staged(member.certificate)
    for rival in world.cluster.list(CERTIFICATE, view.namespace):
        if dig(rival, "spec", "secretName") == member.secret and name_of(rival) != member.certificate:
            cause = f"{describe(rival)} writes the Secret {member.secret}, which the operator needs for {view}"
            return Hold("SecretInTheWay", cause, "delete that Certificate, or give it another secretName")
    secret = view.secret(member.secret)
    if secret and not _replaceable(secret, member, view) and (why := unfit(secret, member, view)):
        cause = f"{describe(secret)} has a name that the operator needs and cannot be kept: {why}"
        return Hold("SecretInTheWay", cause, "delete it, if nothing uses it")
    staging = (
        view.certificate(staged),
        view.secret(staged),
        world.cluster.get(ISSUER, view.namespace, _signer(member)),
    )
    return next(filter(None, (name_taken(obj, world.stack) for obj in staging)), None)


def _replaceable(secret: Obj, member: Member, view: View) -> bool:
    """Ours and never used, or left from when mTLS was last on. A root that has been used is the user's to delete."""
    issued_for = annotations_of(secret).get(CERTIFICATE_NAME)
    if issued_for is None:
        return is_ours(secret, view.world.stack)
    return issued_for == member.certificate and member.parent is not None


def _advance(member: Member, parent_is_ready: bool, view: View) -> Pending:
    world, name = view.world, _staged(member.certificate)
    certificate = view.certificate(name)
    # All are asked for at once, since making the keys takes most of the time. A request waits for its Issuer.
    if writes := ensure(CERTIFICATE, certificate, _staging_certificate(member, view)):
        return Act("StagingCertificates", f"Asking cert-manager for {member.secret}, under a staging name", writes)
    if member.parent and not (parent_is_ready and view.material(member.parent)):
        return Wait(Reason.CERTIFICATE_PENDING, f"{member.secret} waits for {member.parent.secret}, which signs it")
    signs = {"ca": {"secretName": member.parent.secret}} if member.parent else {"selfSigned": {}}
    issuer = manifest(ISSUER, view.namespace, _signer(member), {"labels": _staging_labels(view)}, spec=signs)
    if writes := ensure(ISSUER, world.cluster.get(ISSUER, view.namespace, _signer(member)), issuer):
        return Act("StagingCertificates", f"Making a staging Issuer for {member.secret}", writes)
    assert certificate is not None
    issued, staged = issued_leaf(certificate, view.intent.entry, world), view.secret(name)
    if isinstance(issued, Wait | Hold):
        return issued
    if why := unfit(staged, member, view, staged=True):
        return reissue(certificate, why, world)
    if old := view.secret(member.secret):
        return Act("SeedingSecrets", f"Deleting the unused {describe(old)}", [Delete(SECRET, old)])
    data = {key: dig(staged, "data", key) for key in ("tls.crt", "tls.key", "ca.crt")}
    metadata = {"labels": owned_labels(world.stack) | WATCHED}
    final = manifest(SECRET, view.namespace, member.secret, metadata, type="kubernetes.io/tls", data=data)
    return Act("SeedingSecrets", f"Storing {describe(final)}, with its chain verified", [Create(SECRET, final)])


def _label_kept(new: list[Member], view: View) -> Act | None:
    kept = filter(None, (view.secret(member.secret) for member in new))
    writes = [write for secret in kept for write in ensure(SECRET, secret, {"metadata": {"labels": WATCHED}})]
    return Act("SeedingSecrets", "Labelling the Secrets that are kept, for cert-manager", writes) if writes else None


def _note_generation(view: View) -> Act | None:
    """A root that nothing uses yet is of whichever generation the entry names."""
    spec, secret = view.intent.spec, view.secret(view.wanted.root.secret)
    record = CaRecord(generation=spec.generation, intermediate_generation=spec.intermediate_generation)
    if secret is None or view.record == record:
        return None
    return view.note(record, "SeedingSecrets", f"Noting the generation on {describe(secret)}")


def _staging_certificate(member: Member, view: View) -> Obj:
    name, labels = _staged(member.certificate), _staging_labels(view)
    spec = {
        "secretName": name,
        "secretTemplate": {"labels": labels},
        "commonName": member.common_name,
        "dnsNames": list(member.dns_names),
        "duration": format_duration(member.life),
        "isCA": member.is_ca or None,
        "usages": member.usages,
        "privateKey": _KEY,
        "issuerRef": {"kind": ISSUER.name, "name": _signer(member)},
    }
    return manifest(CERTIFICATE, view.namespace, name, {"labels": labels}, spec=spec)


def _staging_labels(view: View) -> dict[str, str]:
    return owned_labels(view.world.stack) | {STAGING_LABEL: view.intent.name}


def _staged(name: str) -> str:
    return f"certshift.{name}"


def _signer(member: Member) -> str:
    """Each member has a staging Issuer of its own, so that their steps never write the same object."""
    return _staged(f"{member.certificate}.signer")
