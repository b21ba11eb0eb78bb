"""A cluster's certificates, its trust bundle, and the operator's object that uses and owns them."""

from dataclasses import dataclass
from functools import cached_property

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import (
    Material,
    certificates_in,
    chain_fault,
    covers,
    dns_names,
    read_certificates,
    serving_material,
    signed_by,
    stored_certificate,
    stored_certificates,
    to_pem,
)
from certshift.cluster.model import ClusterIntent
from certshift.kube.kinds import CONFIG_MAP, SECRET, Kind
from certshift.kube.objects import (
    Obj,
    controller_of,
    describe,
    dig,
    is_deleting,
    labels_of,
    name_of,
    nest,
    owner_reference,
    owners_of,
)
from certshift.kube.writes import Patch, ensure, manifest
from certshift.pki.authority import Authority, follow_signer, read_authority
from certshift.pki.consent import Consent
from certshift.pki.issuers import being_made, issuer_not_ready
from certshift.planning import Act, Hold, Pending, Reason, World
from certshift.planning.notes import Notes
from certshift.planning.records import made_for, name_taken, owned_labels
from certshift.planning.targets import Target, overlay
from certshift.values import short_hash

CLUSTER_LABEL = "certshift.io/cluster"
FILES_ANNOTATION = "certshift.io/tls-files"


@dataclass(frozen=True)
class Identity:
    """What the Secrets and the bundle hold, verified."""

    server: Material
    client: Material
    bundle: bytes

    @property
    def server_files(self) -> str:
        return short_hash(self.server.fingerprint + self.bundle.decode())

    @property
    def digest(self) -> str:
        return short_hash(self.server_files + self.client.fingerprint)


@dataclass(frozen=True)
class Cluster:
    """One entry in one snapshot."""

    intent: ClusterIntent
    world: World

    def __str__(self) -> str:
        return f"cluster {self.intent.identity}"

    @property
    def labels(self) -> dict[str, str]:
        return owned_labels(self.world.stack) | {CLUSTER_LABEL: self.intent.name}

    @cached_property
    def authority(self) -> Authority | None:
        return read_authority(self.intent.issuer, self.world)

    @cached_property
    def target(self) -> Target | None:
        intent = self.intent
        kind, resource = intent.resource_kind(self.world), intent.spec.resource
        if kind is None or resource is None:
            return None
        return Target(
            intent.entry, kind, intent.spec.namespace, intent.name, resource.spec, intent.spec.ignore_other_writers
        )

    @property
    def live(self) -> Obj | None:
        return self.target.live(self.world) if self.target else None

    @cached_property
    def notes(self) -> Notes:
        return Notes(self.world, self.intent.spec.namespace, "cluster", self.intent.name, self.live)

    @cached_property
    def disruption(self) -> Consent:
        return Consent(self.intent, self.notes, "allowDisruption", self.intent.spec.allow_disruption)

    @cached_property
    def formers(self) -> list[Obj]:
        """Certificates under an earlier `secretName`. They may be in use, so they are kept current until deleted."""
        intent = self.intent
        made = made_for(CLUSTER_LABEL, intent.name, CERTIFICATE, intent.spec.namespace, self.world)
        return [each for each in made if name_of(each) not in intent.secrets]

    def get(self, kind: Kind, name: str) -> Obj | None:
        return self.world.cluster.get(kind, self.intent.spec.namespace, name)


def establish(cluster: Cluster, *, rotating: bool = False) -> Identity | Pending:
    """Trust first, then the certificates, and only then the fields that make servers use them."""
    intent, authority = cluster.intent, cluster.authority
    if blocked := _obstacle(cluster) or _name_dropped(cluster):
        return blocked
    # With its signer lost the CA issues nothing, but its rotation away from the loss needs the bundle to follow.
    lost = authority is not None and isinstance(authority.signer_fault, Hold)
    if not lost and (blocked_by := issuer_not_ready(intent.issuer, intent.spec.namespace, cluster.world)):
        return blocked_by
    if intent.issuer.made_by and authority is None:
        return being_made(intent.issuer, cluster.world)
    if authority and (step := _root_dropped(cluster, authority) or _publish(cluster, authority.bundle)):
        return step
    # An edit of the certificates waits for a signer, and must not hold up the rotation that brings one.
    deferred = rotating and lost and all(cluster.get(SECRET, name) for name in intent.secrets)
    if not deferred and (pending := _issue(cluster)):
        return pending
    identity = _verify(cluster)
    if isinstance(identity, Hold):
        return identity
    return _publish(cluster, identity.bundle) or _configure(cluster, identity) or _hand_over(cluster) or identity


