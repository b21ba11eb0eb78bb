"""Every subject that the loop knows, and how intents are stored in Pulumi state."""

import json
from collections.abc import Iterable
from importlib import import_module

from certshift.errors import CertshiftError
from certshift.planning import Intent, Need, Subject, World
from certshift.planning.world import RotationStep

# Section to package, in planning order. A package is imported only by a stack that uses it.
SECTIONS = {
    "issuers": "pki",
    "gateways": "gateway",
    "apps": "gateway",
    "clusters": "cluster",
    "multigres": "multigres",
    "temporal": "temporal",
    "valkey": "valkey",
    "etcd": "etcd",
}


def subject_of(section: str) -> Subject:
    if section not in SECTIONS:
        raise CertshiftError(f"The stack's state has a section {section!r} from a newer certshift. Upgrade certshift.")
    subject: Subject = import_module(f"certshift.{SECTIONS[section]}.subject").SUBJECT
    return subject


def subjects_of(intents: Iterable[Intent]) -> list[Subject]:
    used = {intent.section for intent in intents}
    return list(dict.fromkeys(subject_of(section) for section in SECTIONS if section in used))


def encode(intents: Iterable[Intent]) -> dict[str, str]:
    """JSON text survives the trip through Pulumi, which turns numbers into doubles and drops nulls."""
    return {f"{intent.section}/{intent.identity}": intent.model_dump_json(exclude_none=True) for intent in intents}


def decode(entries: dict[str, str]) -> list[Intent]:
    intents = []
    for identity, text in entries.items():
        section = identity.partition("/")[0]
        type_ = next(type_ for type_ in subject_of(section).intents if type_.section == section)
        intents.append(type_.model_validate(json.loads(text)))
    return sorted(intents, key=lambda intent: intent.key)


def needs_of(intents: Iterable[Intent], world: World) -> set[Need]:
    return {need for intent in intents for need in subject_of(intent.section).needs(intent, world)}


def rotation_steps(intents: Iterable[Intent]) -> dict[str, RotationStep]:
    sections = {intent.section for intent in intents}
    return {section: step for section in sections if (step := subject_of(section).rotation_step)}
