"""The certificates that issuers sign with, for `certshift status`."""

from collections.abc import Iterator

from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import dig
from certshift.pki.authority import ca_objects
from certshift.pki.ca_model import CaRecord
from certshift.pki.issuers import find_issuer, issuer_kind
from certshift.pki.model import IssuerIntent
from certshift.planning import World
from certshift.planning.inventory import Activity, Item, Kept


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
    objects = ca_objects(intent.ref.name, world)
    record = CaRecord.read(world.cluster.get(CONFIG_MAP, objects.namespace, objects.trust_name))
    assert intent.spec.private_ca
    for generation in record.generations if record else (intent.spec.private_ca.wanted,):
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
