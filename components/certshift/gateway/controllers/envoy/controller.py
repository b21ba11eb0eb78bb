"""Envoy Gateway, as a move sees it."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from certshift.gateway.controllers.base import Way
from certshift.gateway.controllers.envoy import ingresses
from certshift.gateway.controllers.envoy.filters import filters_of, loses_host
from certshift.gateway.controllers.envoy.install import Install
from certshift.gateway.controllers.envoy.keys import key_would_be_refused
from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY, SECURITY_POLICY
from certshift.gateway.controllers.envoy.overlap import Overlaps
from certshift.gateway.controllers.envoy.patches import Patches
from certshift.gateway.controllers.envoy.policies import EnvoyPolicies
from certshift.gateway.controllers.envoy.port import Ports
from certshift.gateway.controllers.envoy.renewals import watch_secret
from certshift.gateway.controllers.envoy.rewrites import choose_rewrites
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Rewrites
from certshift.gateway.observe.topology import Listener, Parent, Route
from certshift.gateway.spec.api import ListenerSpec
from certshift.kube.kinds import CRD
from certshift.kube.objects import describe, dig
from certshift.kube.writes import Write
from certshift.planning import Hold, Wait
from certshift.values import parse_duration

_DEFAULT_DRAIN_SECONDS = 60


class EnvoyGateway:
    name = "Envoy Gateway"
    takes_port_whole = True
    policies = EnvoyPolicies()

    def __init__(self, view: GatewayView) -> None:
        self._view, self._cluster, self._overlaps = view, view.world.cluster, Overlaps(view)
        self._install, self._patches, self._ports = Install(view), Patches(view), Ports(view)

    def serves_gateway(self) -> bool:
        return self._install.is_envoy

    def unsupported(self) -> Hold | None:
        version = self._install.version
        if version is None or not (1, 0, 0) <= version < (1, 8, 2):
            return None
        cause = f"Envoy Gateway {'.'.join(map(str, version))} cannot be trusted with a ListenerSet beside a listener"
        return Hold("ControllerTooOld", cause, "upgrade to Envoy Gateway 1.8.4 or later")

    def peers(self) -> Sequence[Parent]:
        return self._peers

    @cached_property
    def _peers(self) -> list[Parent]:
        """Where the EnvoyProxy cannot be read, one published address tells as much."""
        view, merged = self._view, self._install.proxy_setting("mergeGateways")
        addresses = dig(view.gateway, "status", "addresses")
        return [
            parent
            for parent, other in view.topology.gateways.items()
            if parent != view.parent
            and other["spec"]["gatewayClassName"] == view.gateway["spec"].get("gatewayClassName")
            if merged or (addresses and dig(other, "status", "addresses") == addresses)
        ]

    def upkeep(self, move: Move) -> Sequence[Write]:
        return watch_secret(move, needed=self._misses_renewals)

    @cached_property
    def _misses_renewals(self) -> bool:
        """With no image tag to go by, the CRDs tell 1.9 from all that came before."""
        if (version := self._install.version) and version >= (1,):
            return version < (1, 8, 4)
        readable = self._cluster.can_list(CRD, None, SECURITY_POLICY.resource)
        known = readable and self._view.survey.can_target_sets(SECURITY_POLICY)
        return self._cluster.serves(CLIENT_TRAFFIC_POLICY) and not known

    def guard_would_lapse(self, move: Move, way: Way) -> Hold | None:
        ports = self._ports
        match way:
            case Way.TO_SET:
                hold = self._merging(move) or ports.leaving_would_change(move)
            case Way.BACK:
                hold = ports.return_would_change(move)
            case Way.TO_PLAINTEXT:
                hold = ports.removal_would_change(move)
        return hold or self._patches.would_miss(move)

    def deletion_would_spread(self, move: Move) -> Wait | Hold | None:
        going = [move.live_target] if move.app.siblings else move.topology.listeners[move.app.set_parent]
        holds = (self._ports.deletion_would_change(each) or self._patches.would_shift(each) for each in going if each)
        return next(filter(None, holds), None)

    def set_must_wait(self, move: Move) -> Wait | None:
        return self._ports.set_must_wait(move)

    def return_must_wait(self, move: Move) -> Wait | None:
        return self._ports.return_must_wait(move)

    def _merging(self, move: Move) -> Hold | None:
        survey = self._view.survey
        for kind, policy in (each for route in move.routes for each in survey.policies_on_route(route.obj)):
            if policy["spec"].get("mergeType") and not survey.can_target_sets(kind):
                return Hold(
                    "PolicyNotPortable",
                    f"{describe(policy)} has a mergeType, and Envoy Gateway 1.8 ignores it on a route under a "
                    "ListenerSet",
                    "add to it all that it gets from the Gateway's policy and drop mergeType in the same edit, "
                    "or upgrade to Envoy Gateway 1.9",
                )
        return None

    def would_degrade(self, move: Move) -> Hold | None:
        return key_would_be_refused(move) or self._overlaps.http2_would_be_lost(move)

    def return_would_degrade(self, moves: Sequence[Move]) -> dict[Move, Hold]:
        return self._overlaps.http2_lost_going_back(moves)

    def cannot_take_ingress(self, move: Move) -> Hold | None:
        return ingresses.policies_cannot_target_sets(move) or ingresses.neighbour_would_lose_http2(move)

    def ingress_warnings(self, move: Move) -> Iterable[str]:
        return ingresses.http2_warnings(move)

    def rewrites(self, move: Move) -> Rewrites:
        rewrites, version = choose_rewrites(move), self._install.version
        # A route that is not rewritten can be in the commits of several hosts at once.
        if (rewrites.unsafe or move.by_commit) and not move.shared and version and version >= (1, 9, 1):
            return Rewrites({}, done_without=True)
        return rewrites

    def loses_host(self, route: Route, listener: Listener) -> bool:
        return loses_host(self._view, route, listener, self._install.version)

    def guards_on(self, route: Route, listener: Listener) -> set[str]:
        return filters_of(self._view, route, listener)

    def anchor(self, listeners: Sequence[ListenerSpec], port: int) -> str | None:
        # Envoy names a port after its first listener.
        return next((each["name"] for each in listeners if each["port"] == port), None)

    def drain_seconds(self) -> float:
        timeout = self._install.proxy_setting("shutdown", "drainTimeout")
        return parse_duration(str(timeout)).total_seconds() if timeout else _DEFAULT_DRAIN_SECONDS
