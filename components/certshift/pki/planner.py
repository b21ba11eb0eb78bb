"""Decisions for the `issuers` section."""

from collections.abc import Iterator

from certshift.pki import removal, rotation
from certshift.pki.ca_setup import Ca
from certshift.pki.issuers import issuer_kind, issuer_not_ready
from certshift.pki.model import IssuerIntent
from certshift.planning import Decision, Done, World


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(IssuerIntent):
        ref = intent.ref
        if intent.spec.private_ca:
            yield rotation.decide(Ca(intent, world))
        elif issuer_kind(ref, world).namespaced:
            yield Decision(intent.entry, Done("PerNamespace", f"{ref} is checked in each namespace that uses it."))
        else:
            ready = Done("Ready", f"{ref} is Ready, by its status alone.")
            yield Decision(intent.entry, issuer_not_ready(ref, "", world) or ready)


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(IssuerIntent):
        if intent.spec.private_ca:
            yield Decision(intent.entry, removal.remove(Ca(intent, world)))
