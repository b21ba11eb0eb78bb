"""How a subject tells the loop about itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from certshift.kube.kinds import Kind
from certshift.planning.intent import Intent, Need
from certshift.planning.inventory import Item
from certshift.planning.marks import Marked
from certshift.planning.steps import Decision
from certshift.planning.world import RotationStep, World

Planner = Callable[[World], Iterable[Decision]]


def _nothing(world: World) -> Iterable[Decision]:
    return ()


def _none(intents: Sequence[Intent], world: World) -> tuple[()]:
    return ()


@dataclass(frozen=True)
class Subject:
    """A run has three phases, each to its end: `put_back`, `converge`, `remove`.

    `converge` plans `world.wanted`, and the other two plan `world.dropped`. A hold from either of those fails the
    run, so give it at first sight, before any write.
    """

    intents: tuple[type[Intent], ...]
    needs: Callable[[Any, World], Iterable[Need]]
    """Of one intent. Checked before any write."""
    inventory: Callable[[World], Iterable[Item]]
    """For `status`, the certificates of all wanted entries. They share one pass over the cluster."""
    converge: Planner
    put_back: Planner = _nothing
    remove: Planner = _nothing
    found_needs: Callable[[World], Iterable[Need]] | None = None
    """Needs that show only on the cluster, asked for once the intents' own are met."""
    rotation_step: RotationStep | None = None
    marked: Callable[[Sequence[Intent], World], Iterable[Marked]] = _none
    """For export and release: these entries' objects, beyond those that their manifests name or share a label with."""
    let_go: Callable[[Sequence[Intent], World], Iterable[Decision]] = _none
    """What must happen, or stands in the way, before these entries' marks come off."""
    keeps_marks: tuple[Kind, ...] = ()
    """Kinds whose pods restart when a mark comes off. One that the stack did not make keeps them."""
