"""From each slot's source to the contents that it must have now."""

from dataclasses import dataclass, replace

from certshift.certs.clients import Face
from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import stored_certificates
from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, dig, labels_of, owner_reference
from certshift.kube.writes import ensure
from certshift.pki.authority import Authority, follow_signer, read_authority
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.issuers import issuer_not_ready, signers_of
from certshift.planning import Act, Hold, Pending, Reason, Wait
from certshift.planning.records import STACK_LABEL, name_taken
from certshift.valkey.contents import Contents, leads_to, read_contents
from certshift.valkey.evidence import all_reached, handshakes, probes_each_pod
from certshift.valkey.kinds import MADE_FOR_LABEL
from certshift.valkey.reloading import reloads_now
from certshift.valkey.safety import client_hold
from certshift.valkey.view import ValkeyView


@dataclass(frozen=True)
class Feed:
    contents: Contents
    certificate: str | None = None
    fills: str | None = None
    """The mounted Secret that certshift writes the contents into, while cert-manager is kept away from it."""


def overlapping(authority: Authority | None) -> bool:
    return authority is not None and authority.root_changes and authority.phase in ("widen", "move")


def feed_for(seen: ValkeyView, slot: str) -> Feed | Pending:
    source = seen.intent.sources[slot]
    if source.secret_name is None:
        return _issue(seen, slot)
    namespace = source.namespace or seen.namespace
    secret = seen.world.cluster.get(SECRET, namespace, source.secret_name)
    if secret is None:
        cause = f"Secret {namespace}/{source.secret_name}, named by certificates.{slot}, does not exist"
        return Hold("SecretNotFound", cause, "create it, or correct the name")
    contents = _read(seen, slot, secret)
    return contents if isinstance(contents, Hold) else Feed(contents)


def _issue(seen: ValkeyView, slot: str) -> Feed | Pending:
    intent, world, issuer = seen.intent, seen.world, seen.intent.issuers[slot]
    authority = read_authority(issuer, world)
    # With the CA's record lost, a second root that the nodes trust may still be needed.
    unknown = authority is None and (issuer.made_by or len(stored_certificates(seen.server_secret, "ca.crt")) > 1)
    if unknown and (blocked := issuer_not_ready(issuer, intent.namespace, world)):
        return blocked
    name = _certificate_name(seen, slot, authority)
    if isinstance(name, Wait):
        return name
    live = seen.certificate(name)
    # cert-manager writes one root into ca.crt, so while two are needed it issues into a Secret that nothing mounts.
    # A lost signer cannot issue into that one, so then the nodes roll onto copies.
    lost = authority is not None and isinstance(authority.signer_fault, Hold)
    begun = overlapping(authority) and dig(live, "spec", "secretName") == f"{name}-next"
    in_place = overlapping(authority) and (begun or not lost) and _rotates_in_place(seen, name)
    staged = in_place or begun
    secret_name = f"{name}-next" if staged else name
    wanted = intent.certificate(slot, name, seen.spec, world.stack)
    wanted["spec"]["secretName"] = secret_name
    if slot == "operator" and seen.live:
        wanted["metadata"]["ownerReferences"] = [owner_reference(seen.live)]
    secret = seen.secret(secret_name)
    if writes := ensure(CERTIFICATE, live, wanted):
        return (
            _taken(seen, live)
            or _taken(seen, secret)
            # A server that reloads serves whatever cert-manager stores.
            or (client_hold(seen, Face.asked_by(wanted["spec"])) if slot == "server" else None)
            or issuer_not_ready(issuer, intent.namespace, world)
            or (_unreachable(seen, name) if in_place else None)
            or Act(Reason.ISSUING_CERTIFICATE, f"Having {issuer} issue Secret {intent.namespace}/{secret_name}", writes)
        )
    assert live is not None
    leaf = issued_leaf(live, intent.entry, world)
    if isinstance(leaf, Wait | Hold):
        return issuer_not_ready(issuer, intent.namespace, world) or leaf
    assert secret is not None
    if authority and (step := _follow(seen, live, secret, authority)):
        return step
    contents = _read(seen, slot, secret)
    if isinstance(contents, Hold):
        return contents
    if authority and overlapping(authority):
        contents = replace(contents, roots=authority.roots)
    return Feed(contents, name, name if in_place else None)


def _follow(seen: ValkeyView, certificate: Obj, secret: Obj, authority: Authority) -> Pending | None:
    if overlapping(authority) and certificate["spec"]["secretName"] in seen.in_use:
        return None  # A reissue would swap the root under the nodes. They move to a copy first.
    if step := follow_signer(certificate, authority, seen.intent.entry, seen.world):
        return step
    if not overlapping(authority) and len(stored_certificates(secret, "ca.crt")) > 1:
        return reissue(certificate, "its Secret still trusts the other root", seen.world)
    return None


def _rotates_in_place(seen: ValkeyView, name: str) -> bool:
    alone = seen.names == {"server": name} and len(seen.intent.sources) == 1
    return alone and reloads_now(seen) and probes_each_pod(seen)


def _unreachable(seen: ValkeyView, name: str) -> Wait | Hold | None:
    """Asked before cert-manager lets go of the mounted Secret, so that this hold stops no renewal."""
    secret = seen.secret(name)
    contents = secret and _read(seen, "server", secret)
    if not isinstance(contents, Contents) or seen.unsettled:
        return None
    return all_reached(seen, handshakes(seen, {"server": contents}))


def _certificate_name(seen: ValkeyView, slot: str, authority: Authority | None) -> str | Wait:
    """One of several names, so that what another CA issues can be judged before any node loads it."""
    namespace, issuer = seen.namespace, seen.intent.issuers[slot]
    roots = authority.roots if authority else signers_of(issuer, namespace, seen.world)

    def is_current(name: str) -> bool:
        chain = stored_certificates(seen.secret(name), "tls.crt")
        live = seen.certificate(name)
        same_root = leads_to(chain, roots) if roots and chain else True
        # Without a Certificate only the root can show that the Secret is this issuer's.
        return same_root and (issuer.is_named_by(live) if live and "spec" in live else bool(roots and chain))

    names = [*seen.intent.certificate_names(slot)]
    names.sort(key=lambda name: (name not in seen.names.values(), name not in seen.in_use))
    fit = [*filter(is_current, names), *(name for name in names if name not in seen.in_use | seen.spared)]
    return fit[0] if fit else Wait(Reason.ROLLING_OUT, f"{seen} is still changing from one certificate to another")


def _taken(seen: ValkeyView, obj: Obj | None) -> Hold | None:
    """What an entry left in use when it went from a stack has no stack's label, and may be taken up again."""
    labels = labels_of(obj) if obj else {}
    left = labels.get(MADE_FOR_LABEL) == seen.intent.prefix and STACK_LABEL not in labels
    return None if left else name_taken(obj, seen.world.stack)


def _read(seen: ValkeyView, slot: str, secret: Obj) -> Contents | Hold:
    names = [seen.intent.server_name(seen.spec)] if slot == "server" and seen.intent.is_cluster else []
    contents = read_contents(slot, secret, names, seen.world.now)
    if isinstance(contents, Hold) and contents.reason == Reason.SECRET_WRONG_HOST:
        return replace(contents, fix="add that name to the certificate, since the operator verifies it")
    return contents
