"""A private CA as its consumers see it, and what they tell it during a rotation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from cryptography import x509

from certshift.certs.kinds import CLUSTER_ISSUER
from certshift.certs.material import (
    fingerprint,
    first_certificate,
    read_certificates,
    signed_by,
    stored_certificate,
)
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import Obj, dig, is_true
from certshift.pki.ca_model import CaRecord, Phase
from certshift.pki.ca_objects import BUNDLE_KEY, CaObjects, root_key
from certshift.pki.certificates import issued_leaf, reissue
from certshift.pki.sources import IssuerRef
from certshift.planning import Entry, Hold, Pending, Reason, Wait, World
from certshift.values import short_hash


@dataclass(frozen=True)
class Authority:
    """What a consumer must have loaded now: trust in exactly `bundle`, and leaves that `signer` signed."""

    ref: IssuerRef
    phase: Phase
    bundle: bytes
    """The roots to trust, as PEM. Both during `widen` and `move`."""
    signer: x509.Certificate
    """The intermediate that signs: the old one during `widen`, and else the new one."""
    signer_ready: bool
    """Whether the ClusterIssuer signs with `signer` yet."""
    new_root: x509.Certificate
    old_root: x509.Certificate | None = None
    """Set only while the root changes, and so not when the intermediate rotates alone."""
    new_witness: tuple[str, str] | None = None
    """While the root changes, a client certificate under the new root. A server that lets it in trusts that root."""
    old_witness: tuple[str, str] | None = None
    """The same under the old root. After `narrow` it must be refused."""

    @property
    def roots(self) -> tuple[x509.Certificate, ...]:
        return read_certificates(self.bundle)

    @property
    def root_changes(self) -> bool:
        return self.old_root is not None

    @property
    def epoch(self) -> str:
        """Changes with the bundle or the signer. Put it in a probe, so that older results do not count."""
        return short_hash(self.bundle.decode() + fingerprint(self.signer))

    def signed(self, leaf: x509.Certificate) -> bool:
        return signed_by(leaf, self.signer)


@dataclass(frozen=True)
class Loaded:
    """A consumer has all that the phase asks for."""

    probed: bool
    """Whether a real connection showed it."""
    certificates: Sequence[tuple[str, str]] = ()
    """By namespace and name, the Certificates that it answers for, besides those in its intent's `manifests`."""


@runtime_checkable
class Consumer(Protocol):
    """An intent that takes part in the rotations of the private CAs that it uses.

    In each round of a rotation, the issuer's planner calls its subject's `rotation_step(intent, authority, world)`.
    That is pure, and answers `Loaded`, or a step whose writes and probes the issuer's planner makes.
    """

    def issuer_refs(self) -> Iterable[IssuerRef]: ...


def ca_objects(name: str, world: World) -> CaObjects:
    return CaObjects(name, world.settings.cluster_resource_namespace, world.stack)


def published_root(trust: Obj | None, root: int) -> x509.Certificate | None:
    return first_certificate((dig(trust, "data", root_key(root)) or "").encode())


def read_authority(ref: IssuerRef, world: World) -> Authority | None:
    """None unless the issuer is a private CA of this stack that has been set up."""
    if ref.made_by is None:
        return None
    objects = ca_objects(ref.name, world)
    trust = world.cluster.get(CONFIG_MAP, objects.namespace, objects.trust_name)
    record = CaRecord.read(trust)
    if record is None:
        return None
    signer_name = objects.intermediate_name(record.signer)
    signer = stored_certificate(world.cluster.get(SECRET, objects.namespace, signer_name))
    new_root = published_root(trust, record.new.root)
    if signer is None or new_root is None:
        return None
    issuer = world.cluster.get(CLUSTER_ISSUER, None, ref.name)
    ready = issuer is not None and dig(issuer, "spec", "ca", "secretName") == signer_name and is_true(issuer, "Ready")
    bundle = (dig(trust, "data", BUNDLE_KEY) or "").encode()
    if record.old is None or not record.root_changes:
        return Authority(ref, record.phase, bundle, signer, ready, new_root)
    new, old = ((objects.namespace, objects.witness_name(each.root)) for each in (record.new, record.old))
    old_root = published_root(trust, record.old.root)
    return Authority(ref, record.phase, bundle, signer, ready, new_root, old_root, new, old)


def follow_signer(certificate: Obj, authority: Authority | None, entry: Entry, world: World) -> Pending | None:
    """The next step towards a leaf from the CA's present signer, or None. cert-manager reissues nothing itself."""
    leaf = issued_leaf(certificate, entry, world)
    if isinstance(leaf, Wait | Hold):
        return leaf
    if authority is None or authority.signed(leaf):
        return None
    if not authority.signer_ready:
        return Wait(Reason.ISSUER_PENDING, f"{authority.ref} is changing to its new signer")
    return reissue(certificate, f"{authority.ref} has another signer now", world)
