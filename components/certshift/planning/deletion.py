"""Deleting what this stack made for an entry."""

from collections.abc import Callable, Iterable

from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe, is_deleting, labels_of
from certshift.kube.writes import Delete
from certshift.planning.records import is_ours
from certshift.planning.steps import Act
from certshift.planning.world import World


def made_for(label: str, value: str, kind: Kind, namespace: str, world: World) -> list[Obj]:
    """This stack's objects that carry an entry's label, and are not being deleted already."""
    return [
        obj
        for obj in world.cluster.list(kind, namespace if kind.namespaced else None)
        if labels_of(obj).get(label) == value and is_ours(obj, world.stack) and not is_deleting(obj)
    ]


def delete_first(reason: str, kinds: Iterable[Kind], find: Callable[[Kind], list[Obj]], why: str = "") -> Act | None:
    """One kind at a time, in this order: cert-manager makes a Secret again while its Certificate exists."""
    for kind in kinds:
        if found := find(kind):
            return Act(reason, f"Deleting {', '.join(map(describe, found))}{why}", [Delete(kind, obj) for obj in found])
    return None
