"""Making a private CA's objects, each only when its signer is ready, and deleting those that are left over."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from cryptography import x509

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.certs.material import signed_by, stored_certificate, to_pem
from certshift.kube.kinds import CONFIG_MAP, NAMESPACE, SECRET, Kind
from certshift.kube.objects import Obj, condition, describe, dig, name_of
from certshift.kube.writes import ensure
from certshift.pki.authority import ca_objects, published_root
from certshift.pki.ca_model import CaRecord, Generation, PrivateCA
from certshift.pki.ca_objects import CA_LABEL, CaObjects
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.model import IssuerIntent
from certshift.planning import Act, Done, Hold, Pending, Reason, Wait, World
from certshift.planning.records import delete_first, made_for, name_taken
from certshift.probes.cert_manager import CertManagerAnswers

_CA_SECRET = SECRET.labelled(CA_LABEL)
_NAMESPACE_FIX = "set certshift:clusterResourceNamespace to cert-manager's --cluster-resource-namespace"


@dataclass(frozen=True)
class Ca:
    """One private CA in one snapshot of the cluster."""

    intent: IssuerIntent
    world: World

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
    def record(self) -> CaRecord | None:
        return CaRecord.read(self.trust)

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
    return name_taken(ca.get(CLUSTER_ISSUER, ca.objects.name), world.stack) or name_taken(ca.trust, world.stack)


def make_generation(ca: Ca, generation: Generation) -> Pending | None:
    objects = ca.objects
    return (
        _cert_manager_silent(ca)
        or make_issuer(ca, ISSUER, objects.bootstrap())
        or make_certificate(ca, objects.root(generation.root, ca.spec.root))
        or _root_replaced(ca, generation.root)
        or make_issuer(ca, ISSUER, objects.root_issuer(generation.root))
        or make_certificate(ca, objects.intermediate(generation, ca.spec.intermediate), generation.root)
    )


def root_is_intact(ca: Ca, root: int) -> bool:
    """Whether the root's Secret still has the key that consumers were told to trust."""
    stored, published = ca.stored(ca.objects.root_name(root)), published_root(ca.trust, root)
    return stored is not None and (published is None or signed_by(stored, published))


def publish(ca: Ca, record: CaRecord, reason: str, message: str) -> Act | Hold | None:
    """Write the record, and the bundle that goes with it."""
    roots = {}
    for root in {generation.root for generation in record.generations}:
        found = ca.stored(ca.objects.root_name(root)) if root_is_intact(ca, root) else published_root(ca.trust, root)
        if found is None:
            return Hold(
                "RootLost",
                f"Root {root} is neither in its Secret nor in ConfigMap {ca.objects.namespace}/{ca.objects.trust_name}",
                f"restore Secret {ca.objects.namespace}/{ca.objects.root_name(root)} from a backup",
            )
        roots[root] = to_pem([found]).decode()
    wanted = ca.objects.trust(record, roots, ca.trust)
    former = [key for key in dig(ca.trust, "data") or {} if key.startswith("root-")]
    wanted["data"] = dict.fromkeys(former) | wanted["data"]
    writes = ensure(CONFIG_MAP, ca.trust, wanted)
    return Act(reason, message, writes) if writes else None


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
    if live:
        # With a fixed key, cert-manager would stall for ever on another key type.
        kept = {key: dig(live, "spec", "privateKey", key) for key in ("algorithm", "size")}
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


def _root_replaced(ca: Ca, root: int) -> Hold | None:
    if root_is_intact(ca, root):
        return None
    return Hold(
        "RootKeyChanged",
        f"Secret {ca.objects.namespace}/{ca.objects.root_name(root)} no longer has the key of the root that is "
        "trusted; cert-manager makes a new key when that Secret is deleted",
        "restore the Secret from a backup, or raise privateCA.generation to rotate away from the lost root",
    )


def remove_leftovers(ca: Ca, record: CaRecord) -> Act | None:
    objects = ca.objects
    kept = {objects.bootstrap_name, objects.root_name(record.new.root), objects.intermediate_name(record.new)}
    return _delete_first(ca, (CERTIFICATE, ISSUER, _CA_SECRET), kept, "DeletingOldKeys")


def remove(ca: Ca) -> Act | Hold | Done:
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
