"""What a move must know of the Gateway's controller. The Gateway API leaves all of this open."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites
from certshift.gateway.observe.topology import Parent
from certshift.gateway.spec.api import ListenerSpec
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj
from certshift.kube.writes import Write
from certshift.planning import Hold


class Controller(Protocol):
    """The controller of one Gateway, for one round."""

    name: str

    def serves_gateway(self) -> bool: ...

    def unsupported(self) -> Hold | None:
        """Whether this controller, or this version of it, cannot be trusted with any move."""

    def peers(self) -> Sequence[Parent]:
        """The other Gateways whose listeners share this one's address."""

    def upkeep(self, move: Move) -> Sequence[Write]:
        """What makes the controller serve the set's Secret once it is renewed, and goes when the set does."""

    def guard_would_lapse(self, move: Move) -> Hold | None:
        """A policy that stops working under a set, although it is not aimed at the old listener."""

    def would_degrade(self, move: Move) -> Hold | None:
        """What clients would lose by the new listener, such as HTTP/2."""

    def rewrites(self, move: Move) -> Rewrites:
        """How the routes must read to keep serving while two listeners claim the host."""

    def referent(self, policy: Kind, key: str, ref: Obj) -> str | None:
        """The kind that a reference in a policy leads to, if a ReferenceGrant lets it cross namespaces."""

    def reads_config_map(self, policy: Kind, ref: Obj) -> bool:
        """Whether a reference that cannot cross namespaces is served as well by a copy of its ConfigMap."""

    def anchor(self, listeners: Sequence[ListenerSpec], port: int) -> str | None:
        """The listener that cannot go, or be put behind another, without draining the whole port."""

    def drain_seconds(self) -> float:
        """How long the proxy keeps the open connections of a listener that has changed."""

    def app_warnings(self, move: Move) -> Iterable[str]: ...
