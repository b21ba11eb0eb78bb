"""A manifest as rules see it. It may be a patch, hold unknown values, or have any type in any place."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar, cast

from certshift.files.mistakes import KeyPath
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj
from certshift.values import normalize_hostname, parse_duration

T = TypeVar("T")
_NO_NAMESPACE = ("ClusterIssuer", "GatewayClass", "Namespace")


class Unknown:
    """A value that Pulumi has yet to compute, or that is filled in later. No rule draws a conclusion from it."""

    def __repr__(self) -> str:
        return "(unknown)"


UNKNOWN = Unknown()


class Encrypted(str):
    """Text that Pulumi keeps as a secret."""


def get(value: Any, *path: str | int) -> Any:
    """None if the path is absent, and UNKNOWN if it leads through an unknown value."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int):
            value = value[key]
        else:
            return UNKNOWN if value is UNKNOWN else None
    return UNKNOWN if isinstance(value, str) and _is_placeholder(value) else value


def _is_placeholder(value: str) -> bool:
    """Encrypted by SOPS, or substituted by Flux, envsubst, Kustomize or a template."""
    return "${" in value or "{{" in value or "$(" in value or value.startswith("ENC[")


def text(value: Any, *path: str | int, default: str | None = None) -> str | None:
    """`default` if it is absent or empty, and None if it is unknown or is not text."""
    found = get(value, *path)
    if found is None or found == "":
        return default
    if isinstance(found, str):
        return found
    return str(found) if isinstance(found, int) and not isinstance(found, bool) else None


def number(value: Any, *path: str | int) -> int | None:
    """Pulumi sends numbers as floats, and people quote them."""
    found = get(value, *path)
    if isinstance(found, str) and found.isascii() and found.isdigit() and len(found) < 20:
        return int(found)
    if isinstance(found, float) and found.is_integer():
        return int(found)
    return found if isinstance(found, int) and not isinstance(found, bool) else None


def flag(value: Any, *path: str | int, default: bool | None = None) -> bool | None:
    found = get(value, *path)
    if isinstance(found, str):
        return {"true": True, "false": False}.get(found.lower())
    return default if found is None else found if isinstance(found, bool) else None


def duration(value: Any, *path: str | int) -> timedelta | None:
    """None unless a Go duration is written there."""
    try:
        return parse_duration(text(value, *path) or "", days=False)
    except ValueError:
        return None


def hostname(value: Any, *path: str | int, default: str | None = None) -> str | None:
    found = text(value, *path, default=default)
    return _normal(found) if found else found


@lru_cache(maxsize=16384)
def _normal(name: str) -> str:
    try:
        return normalize_hostname(name)
    except ValueError:
        return name.lower()


def items(value: Any, *path: str | int) -> Iterator[tuple[KeyPath, Any]]:
    """Each item of a list, with its path."""
    found = get(value, *path)
    for index, item in enumerate(found if isinstance(found, list) else ()):
        yield (*path, index), item


def texts(value: Any, *path: str | int) -> list[str] | None:
    """None unless every item is known."""
    found = [text(item) for _, item in items(value, *path)]
    return None if get(value, *path) is UNKNOWN or None in found else cast(list[str], found)


class Manifest:
    """`partial` marks a patch, in which an absent field may have any value. `managed` marks one of certshift's own."""

    __slots__ = ("managed", "name", "namespace", "obj", "origin", "partial", "stack", "type")

    def __init__(
        self, obj: Obj, origin: Any = None, *, partial: bool = False, managed: bool = False, stack: str = ""
    ) -> None:
        self.obj, self.origin, self.partial, self.managed, self.stack = obj, origin, partial, managed, stack
        self.type = (text(obj, "apiVersion") or "").rpartition("/")[0], text(obj, "kind") or ""
        self.name = text(obj, "metadata", "name")
        # Helm charts and Pulumi put a namespace on objects that have none.
        self.namespace = "" if self.type[1] in _NO_NAMESPACE else text(obj, "metadata", "namespace", default="")
        """Empty if it is chosen when the manifest is applied, and None if it is unknown."""

    def default(self, value: T) -> T | None:
        """What an absent field means here."""
        return None if self.partial else value

    def same_object(self, other: "Manifest") -> bool:
        """Such as a patch and its target, or a base and an overlay."""
        named = self.name is not None and (self.type, self.name) == (other.type, other.name)
        return self is other or (named and (self.namespace == other.namespace or not self.namespace))

    def secret_bytes(self, key: str) -> tuple[KeyPath, bytes]:
        """Empty if it is absent, unknown or not base64."""
        if plain := text(self.obj, "stringData", key):
            return ("stringData", key), plain.encode(errors="replace")
        try:
            return ("data", key), base64.b64decode(text(self.obj, "data", key) or "")
        except ValueError:
            return ("data", key), b""

    def __str__(self) -> str:
        return f"{self.type[1]} {self.namespace + '/' if self.namespace else ''}{self.name or ''}".strip()


def grouped(pairs: Iterable[tuple[object, T]]) -> dict[object, list[T]]:
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return found


class Bundle:
    """The manifests that are judged together. What is not among them may still be on the cluster."""

    def __init__(self, manifests: Iterable[Manifest], *, applied_together: bool = False) -> None:
        self.applied_together = applied_together
        """Then all that have no namespace get the same one."""
        self.all = list(manifests)
        self._by_type = grouped((each.type, each) for each in self.all)
        self._by_name = grouped(((each.type, each.namespace, each.name), each) for each in self.all)
        self._indexes: dict[object, Any] = {}

    def of(self, *kinds: Kind) -> list[Manifest]:
        return [manifest for kind in kinds for manifest in self._by_type.get((kind.group, kind.name), ())]

    def named(self, kind: Kind, namespace: str | None, name: str | None) -> list[Manifest]:
        if namespace is None or name is None:
            return []
        return self._by_name.get(((kind.group, kind.name), namespace, name), [])

    def index(self, build: Callable[["Bundle"], T]) -> T:
        """Builds a look-up table once, so that no rule compares every pair of manifests."""
        if build not in self._indexes:
            self._indexes[build] = build(self)
        return cast(T, self._indexes[build])
