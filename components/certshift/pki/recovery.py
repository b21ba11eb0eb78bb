"""Which CA an entry stands for, and what is held when that CA is lost. A loss is never taken for a first set-up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from cryptography import x509

from certshift.certs.material import (
    certificates_in,
    common_names,
    fingerprint,
    signed_by,
    stored_certificates,
    to_pem,
)
from certshift.kube.kinds import SECRET
from certshift.kube.objects import dig, name_of, namespace_of
from certshift.pki.ca_model import CaIdentity, CaRecord, Generation
from certshift.pki.ca_objects import CA_LABEL
from certshift.pki.ca_setup import Ca, root_is_intact, signer_is_intact
from certshift.pki.consumers import certificates_of
from certshift.planning import Hold, Report
from certshift.planning.records import is_ours, made_for

_LEAVES_READ = 20
_RESTORE = "restore the CA from its backup (docs/ca-backup.md)"


@dataclass(frozen=True)
class Loss(Hold):
    root: x509.Certificate | None
    """The one that `startAnew` must name."""
    passable: bool = False
    """The stack file asks for a way that does without what is lost."""

    def beside(self, hold: Hold) -> Hold:
        """For a hold on that way, which may be one that only the lost keys could lift."""
        return replace(hold, fix=f"{hold.fix.rstrip('.')}. For the lost root, {_RESTORE}; or {_anew(self.root)}")


def last_report(ca: Ca) -> Report:
    """By the CA's name, since the entry's key may have changed."""
    reports = ca.world.reports.get(ca.intent.section, {}).values()
    return next((each for each in reports if each.get("clusterIssuer") == ca.objects.name), {})


def identify(ca: Ca) -> tuple[Ca, Loss | None]:
    """The CA with its identity, and what of it is lost."""
    found = _on_cluster(ca) or _from_traces(ca)
    if isinstance(found, CaIdentity):
        ca = replace(ca, identity=found)
        return ca, _elsewhere(ca, found) or _keys_lost(ca, found.record)
    return ca, found


def starts_anew(ca: Ca, loss: Loss | None) -> bool:
    return loss is not None and loss.root is not None and ca.spec.start_anew == fingerprint(loss.root)


def _on_cluster(ca: Ca) -> CaIdentity | Loss | None:
    first, second = ca.on_issuer, ca.in_bundle
    if first:
        return second if second and second.revision > first.revision else first
    if second and (later := _later_than(ca, second)):
        return _record_lost(ca, f"is older than {later}", second.root(second.record.new.root))
    return second


def _later_than(ca: Ca, bundle: CaIdentity) -> str:
    """What shows that the only copy of the record came from a backup that was made before a rotation."""
    root = bundle.root(bundle.record.new.root)
    if ca.spec.start_anew and bundle.revision and not (root and fingerprint(root) == ca.spec.start_anew):
        return ""  # It is the bundle of the CA that was started anew.
    highest = max(each.root for each in bundle.record.generations)
    signer, reported = _issuers_signer(ca), last_report(ca)
    if signer and signer.root > highest:
        return f"{ca.intent.ref}, which signs with {signer}"
    if reported.get("phase") in ("narrow", "stable") and reported["generation"] > highest:
        return f"Pulumi's state, which has generation {reported['generation']}"
    # A run that was killed in mid-rotation has left no report.
    later = (generation for generation, _ in _leaves(ca) if generation.root > highest)
    return next((f"a certificate in use, which {generation} signed" for generation in later), "")


def _from_traces(ca: Ca) -> CaIdentity | Loss | None:
    """With no record left, from Pulumi's state, or else from the leaves that the CA has signed."""
    reported, signer = last_report(ca), _issuers_signer(ca)
    traces = list(_leaves(ca))
    roots = list(certificates_in(reported.get("trustBundle", "").encode()))
    if roots:
        signer = signer or Generation(root=reported["generation"], intermediate=reported["intermediateGeneration"])
    elif traces:
        signer, roots = signer or traces[0][0], [traces[0][1]]
    elif signer:
        # Nothing that is known trusts a root, so the one that signs will do.
        roots = list(filter(None, [ca.stored(ca.objects.root_name(signer.root))]))
    if signer is None:
        return None
    seen = {signer.root, reported.get("generation", signer.root), *(generation.root for generation, _ in traces)}
    if len(roots) != 1 or len(seen | _roots_with_keys(ca)) > 1:
        return _record_lost(ca, "or its record is gone", next(reversed(roots), None))
    namespace = reported.get("trustConfigMap", ca.objects.namespace).partition("/")[0]
    return CaIdentity(namespace=namespace, record=CaRecord(new=signer), roots={signer.root: to_pem(roots).decode()})


def _generation_in(ca: Ca, name: str) -> Generation | None:
    found = re.fullmatch(rf"{ca.objects.name}-intermediate-(\d+)-(\d+)", name)
    return Generation(root=int(found[1]), intermediate=int(found[2])) if found else None


