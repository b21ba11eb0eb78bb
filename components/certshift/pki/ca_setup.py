"""Making a private CA's objects, each only when its signer is ready, and deleting those that are left over."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from cryptography import x509

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.certs.material import key_type, signed_by, stored_certificate, to_pem
from certshift.kube.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from certshift.kube.objects import Obj, condition, describe, dig, name_of
from certshift.kube.writes import ensure
from certshift.pki.authority import Authority, authority_of, ca_objects
from certshift.pki.ca_model import CaIdentity, CaRecord, Generation, PrivateCA
from certshift.pki.ca_objects import CA_LABEL, CaObjects, identity_in
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.model import IssuerIntent
from certshift.planning import Act, Done, Hold, Pending, Reason, Wait, World
from certshift.planning.records import delete_first, is_ours, made_for, name_taken
from certshift.probes.cert_manager import CertManagerAnswers

_CA_SECRET = SECRET.labelled(CA_LABEL)
_NAMESPACE_FIX = "set certshift:clusterResourceNamespace to cert-manager's --cluster-resource-namespace"


@dataclass(frozen=True)
class Ca:
    """One private CA in one snapshot of the cluster."""

    intent: IssuerIntent
    world: World
    identity: CaIdentity | None = None
    """What consumers were told to trust, as `recovery.identify` found it. None for a CA that is still to be made."""

    @property
    def spec(self) -> PrivateCA:
        assert self.intent.spec.private_ca is not None
        return self.intent.spec.private_ca

    @cached_property
    def objects(self) -> CaObjects:
        return ca_objects(self.intent.ref.name, self.world)

    @cached_property
    def trust(self) -> Obj | None:
        return self.get(CONFIG_MAP, self.objects.trust_name)

    @cached_property
    def issuer(self) -> Obj | None:
        return self.get(CLUSTER_ISSUER, self.objects.name)

    @property
    def record(self) -> CaRecord | None:
        return self.identity.record if self.identity else None

    @cached_property
    def on_issuer(self) -> CaIdentity | None:
        return CaIdentity.read(self.issuer) if self.issuer and is_ours(self.issuer, self.world.stack) else None

    @cached_property
    def in_bundle(self) -> CaIdentity | None:
        return identity_in(self.trust) if self.trust and is_ours(self.trust, self.world.stack) else None

    @cached_property
    def authority(self) -> Authority | None:
        return authority_of(self.intent.ref, self.identity, self.world) if self.identity else None

    def published(self, root: int) -> x509.Certificate | None:
        return self.identity.root(root) if self.identity else None

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self.world.cluster.get(kind, self.objects.namespace, name)

    def stored(self, name: str) -> x509.Certificate | None:
        return stored_certificate(self.get(SECRET, name))


def obstacle(ca: Ca) -> Hold | None:
    """What stands in the way of the whole CA, found before its first write."""
    namespace, world = ca.objects.namespace, ca.world
    if world.cluster.can_list(NAMESPACE) and world.cluster.get(NAMESPACE, None, namespace) is None:
        return Hold(
            "NamespaceNotFound",
            f"The namespace {namespace}, where cert-manager should keep the Secrets of ClusterIssuers, does not exist",
            _NAMESPACE_FIX,
        )
    return name_taken(ca.issuer, world.stack) or name_taken(ca.trust, world.stack)


def make_generation(ca: Ca, generation: Generation) -> Pending | None:
    """Not for a root that was published and is lost: cert-manager would make another under its name."""
    objects = ca.objects
    return (
        _cert_manager_silent(ca)
        or make_issuer(ca, ISSUER, objects.bootstrap())
        or make_certificate(ca, objects.root(generation.root, ca.spec.root))
        or make_issuer(ca, ISSUER, objects.root_issuer(generation.root))
        or make_certificate(ca, objects.intermediate(generation, ca.spec.intermediate), generation.root)
    )


def root_is_intact(ca: Ca, root: int) -> bool:
    """Whether the root's Secret still has the key that consumers were told to trust."""
    stored, published = ca.stored(ca.objects.root_name(root)), ca.published(root)
    return stored is not None and (published is None or signed_by(stored, published))


