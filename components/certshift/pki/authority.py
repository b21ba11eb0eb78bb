"""A private CA as its consumers see it, and what they tell it during a rotation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from cryptography import x509

from certshift.certs.kinds import CLUSTER_ISSUER, GROUP
from certshift.certs.material import (
    common_names,
    fingerprint,
    key_hash,
    read_certificates,
    signed_by,
    stored_certificate,
)
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import Obj, dig, is_true
from certshift.pki.ca_model import CaIdentity, CaRecord, Generation, Phase
from certshift.pki.ca_objects import CaObjects, identity_in
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.model import IssuerIntent
from certshift.pki.sources import IssuerRef
from certshift.planning import Entry, Hold, Intent, Pending, Reason, Wait, World
from certshift.planning.records import is_ours
from certshift.values import fit_name, short_hash

Place = tuple[str, str]


@dataclass(frozen=True)
class Authority:
    """What a consumer must have loaded now: trust in exactly `bundle`, and leaves from the phase's signer."""

    ref: IssuerRef
    objects: CaObjects
    record: CaRecord
    bundle: bytes
    """The roots to trust, as PEM. Both during `widen` and `move`."""
    signer: x509.Certificate | None
    """The old intermediate during `widen`, and else the new one. None if it is lost, or this stack may not read it."""
    signer_fault: Wait | Hold | None
    """Why nothing may be issued now: no published root vouches for the signer."""
    signer_ready: bool
    """Whether the ClusterIssuer signs with the phase's signer yet."""
    new_root: x509.Certificate | None
    """None in a preview of a rotation whose root is still to be made."""
    new_witness: Place | None = None
    """While the root changes, a client certificate under the new root. A server that lets it in trusts that root."""
    old_witness: Place | None = None
    """The same under the old root. After `narrow` it must be refused. A lost or unreadable witness is None."""
    latest_root: str = ""
    """For `vouchFor`. It names the key too, since a root that was abandoned leaves its number to another."""
    vouches: Mapping[str, str] = field(default_factory=dict)
    """This stack's `vouchFor`."""

    @property
    def phase(self) -> Phase:
        return self.record.phase

    @property
    def roots(self) -> tuple[x509.Certificate, ...]:
        return read_certificates(self.bundle)

    @property
    def root_changes(self) -> bool:
        return self.record.root_changes

    @property
    def step(self) -> str:
        """Names this step of this CA's life, alike in every stack."""
        return short_hash(f"{self.bundle.decode()} {self.phase} {self.record.revision}")

    @property
    def epoch(self) -> str:
        """Changes with the step or the signer. Put it in a probe, so that older results do not count."""
        return self.step + (short_hash(fingerprint(self.signer)) if self.signer else "")

    def signed(self, leaf: x509.Certificate) -> bool:
        """Whether the leaf is where the phase wants it."""
        if self.phase == "widen" and self.root_changes and self._names(leaf, self.record.new):
            # The record came from a backup. The leaf's peers may have dropped the old root already.
            return True
        if isinstance(self.signer_fault, Hold):
            return self.phase != "move"
        if self.signer is None:
            return not self.signer_fault and self._names(leaf, self.record.signer)
        return signed_by(leaf, self.signer)

    def is_vouched(self, name: str) -> bool:
        """Whether the stack file says that something unseen is ready for this rotation, and not for an earlier one."""
        return self.vouches.get(name) == self.latest_root

    def vouching(self, *names: str) -> str:
        """How to say so, for a hold's fix."""
        if not self.latest_root:
            return f"add {', '.join(names)} to the issuer's vouchFor, as the hold will say once the new root is made"
        return f"add {{{', '.join(f'{name}: {self.latest_root}' for name in names)}}} to the issuer's vouchFor"

    def _names(self, leaf: x509.Certificate, generation: Generation) -> bool:
        return common_names(leaf.issuer) == [fit_name(self.objects.intermediate_name(generation), 64)]


@dataclass(frozen=True)
class Loaded:
    """A consumer has all that the phase asks for."""

    probed: bool
    """Whether a real connection showed it."""
    certificates: Sequence[Place] = ()
    """By namespace and name, the Certificates that it answers for, besides those in its intent's `manifests`."""


@dataclass(frozen=True)
class Behind:
    """All that keeps a consumer from `Loaded`, so that one run can name every blocker."""

    steps: Sequence[Pending]
    certificates: Sequence[Place] = ()


Answer = Loaded | Behind | Pending


def answer(steps: Iterable[Pending | None], loaded: Loaded) -> Loaded | Behind:
    found = [step for step in steps if step]
    return Behind(found, loaded.certificates) if found else loaded