def _obstacle(cluster: Cluster) -> Hold | None:
    intent = cluster.intent
    certificates = [cluster.get(CERTIFICATE, name) for name in intent.secrets]
    # A Secret beside our Certificate is ours, although cert-manager labels it a moment after making it.
    secrets = [cluster.get(SECRET, name) for name in intent.secrets if cluster.get(CERTIFICATE, name) is None]
    for found in filter(None, (*certificates, *secrets, cluster.get(CONFIG_MAP, intent.trust_name))):
        if hold := _not_ours(found, cluster):
            return hold
    # Until a new secretName has its Certificate, it is the former ones that say what is running.
    for found in filter(None, certificates if all(certificates) else (*certificates, *cluster.formers)):
        if not (intent.issuer.is_named_by(found) or cluster.disruption.given):
            former = dig(found, "spec", "issuerRef", "name") or "an unknown issuer"
            return cluster.disruption.hold(
                Reason.DISRUPTION_NOT_ALLOWED,
                f"{describe(found)} is from {former}, and under {intent.issuer} servers "
                "and clients would refuse each other until all had reloaded",
                f"set {cluster.disruption.setting}; or keep the issuer, and raise its generation for a new root",
            )
    return _resource_refusal(cluster)


def _name_dropped(cluster: Cluster) -> Hold | None:
    """Clients verify one of the server's names, and nothing shows which."""
    intent, name = cluster.intent, cluster.intent.server_secret
    certificate, leaf = cluster.get(CERTIFICATE, name), stored_certificate(cluster.get(SECRET, name))
    had = dig(certificate, "spec", "dnsNames") or (dns_names(leaf) if leaf else ())
    had = had or [each for former in cluster.formers for each in dig(former, "spec", "dnsNames") or ()]
    lost = ", ".join(each for each in had if not covers([intent.server_name, *intent.spec.server.dns_names], each))
    if not lost:
        return None
    return cluster.disruption.hold(
        Reason.DISRUPTION_NOT_ALLOWED,
        f"The servers of {cluster} would no longer have a certificate for {lost}, which clients may verify",
        f"list that under server.dnsNames until every client uses another name; then set {cluster.disruption.setting}",
    )


def _root_dropped(cluster: Cluster, authority: Authority) -> Hold | None:
    """A rotation moves the leaves before it drops their root. A CA that was started anew does not."""
    trust = cluster.get(CONFIG_MAP, cluster.intent.trust_name)
    trusted = certificates_in((dig(trust, "data", "ca.crt") or "").encode())
    for name in (*cluster.intent.secrets, *map(name_of, cluster.formers)):
        chain = stored_certificates(cluster.get(SECRET, name))
        own = [root for root in (*trusted, *authority.roots) if any(signed_by(each, root) for each in chain)]
        if own and not set(own) & set(authority.roots):
            return cluster.disruption.hold(
                Reason.DISRUPTION_NOT_ALLOWED,
                f"{authority.ref} no longer has the root of Secret {cluster.intent.spec.namespace}/{name}, and under "
                "its present one servers and clients would refuse each other until all had reloaded",
                f"set {cluster.disruption.setting}",
            )
    return None


def _not_ours(found: Obj, cluster: Cluster) -> Hold | None:
    taken, owner = name_taken(found, cluster.world.stack), controller_of(found)
    if taken and owner:
        cause = f"{describe(found)} is controlled by {owner['kind']} {owner['name']}"
        return Hold("OwnedByController", cause, "choose another secretName")
    other = labels_of(found).get(CLUSTER_LABEL)
    if not taken and other != cluster.intent.name:
        return Hold(Reason.NAME_TAKEN, f"{describe(found)} belongs to another entry", "choose another secretName")
    return taken


def _resource_refusal(cluster: Cluster) -> Hold | None:
    target, resource, world = cluster.target, cluster.intent.spec.resource, cluster.world
    if target is None or resource is None:
        return None
    live, fields = cluster.live, _fields(cluster, "")
    if live and not fields and resource.spec is None and not is_deleting(live):
        return None
    return target.refusal(fields, world)