def signer_is_intact(ca: Ca, generation: Generation) -> bool:
    """Whether the intermediate's Secret holds one under the published root."""
    signer, root = ca.stored(ca.objects.intermediate_name(generation)), ca.published(generation.root)
    return signer is not None and root is not None and signed_by(signer, root)


def publish(ca: Ca, record: CaRecord, reason: str, message: str) -> Act | Hold | None:
    """Write the record, and the bundle that goes with it."""
    copies = [each.revision for each in (ca.on_issuer, ca.in_bundle) if each]
    if copies and record != ca.record:
        record = record.model_copy(update={"revision": max(copies) + 1})
    identity = _identity(ca, record)
    if isinstance(identity, Hold):
        return identity
    writes = ensure(CONFIG_MAP, ca.trust, ca.objects.trust(identity, ca.trust))
    return Act(reason, message, writes) if writes else None


def _identity(ca: Ca, record: CaRecord) -> CaIdentity | Hold:
    roots = {}
    for root in sorted({generation.root for generation in record.generations}):
        found = ca.stored(ca.objects.root_name(root)) if root_is_intact(ca, root) else ca.published(root)
        if found is None:
            return Hold(
                "RootLost",
                f"Root {root} is neither in its Secret nor in ConfigMap {ca.objects.namespace}/{ca.objects.trust_name}",
                f"restore Secret {ca.objects.namespace}/{ca.objects.root_name(root)} from a backup",
            )
        roots[root] = to_pem([found]).decode()
    return CaIdentity(namespace=ca.objects.namespace, record=record, roots=roots)


def make_cluster_issuer(ca: Ca, record: CaRecord) -> Pending | None:
    """One write gives it its signer, and tells consumers of the phase that goes with it."""
    identity, wanted = _identity(ca, record), ca.objects.cluster_issuer(record.signer)
    if isinstance(identity, Hold):
        return identity
    # A CA from release 0.1.0 gets the annotation with its next step, so that an upgrade alone changes nothing.
    if ca.issuer is None or ca.on_issuer or record.old or record.revision:
        wanted["metadata"]["annotations"] = identity.annotations(ca.issuer)
    if signer_is_intact(ca, record.signer):
        return make_issuer(ca, CLUSTER_ISSUER, wanted)
    if ca.issuer is None and ca.stored(ca.objects.intermediate_name(record.signer)):
        return None  # It would sign with a key that nobody trusts.
    writes = ensure(CLUSTER_ISSUER, ca.issuer, wanted)
    return Act("WritingIssuer", f"Recording the phase on {describe(wanted)}", writes) if writes else None


def _cert_manager_silent(ca: Ca) -> Wait | Hold | None:
    """A cert-manager that was installed a moment ago has its CRDs, but a webhook that refuses every write."""
    if ca.get(ISSUER, ca.objects.bootstrap_name):
        return None
    probe = CertManagerAnswers(ca.objects.namespace)
    results = ca.world.results(probe)
    if not results:
        # A wait is announced once for each reason, and the cause below must be heard.
        return Wait("CheckingCertManager", "checking that cert-manager answers", [probe])
    if results[-1]:
        return Wait(Reason.CERT_MANAGER_PENDING, f"cert-manager does not answer yet: {results[-1]}", [probe])
    return None