def _issuers_signer(ca: Ca) -> Generation | None:
    ours = ca.issuer is not None and is_ours(ca.issuer, ca.world.stack)
    return _generation_in(ca, dig(ca.issuer, "spec", "ca", "secretName") or "") if ours else None


def _leaves(ca: Ca) -> Iterator[tuple[Generation, x509.Certificate]]:
    """The signer and the root of some of the leaves in use."""
    for certificate in islice(certificates_of(ca.objects.name, ca.world), _LEAVES_READ):
        secret = ca.world.get_if_readable(SECRET, namespace_of(certificate), certificate["spec"]["secretName"])
        for signer in stored_certificates(secret)[1:2]:
            generation = _generation_in(ca, "".join(common_names(signer.subject)))
            for root in stored_certificates(secret, "ca.crt"):
                if generation and signed_by(signer, root):
                    yield generation, root


def _roots_with_keys(ca: Ca) -> set[int]:
    secrets = made_for(CA_LABEL, ca.objects.name, SECRET.labelled(CA_LABEL), ca.objects.namespace, ca.world)
    return {generation.root for secret in secrets if (generation := _generation_in(ca, name_of(secret)))}


def _anew(root: x509.Certificate | None) -> str:
    if root is None:
        return "delete the ClusterIssuer, which makes a new CA that nobody trusts yet"
    return f"set privateCA.startAnew: {fingerprint(root)}, which makes a new CA that nobody trusts yet"


def _record_lost(ca: Ca, state: str, root: x509.Certificate | None) -> Loss:
    return Loss(
        "TrustBundleLost",
        f"ConfigMap {ca.objects.namespace}/{ca.objects.trust_name} {state}, so certshift cannot tell which roots the "
        f"consumers of {ca.intent.ref} trust",
        f"{_RESTORE}; or {_anew(root)}",
        root,
    )


def _elsewhere(ca: Ca, identity: CaIdentity) -> Loss | None:
    """A CA whose keys were restored in another namespace has moved there."""
    missing = [each.root for each in identity.record.generations if not root_is_intact(ca, each.root)]
    if identity.namespace == ca.objects.namespace or not missing:
        return None
    root = identity.root(missing[0])
    return Loss(
        "CAElsewhere",
        f"The private CA {ca.objects.name} was made in namespace {identity.namespace}, and its root's key is not in "
        f"{ca.objects.namespace}, which the stack file names",
        f"set certshift:clusterResourceNamespace to {identity.namespace}; or, if cert-manager has moved, {_RESTORE} "
        f"in {ca.objects.namespace}; or {_anew(root)}",
        root,
    )


def _keys_lost(ca: Ca, record: CaRecord) -> Loss | None:
    lost = [each.root for each in record.generations if not root_is_intact(ca, each.root)]
    if not lost:
        return None
    root, place = ca.published(lost[0]), f"{ca.objects.namespace}/{ca.objects.root_name(lost[0])}"
    if ca.stored(ca.objects.root_name(lost[0])) is None:
        reason, cause = "RootLost", f"Secret {place}, with the key of the root that is trusted, is gone"
    else:
        reason = "RootKeyChanged"
        cause = (
            f"Secret {place} no longer has the key of the root that is trusted; cert-manager makes a new key when that "
            "Secret is deleted"
        )
    if ca.stored(ca.objects.intermediate_name(record.signer)) and not signer_is_intact(ca, record.signer):
        cause += ". The intermediate was made again too, so nobody will trust the next leaf that cert-manager renews"
    ways = [_RESTORE, *_way_round(ca, record), _anew(root)]
    return Loss(reason, cause, "; or ".join(ways), root, _can_do_without(ca, record))


def _can_sign(ca: Ca, generation: Generation) -> bool:
    return root_is_intact(ca, generation.root) or signer_is_intact(ca, generation)


def _can_do_without(ca: Ca, record: CaRecord) -> bool:
    wanted = ca.spec.wanted
    if record.old is None:
        return wanted.root > record.new.root
    if turns_round(record, wanted):
        return record.phase != "move" or _can_sign(ca, record.old)
    if root_is_intact(ca, record.new.root):
        return True
    # A rotation towards a lost root is finished only on the way to another, or if it is the way back.
    goes_on = record.returning or (wanted.root > record.new.root and record.phase != "widen")
    return goes_on and (record.phase != "move" or signer_is_intact(ca, record.new))


def _way_round(ca: Ca, record: CaRecord) -> Iterator[str]:
    """The edit of the stack file that gets past the loss with no failed call."""
    old, new = record.old, record.new
    if old is None or record.phase == "narrow" or (record.phase == "move" and _can_sign(ca, new)):
        highest = max(each.root for each in record.generations)
        yield f"set privateCA.generation: {highest + 1}, which rotates away from the lost root"
    elif record.phase == "widen" or _can_sign(ca, old):
        yield f"set privateCA.generation: {old.root} and intermediate.generation: {old.intermediate} to go back"


def turns_round(record: CaRecord, wanted: Generation) -> bool:
    return record.old == wanted and (record.phase != "narrow" or record.returning)