@runtime_checkable
class Consumer(Protocol):
    """An intent that takes part in the rotations of the private CAs that it uses.

    In each round of a rotation, the issuer's planner calls its subject's `rotation_step(intent, authority, world)`.
    That is pure, and gives an `Answer`. The issuer's planner makes the writes and probes of its steps.
    """

    def issuer_refs(self) -> Iterable[IssuerRef]: ...


def issuers_of(intent: Intent) -> list[IssuerRef]:
    return list(intent.issuer_refs()) if isinstance(intent, Consumer) else []


def ca_objects(name: str, world: World) -> CaObjects:
    return CaObjects(name, world.settings.cluster_resource_namespace, world.stack)


def names_issuer(ref: IssuerRef, name: str) -> bool:
    return (ref.group, ref.kind, ref.name) == (GROUP, CLUSTER_ISSUER.name, name)


def read_authority(ref: IssuerRef, world: World) -> Authority | None:
    """None unless the issuer is a private CA that has been set up, by this stack or by another."""
    if not names_issuer(ref, ref.name):
        return None
    issuer = world.cluster.get(CLUSTER_ISSUER, None, ref.name)
    if ref.made_by and issuer and not is_ours(issuer, world.stack):
        return None
    identity = CaIdentity.read(issuer)
    if identity is None and ref.made_by:
        objects = ca_objects(ref.name, world)
        trust = world.cluster.get(CONFIG_MAP, objects.namespace, objects.trust_name)
        identity = identity_in(trust) if trust and is_ours(trust, world.stack) else None
    return authority_of(ref, identity, world) if identity else None


def authority_of(ref: IssuerRef, identity: CaIdentity, world: World) -> Authority | None:
    record, objects = identity.record, CaObjects(ref.name, identity.namespace, world.stack)
    if not all(identity.root(each.root) for each in record.generations):
        return None

    def under(root: int, name: str) -> x509.Certificate | None:
        """What the Secret holds, if the published root signed it."""
        found = stored_certificate(world.get_if_readable(SECRET, objects.namespace, name))
        return found if found and signed_by(found, identity.root(root)) else None

    def witness(generation: Generation | None) -> Place | None:
        if generation is None or not record.root_changes:
            return None
        name = objects.witness_name(generation.root)
        return (objects.namespace, name) if under(generation.root, name) else None

    root, signer_name = record.signer.root, objects.intermediate_name(record.signer)
    signer, fault = under(root, signer_name), None
    if signer is None and world.cluster.can_list(SECRET, objects.namespace, signer_name):
        fault = _no_signer(ref, f"{objects.namespace}/{signer_name}", bool(under(root, objects.root_name(root))))
    issuer = world.cluster.get(CLUSTER_ISSUER, None, ref.name)
    ready = issuer is not None and dig(issuer, "spec", "ca", "secretName") == signer_name and is_true(issuer, "Ready")
    vouches = {
        name: root
        for intent in world.wanted(IssuerIntent)
        if intent.spec.vouch_for and names_issuer(intent.ref, ref.name)
        for name, root in intent.spec.vouch_for.items()
    }
    bundle, new_root = identity.bundle.encode(), identity.root(record.new.root)
    witnesses = witness(record.new), witness(record.old)
    latest = max(identity.roots)
    root_name = f"root-{latest}-{key_hash(identity.root(latest))}"
    return Authority(ref, objects, record, bundle, signer, fault, ready, new_root, *witnesses, root_name, vouches)


def _no_signer(ref: IssuerRef, secret: str, root_is_there: bool) -> Wait | Hold:
    if root_is_there:
        return Wait(Reason.ISSUER_PENDING, f"the signer of {ref}, Secret {secret}, is being made again")
    return Hold(
        "SignerLost",
        f"Secret {secret}, with which {ref} signs, is gone or is not under a root that its consumers trust",
        "restore the CA's Secrets from a backup, or raise its generation to rotate away from them",
    )


def follow_signer(certificate: Obj, authority: Authority | None, entry: Entry, world: World) -> Pending | None:
    """The next step towards a leaf from the CA's present signer, or None. cert-manager reissues nothing itself."""
    leaf = issued_leaf(certificate, entry, world)
    if isinstance(leaf, Wait | Hold):
        return (authority.signer_fault if authority else None) or leaf
    if authority is None or authority.signed(leaf):
        return None
    if authority.signer_fault:
        return authority.signer_fault
    if not authority.signer_ready:
        return Wait(Reason.ISSUER_PENDING, f"{authority.ref} is changing to its new signer")
    return reissue(certificate, f"{authority.ref} has another signer now", world)
