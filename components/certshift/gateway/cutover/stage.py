"""What a stage is, and all that it may know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import NO_REWRITES, Rewrites
from certshift.gateway.steps.routes import Claims
from certshift.planning import Hold, Step, Wait


class Goal(Enum):
    """Where the stack wants a host."""

    LISTENER_SET = auto()
    GATEWAY = auto()
    PLAINTEXT = auto()


class CutoverOrder(Enum):
    """How a host changes listeners with no failed request. It is read from the cluster, and never stored."""

    DROP_HOSTNAMES = auto()
    """Each route serves only listeners for one exact host, so it can do without its hostnames meanwhile."""
    ADMIT_AT_SWITCH = auto()
    """The Gateway refuses the set until the write that removes the old listener."""
    MATCH_HOST = auto()
    """A route also serves a wildcard or hostless listener, so it matches on the `host` header meanwhile."""
    MATCH_HOST_AND_DRAIN = auto()
    """The source is a shared listener, which stays, and whose open connections must be ended."""
    KEEP_HOSTNAMES = auto()
    """No rewrite is safe, and the controller needs none: the set takes the routes once the old listener is gone."""
    END_CONFLICT = auto()
    """No rewrite is safe. If both listeners already claim the host, that does harm now, and is ended quickly."""
    NO_CUTOVER = auto()
    """No listener of the Gateway served the host."""


@dataclass(frozen=True)
class Schedule:
    """What the apps of one Gateway share in a round."""

    known: frozenset[str] = frozenset()
    """The labels of the stack's own apps."""
    together: frozenset[str] = frozenset()
    """Namespaces whose apps switch in the write that admits the namespace, or withdraws it."""
    not_yet: Mapping[Move, Wait | Hold] = field(default_factory=dict)
    """What keeps an app from going forward: a precondition, its wave, or a neighbour's rollback."""
    no_return: Mapping[Move, Hold] = field(default_factory=dict)
    """What keeps an app on its set."""
    no_room: Mapping[Move, Hold] = field(default_factory=dict)
    """Apps changing `tls` that would leave the Gateway with no listener, or with too many."""
    over_limit: Mapping[Move, Hold] = field(default_factory=dict)
    """Apps whose ACME order would pass a rate limit."""
    apart: frozenset[Move] = frozenset()
    """Apps whose listener cannot go in the write that admits their namespace, as only one of the two is Git's."""
    leads: Mapping[Move, Move] = field(default_factory=dict)
    """For an app that has switched in one write with many, the one whose witness route stands for it."""


@dataclass(frozen=True)
class Cutover:
    move: Move
    goal: Goal
    controller: Controller
    schedule: Schedule
    claimed: Claims
    """By the apps that were planned before this one."""

    @property
    def together(self) -> bool:
        move = self.move
        joins = move.namespace in self.schedule.together and move not in self.schedule.apart
        return joins and move.source_listener is not None and not move.shared

    @property
    def lead(self) -> Move | None:
        return self.schedule.leads.get(self.move)

    @cached_property
    def needed(self) -> Rewrites:
        """The rewrites that two admitted listeners take, safe or not."""
        return NO_REWRITES if self.together else self.controller.rewrites(self.move)

    @property
    def order(self) -> CutoverOrder:
        if self.move.source_listener is None:
            return CutoverOrder.NO_CUTOVER
        if self.together:
            return CutoverOrder.ADMIT_AT_SWITCH
        # Once the set has the host of a shared listener, the drain must follow, whatever the routes have become.
        if self.move.shared and (self.move.on_set or not self.needed.unsafe):
            return CutoverOrder.MATCH_HOST_AND_DRAIN
        if self.needed.done_without:
            return CutoverOrder.KEEP_HOSTNAMES
        if self.needed.unsafe:
            return CutoverOrder.END_CONFLICT
        return CutoverOrder.MATCH_HOST if self.needed.host_match else CutoverOrder.DROP_HOSTNAMES


@dataclass(frozen=True)
class Stage:
    name: str
    step: Callable[[Cutover], Step | None]
    """The next step, or None while what the stage is for holds."""
    says: Callable[[Cutover], str] = lambda _: ""
    """What the stage will do, for preview."""


Stages = tuple[Stage, ...]


def stage(
    name: str, says: Callable[[Cutover], str] = lambda _: ""
) -> Callable[[Callable[[Cutover], Step | None]], Stage]:
    return lambda step: Stage(name, step, says)