def make_issuer(ca: Ca, kind: Kind, wanted: Obj) -> Pending | None:
    live = ca.get(kind, name_of(wanted))
    if hold := name_taken(live, ca.world.stack):
        return hold
    if writes := ensure(kind, live, wanted):
        signer = dig(wanted, "spec", "ca", "secretName")
        return Act("WritingIssuer", f"Having {describe(wanted)} sign with {signer or 'new, self-signed keys'}", writes)
    assert live is not None
    ready = condition(live, "Ready")
    if ready is None:
        slow = ca.world.waited(ca.intent.entry, Reason.CERT_MANAGER_PENDING) > 5
        doubt = "; is its controller running?" if slow else ""
        return Wait(Reason.CERT_MANAGER_PENDING, f"cert-manager has not judged {describe(live)} yet{doubt}")
    if ready.true:
        return None
    # The Secret is there, so at first this only means that cert-manager's cache is behind.
    if ca.world.waited(ca.intent.entry, Reason.ISSUER_PENDING) < 30:
        return Wait(Reason.ISSUER_PENDING, f"{describe(live)} is not Ready: {ready}")
    fix = _NAMESPACE_FIX if kind == CLUSTER_ISSUER else "look at cert-manager's log"
    return Hold(Reason.ISSUER_PENDING, f"{describe(live)} is not Ready: {ready}", fix)


def make_certificate(ca: Ca, wanted: Obj, root: int | None = None) -> Pending | None:
    name, world = name_of(wanted), ca.world
    live, secret = ca.get(CERTIFICATE, name), ca.get(SECRET, name)
    if hold := name_taken(live, world.stack) or (None if live else name_taken(secret, world.stack)):
        return hold
    if kept := _key_in_use(live, ca.stored(name)):
        # With a fixed key, cert-manager would stall for ever on another key type.
        wanted = wanted | {"spec": wanted["spec"] | {"privateKey": wanted["spec"]["privateKey"] | kept}}
    if writes := ensure(CERTIFICATE, live, wanted):
        return Act("WritingCertificate", f"{'Updating' if live else 'Requesting'} {describe(wanted)}", writes)
    assert live is not None
    leaf = issued_leaf(live, ca.intent.entry, world)
    if isinstance(leaf, Wait | Hold):
        return leaf
    signer = ca.stored(ca.objects.root_name(root)) if root else leaf
    if signer and not signed_by(leaf, signer):
        return reissue(live, "its root did not sign what the Secret holds", world)
    return None


def _key_in_use(certificate: Obj | None, stored: x509.Certificate | None) -> Obj:
    """The type of the key in a Certificate, or in a Secret that was restored without one."""
    if certificate:
        return {key: dig(certificate, "spec", "privateKey", key) for key in ("algorithm", "size")}
    return dict(zip(("algorithm", "size"), key_type(stored), strict=True)) if stored else {}


def remove_leftovers(ca: Ca, record: CaRecord) -> Act | None:
    objects = ca.objects
    kept = {objects.bootstrap_name, objects.root_name(record.new.root), objects.intermediate_name(record.new)}
    return _delete_first(ca, (CERTIFICATE, ISSUER, _CA_SECRET), kept, "DeletingOldKeys")


def remove(ca: Ca) -> Act | Hold | Done:
    if ca.on_issuer and (made_in := ca.on_issuer.namespace) != ca.objects.namespace:
        cause = f"The keys of the private CA {ca.objects.name} are in namespace {made_in}, and would be left behind"
        return Hold("CAElsewhere", cause, f"set certshift:clusterResourceNamespace to {made_in} until it is deleted")
    # The bundle goes last: while it is there, what is left is known to be one CA's.
    act = _delete_first(ca, (CLUSTER_ISSUER, CERTIFICATE, ISSUER, _CA_SECRET, CONFIG_MAP), (), "DeletingCA")
    if act is None:
        return Done("Removed", f"The private CA {ca.objects.name} is deleted.")
    if hold := ca.world.deletion_hold(ca.intent.entry, f"the private CA {ca.objects.name} and its keys"):
        return replace(hold, fix=f"{hold.fix}. To rename the entry, give the new one privateCA.name: {ca.objects.name}")
    return act


def _delete_first(ca: Ca, kinds: tuple[Kind, ...], kept: Collection[str], reason: str) -> Act | None:
    def doomed(kind: Kind) -> list[Obj]:
        made = made_for(CA_LABEL, ca.objects.name, kind, ca.objects.namespace, ca.world)
        return [obj for obj in made if name_of(obj) not in kept]

    return delete_first(reason, kinds, doomed)
