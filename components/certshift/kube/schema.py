"""What an installed CRD's schema says that its operator supports."""

from collections.abc import Iterator
from typing import Any

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, dig


def schema_of(crd: Obj | None, kind: Kind) -> Obj:
    """The schema of the kind's version. Empty if the CRD does not have that version."""
    versions = dig(crd, "spec", "versions") or []
    served = next((each for each in versions if kind.api_version == f"{kind.group}/{each['name']}"), None)
    return dig(served, "schema", "openAPIV3Schema") or {}


def unknown_fields(schema: Obj, value: Any, path: str = "") -> Iterator[str]:
    """The paths in a value that the API server would refuse or prune."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_fields(schema.get("items") or schema, item, f"{path}[{index}]")
    if not isinstance(value, dict):
        return
    for key, item in value.items():
        place = f"{path}.{key}" if path else key
        below = dig(schema, "properties", key)
        below = schema.get("additionalProperties") if below is None else below
        if isinstance(below, dict):
            yield from unknown_fields(below, item, place)
        elif item is not None and not below and not schema.get("x-kubernetes-preserve-unknown-fields"):
            yield place


def declares(schema: Obj, *path: str) -> bool:
    """Whether the schema names this field."""
    return dig(schema, *(part for key in path for part in ("properties", key))) is not None
