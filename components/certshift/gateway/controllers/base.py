"""What a move must know of the Gateway's controller. The Gateway API leaves all of this open."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites
from certshift.gateway.observe.topology import Listener, Parent, Route
from certshift.gateway.spec.api import ListenerSpec
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj
from certshift.kube.writes import Write
from certshift.planning import Hold, Wait


class Way(Enum):
    TO_SET = auto()
    BACK = auto()
    TO_PLAINTEXT = auto()


class Reference(NamedTuple):
    """A field of a policy that names another object."""

    kind: str
    """Unless the field says another."""
    local: bool = False
    """It has no `namespace`, so no ReferenceGrant can help."""


class PolicyRules(Protocol):
    """What a controller makes of its own kinds of policy."""

    def references(self, kind: Kind) -> Mapping[str, Reference]:
        """By path in the spec."""

    def is_free_form(self, kind: Kind, path: str) -> bool: ...

    def cannot_be_copied(self, kind: Kind, original: Obj, *, shared: bool) -> str:
        """Why two of it would not act as one. It is `shared` if it stays in use for other hosts."""

    def keeps_sessions(self, policy: Obj) -> bool: ...

    def judges_outranked(self, kind: Kind) -> bool:
        """Whether it finds the faults of a policy that a nearer one keeps from applying."""

    def may_serve_untried(self, kind: Kind, before: Obj, after: Obj) -> bool:
        """Whether no request would get past a guard, were this edit of a spec written, refused and undone."""

    def guards_in(self, kind: Kind, policy: Obj) -> Obj:
        """The fields of its spec that a connection meets only if they were in force when it was opened."""

    def would_be_missed(self, kind: Kind, before: Obj, after: Obj) -> bool:
        """Whether an open connection would lose the guards of one policy, and lack those of the next."""

    def may_answer_with_errors(self, policy: Obj) -> bool:
        """Whether a 5xx may be this policy's way to keep a request out."""

    def needs_tls(self, kind: Kind, policy: Obj | None) -> str:
        """The field, if any, that checks clients in the handshake."""

    def apart_from_tls(self, kind: Kind, spec: Obj) -> Obj: ...

    def would_shut_out(self, move: Move, kind: Kind, policy: Obj) -> str:
        """Why clients could not connect to the host's set under this policy, where no trial would show it."""


class Controller(Protocol):
    """The controller of one Gateway, for one round."""

    name: str
    takes_port_whole: bool
    """Whether the proxy takes all the listeners of a port in one update, or none."""

    @property
    def policies(self) -> PolicyRules: ...

    def serves_gateway(self) -> bool: ...

    def unsupported(self) -> Hold | None:
        """Whether this controller, or this version of it, cannot be trusted with any move."""

    def peers(self) -> Sequence[Parent]:
        """The other Gateways whose listeners share this one's address."""

    def upkeep(self, move: Move) -> Sequence[Write]:
        """What makes the controller serve the set's Secret once it is renewed, and goes when the set does."""

    def guard_would_lapse(self, move: Move, way: Way) -> Hold | None:
        """A policy whose effect changes with the host's listener, although it is not aimed at that."""

    def deletion_would_spread(self, move: Move) -> Wait | Hold | None:
        """What other hosts would lose when this one's listener goes, with no other in its place."""

    def set_must_wait(self, move: Move) -> Wait | None:
        """Whether another app's ListenerSet must be older than this one's."""

    def return_must_wait(self, move: Move) -> Wait | None:
        """Whether another app's listener must be back on the Gateway before this one's."""

    def would_degrade(self, move: Move) -> Hold | None:
        """What clients would lose by the new listener, such as HTTP/2."""

    def return_would_degrade(self, moves: Sequence[Move]) -> dict[Move, Hold]:
        """What clients would lose once all these hosts are on their old listeners again."""

    def cannot_take_ingress(self, move: Move) -> Hold | None:
        """Why it could not serve the host as its Ingresses do, or not without harm to another."""

    def ingress_warnings(self, move: Move) -> Iterable[str]: ...

    def rewrites(self, move: Move) -> Rewrites:
        """How the routes must read to keep serving while two listeners claim the host."""

    def loses_host(self, route: Route, listener: Listener) -> bool:
        """Whether a second listener with the same hostname keeps the route, as it reads, off this one."""

    def guards_on(self, route: Route, listener: Listener) -> set[str]:
        """The route's guards there that a connection lacks if it was opened while no route had them."""

    def anchor(self, listeners: Sequence[ListenerSpec], port: int) -> str | None:
        """The listener that cannot go, or be put behind another, without draining the whole port."""

    def drain_seconds(self) -> float:
        """How long the proxy keeps the open connections of a listener that has changed."""
