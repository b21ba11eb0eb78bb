"""How a subject tells the loop about itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from certshift.planning.intent import Intent, Need
from certshift.planning.inventory import Item
from certshift.planning.steps import Decision
from certshift.planning.world import RotationStep, World

Planner = Callable[[World], Iterable[Decision]]


def _nothing(world: World) -> Iterable[Decision]:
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