def _publish(cluster: Cluster, bundle: bytes) -> Act | None:
    intent = cluster.intent
    metadata, data = {"labels": cluster.labels}, {"ca.crt": bundle.decode()}
    wanted = manifest(CONFIG_MAP, intent.spec.namespace, intent.trust_name, metadata, data=data)
    writes = ensure(CONFIG_MAP, cluster.get(CONFIG_MAP, intent.trust_name), wanted)
    count = len(read_certificates(bundle))
    message = f"Writing {count} trusted root{'s' * (count > 1)} to {describe(wanted)}"
    return Act("PublishingTrust", message, writes) if writes else None


def _issue(cluster: Cluster) -> Pending | None:
    intent, world = cluster.intent, cluster.world
    pairs = [(cluster.get(CERTIFICATE, name_of(wanted)), wanted) for wanted in intent.certificates(cluster.labels)]
    for _, wanted in pairs:
        del wanted["metadata"]["ownerReferences"]
    if writes := [write for live, wanted in pairs for write in ensure(CERTIFICATE, live, wanted)]:
        act = Act("WritingCertificate", f"Writing {' and '.join(describe(write.obj) for write in writes)}", writes)
        return (cluster.authority.signer_fault if cluster.authority else None) or act
    formers = [each for each in cluster.formers if intent.issuer.is_named_by(each)]
    for live in (*(live for live, _ in pairs), *formers):
        assert live is not None
        if step := follow_signer(live, cluster.authority, intent.entry, world):
            return step
    return None


def _verify(cluster: Cluster) -> Identity | Hold:
    """cert-manager calls a Secret Ready whoever signed it, and even under an expired CA."""
    intent, now = cluster.intent, cluster.world.now
    secrets = [cluster.get(SECRET, name) or {} for name in intent.secrets]
    materials = []
    for secret, hosts in zip(secrets, ([intent.server_name], []), strict=True):
        material = serving_material(secret, hosts, now)
        if isinstance(material, Hold):
            return material
        materials.append(material)
    own_roots = dict.fromkeys(root for material in materials for root in material.ca)
    bundle = cluster.authority.bundle if cluster.authority else to_pem(own_roots)
    for secret, material in zip(secrets, materials, strict=True):
        if fault := chain_fault(material.leaf, material.chain, read_certificates(bundle), now):
            return Hold(
                "ChainInvalid",
                f"The certificate in {describe(secret)} does not lead to a trusted root: {fault}",
                f"use an issuer whose CA is valid and is written to ca.crt, then `cmctl renew {name_of(secret)}`",
            )
    return Identity(materials[0], materials[1], bundle)


def _fields(cluster: Cluster, files: str) -> Obj:
    resource = cluster.intent.spec.resource
    if resource is None or resource.pod_annotations is None:
        return resource.tls if resource else {}
    return overlay(resource.tls, nest([*resource.pod_annotations.split(".")[1:], FILES_ANNOTATION], files))


def _configure(cluster: Cluster, identity: Identity) -> Pending | None:
    target, spec, world = cluster.target, cluster.intent.spec, cluster.world
    if target is None or spec.resource is None:
        return None
    switching = cluster.live is not None and not target.has(spec.resource.tls, world)
    if switching and not cluster.disruption.given:
        return cluster.disruption.hold(
            Reason.DISRUPTION_NOT_ALLOWED,
            f"The certificates are ready, but {target} is running with other TLS fields, and its old and new pods "
            "may refuse each other while they roll",
            f"set {cluster.disruption.setting}",
        )
    message = f"Writing the TLS fields of {target}" if switching else f"Rolling the pods of {target} onto new files"
    return target.write(_fields(cluster, identity.server_files), Reason.WRITING_TLS_FIELDS, message, world)


def _hand_over(cluster: Cluster) -> Act | None:
    """A Secret goes with its Certificate, not beside it, or cert-manager could make it again in between."""
    intent, owner = cluster.intent, cluster.live
    if owner is None:
        return None
    chain = [(CONFIG_MAP, cluster.get(CONFIG_MAP, intent.trust_name), owner)]
    for name in intent.secrets:
        certificate = cluster.get(CERTIFICATE, name)
        if certificate is None:
            continue
        chain += [(SECRET, cluster.get(SECRET, name), certificate), (CERTIFICATE, certificate, owner)]
    writes = []
    for kind, found, parent in chain:
        owners = owners_of(found) if found else []
        if found and all(each["uid"] != parent["metadata"]["uid"] for each in owners):
            writes.append(Patch(kind, found, {"metadata": {"ownerReferences": [*owners, owner_reference(parent)]}}))
    return Act("HandingOver", f"Having the certificates go when {describe(owner)} goes", writes) if writes else None
