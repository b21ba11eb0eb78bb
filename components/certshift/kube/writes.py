"""Guarded writes, as data. Each applies only to the version of the object that the planner saw."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, contains, without_nulls


@dataclass(frozen=True)
class Create:
    kind: Kind
    obj: Obj = field(repr=False)


@dataclass(frozen=True)
class Patch:
    """A JSON merge patch: None removes a key, and a list is replaced whole. An unknown field is refused."""

    kind: Kind
    obj: Obj = field(repr=False)
    changes: Obj = field(repr=False)
    subresource: str = ""


@dataclass(frozen=True)
class Delete:
    kind: Kind
    obj: Obj = field(repr=False)


Write = Create | Patch | Delete


def manifest(kind: Kind, namespace: str | None, name: str, metadata: Obj | None = None, **body: object) -> Obj:
    place = {"name": name, "namespace": namespace} if kind.namespaced else {"name": name}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": place | (metadata or {}), **body}


def annotate(kind: Kind, obj: Obj, annotations: Mapping[str, str | None]) -> Patch:
    return Patch(kind, obj, {"metadata": {"annotations": annotations}})


def ensure(kind: Kind, live: Obj | None, wanted: Obj) -> list[Write]:
    """The write, if any, after which the object has all that `wanted` says. None in `wanted` removes a key."""
    if live is None:
        return [Create(kind, without_nulls(wanted))]
    return [] if contains(live, wanted) else [Patch(kind, live, wanted)]
