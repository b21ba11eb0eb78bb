"""From a Pulumi resource, as a policy sees it, to manifests."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pulumi_policy.proxy import UnknownValueError

from certshift.rules.manifest import UNKNOWN, Manifest

LEDGER = "pulumi-python:dynamic/certshift:Ledger"


def manifests_of(resource_type: str, urn: str, props: Mapping[str, Any]) -> list[Manifest]:
    """Each has a pair as its origin: the URN, and the entry if it is certshift's.

    A resource of another provider gives one manifest with no kind, for the rules that judge anything.
    """
    stack = urn.removeprefix("urn:pulumi:").partition("::")[0]
    values = plain(props)
    if resource_type == LEDGER:
        entries = values.get("manifests")
        return [
            Manifest(obj, (urn, entry), managed=True, stack=stack)
            for entry, listed in (entries.items() if isinstance(entries, dict) else ())
            if isinstance(listed, str)
            for obj in json.loads(listed)
        ]
    package, _, rest = resource_type.partition(":")
    api_version, _, kind = rest.rpartition(":")
    if package != "kubernetes" or "/" not in api_version:
        return [Manifest(values | {"kind": None}, (urn, ""), stack=stack)]
    typed = {"apiVersion": api_version.removeprefix("core/"), "kind": kind.removesuffix("Patch")}
    if kind.endswith("List") and isinstance(values.get("items"), list):
        typed["kind"] = kind.removesuffix("List")
        return [Manifest(item | typed, (urn, ""), stack=stack) for item in values["items"] if isinstance(item, dict)]
    return [Manifest(values | typed, (urn, ""), partial=kind.endswith("Patch"), stack=stack)]


def plain(value: Any) -> Any:
    """Dictionaries and lists in place of the SDK's proxies, which raise at an unknown value and so end the policy."""
    if isinstance(value, Mapping):
        return {key: _item(value, key) for key in value}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_item(value, index) for index in range(len(value))]
    return value


def _item(container: Any, key: str | int) -> Any:
    try:
        return plain(container[key])
    except UnknownValueError:
        return UNKNOWN
