"""The `issuers` section, as the loop sees it: what it needs, lists and decides."""

from collections.abc import Iterable, Iterator

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import dig
from certshift.pki import ca_setup, rotation
from certshift.pki.ca_setup import Ca
from certshift.pki.certificates import reissue_need
from certshift.pki.follower import follow_rotation
from certshift.pki.issuers import find_issuer, issuer_kind, issuer_needs, issuer_not_ready
from certshift.pki.model import IssuerIntent
from certshift.pki.recovery import identify
from certshift.planning import READ, WRITE, Decision, Done, Need, Subject, World
from certshift.planning.inventory import Activity, Item, Kept


def needs(intent: IssuerIntent, world: World) -> Iterable[Need]:
    if intent.spec.existing:
        return issuer_needs(intent.ref, None, world)
    namespace = world.settings.cluster_resource_namespace
    return (
        Need(CLUSTER_ISSUER, WRITE),
        Need(CERTIFICATE, READ),
        Need(CERTIFICATE, WRITE, namespace),
        reissue_need(namespace),
        Need(ISSUER, WRITE, namespace),
        Need(CONFIG_MAP, WRITE, namespace),
        Need(SECRET, (*READ, "delete"), namespace),
    )


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(IssuerIntent):
        yield from _private(intent, world) if intent.spec.private_ca else _existing(intent, world)


def _existing(intent: IssuerIntent, world: World) -> Iterator[Item]:
    issuer = None if issuer_kind(intent.ref, world).namespaced else find_issuer(intent.ref, "", world)
    namespace, name = world.settings.cluster_resource_namespace, dig(issuer, "spec", "ca", "secretName")
    if name and world.cluster.can_list(SECRET, namespace, name):
        # The issuer's own status says whether the Secret is missing, and cert-manager may keep it elsewhere.
        yield Kept(intent.entry, "signer", namespace, name, in_use=False)


def _private(intent: IssuerIntent, world: World) -> Iterator[Item]:
    ca, _ = identify(Ca(intent, world))
    objects, record = ca.objects, ca.record
    for generation in record.generations if record else (ca.spec.wanted,):
        current = record is None or generation == record.new
        names = {"root": objects.root_name(generation.root), "intermediate": objects.intermediate_name(generation)}
        for role, name in names.items():
            role = role if current else f"old {role}"
            yield Kept(intent.entry, role, objects.namespace, name, in_use=record is not None and current)
    if record and record.old:
        way = "back " if record.returning else ""
        yield Activity(
            intent.entry, "rotation", f"Rotating {way}from {record.old} to {record.new}: phase {record.phase}"
        )


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(IssuerIntent):
        ref = intent.ref
        if intent.spec.private_ca:
            yield rotation.decide(Ca(intent, world))
        elif issuer_kind(ref, world).namespaced:
            yield Decision(intent.entry, Done("PerNamespace", f"{ref} is checked in each namespace that uses it."))
        else:
            ready = Done("Ready", f"{ref} is Ready, by its status alone.")
            yield follow_rotation(intent, world) or Decision(intent.entry, issuer_not_ready(ref, "", world) or ready)


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(IssuerIntent):
        if intent.spec.private_ca:
            yield Decision(intent.entry, ca_setup.remove(Ca(intent, world)))


SUBJECT = Subject((IssuerIntent,), needs, inventory, converge, remove=remove)
