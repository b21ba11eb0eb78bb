"""Reading Kubernetes objects, which are plain dictionaries. Nothing here or in a planner changes one in place."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Obj = dict[str, Any]


def dig(value: Any, *path: str) -> Any:
    """The value at a path, or None."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def nest(path: Sequence[str], value: Any) -> Obj:
    """The object that has this value at a path."""
    return {path[0]: nest(path[1:], value) if path[1:] else value}


def name_of(obj: Obj) -> str:
    return str(obj["metadata"]["name"])


def namespace_of(obj: Obj) -> str:
    return str(obj["metadata"].get("namespace", ""))


def labels_of(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def describe(obj: Obj) -> str:
    """`Kind namespace/name`, as messages name an object."""
    namespace = namespace_of(obj)
    return f"{obj['kind']} {namespace + '/' if namespace else ''}{name_of(obj)}"


def is_deleting(obj: Obj) -> bool:
    return bool(obj["metadata"].get("deletionTimestamp"))


def owners_of(obj: Obj) -> list[Obj]:
    return obj["metadata"].get("ownerReferences") or []


def controller_of(obj: Obj) -> Obj | None:
    return next((ref for ref in owners_of(obj) if ref.get("controller")), None)


def owner_reference(owner: Obj) -> Obj:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": name_of(owner),
        "uid": owner["metadata"]["uid"],
    }


def secret_value(secret: Obj, key: str) -> bytes:
    return base64.b64decode(dig(secret, "data", key) or "")


def encode_data(data: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(value).decode() for key, value in data.items()}


@dataclass(frozen=True)
class Condition:
    type: str
    status: str
    reason: str
    message: str

    @property
    def true(self) -> bool:
        return self.status == "True"

    @property
    def false(self) -> bool:
        return self.status == "False"

    def __str__(self) -> str:
        return f"{self.type}={self.status} ({self.reason}{': ' + self.message.strip() if self.message else ''})"


def condition(obj: Obj, type_: str, within: Obj | None = None) -> Condition | None:
    """A condition written for the object's current generation; an older one counts for nothing.

    `within` is a nested status with conditions of its own, such as a listener's. A condition that names no generation
    takes the status's `observedGeneration`, and is stale without one.
    """
    status = obj.get("status") if within is None else within
    for found in dig(status, "conditions") or []:
        seen = found.get("observedGeneration", dig(status, "observedGeneration"))
        if found.get("type") == type_ and seen == obj["metadata"].get("generation"):
            return Condition(type_, found.get("status", ""), found.get("reason", ""), found.get("message", ""))
    return None


def is_true(obj: Obj, type_: str, within: Obj | None = None) -> bool:
    found = condition(obj, type_, within)
    return found is not None and found.true


def selects(selector: Obj | None, labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector matches. An absent selector matches nothing, and an empty one everything."""
    if selector is None:
        return False
    if any(labels.get(key) != value for key, value in (selector.get("matchLabels") or {}).items()):
        return False
    for rule in selector.get("matchExpressions") or []:
        present, listed = rule["key"] in labels, labels.get(rule["key"]) in (rule.get("values") or [])
        if not {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}.get(
            rule["operator"]
        ):
            return False
    return True


def contains(live: Any, wanted: Any) -> bool:
    """Whether `live` has all that `wanted` says. Extra keys, such as the server's defaults, do not count.

    None in `wanted` asks for the key to be absent, as in a merge patch.
    """
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(contains(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(contains, live, wanted))
    return bool(live == wanted)


def differences(live: Any, wanted: Any, path: str = "") -> Iterator[str]:
    """The fields for which `contains` is false."""
    if isinstance(wanted, dict) and isinstance(live, dict):
        for key, value in wanted.items():
            yield from differences(live.get(key), value, f"{path}.{key}".lstrip("."))
    elif not contains(live, wanted) and (live is not None or without_nulls(wanted) != {}):
        yield path


def merge_patch(old: Any, new: Any) -> Any:
    """The JSON merge patch that turns `old` into exactly `new`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {key: merge_patch(old.get(key), value) for key, value in new.items() if old.get(key) != value}
    return dict.fromkeys(old.keys() - new.keys()) | changed


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
