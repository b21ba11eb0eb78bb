"""All listeners on a port share one socket, which Envoy Gateway sets up by the first one's ClientTrafficPolicy."""

from functools import cache

from certshift.gateway.controllers.envoy.kinds import CLIENT_TRAFFIC_POLICY
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec.intents import AppIntent
from certshift.kube.objects import Obj, describe, dig
from certshift.planning import Hold, Reason, Wait
from certshift.planning.reasons import ASIDE

SOCKET_SETTINGS = (
    *("tcpKeepalive", "connection.bufferLimit", "connection.maxAcceptPerSocketEvent"),
    *("timeout.tcp.connectionInspectionTimeout", "tls.fingerprints"),
)
_AGE_STEP_SECONDS = 1
"""A creationTimestamp has whole seconds, and sets of one age go by name."""
_PATIENCE_SECONDS = 10


class Ports:
    def __init__(self, view: GatewayView) -> None:
        self._view = view
        self._first_unlike = cache(self._find_unlike)

    def leaving_would_change(self, move: Move) -> Hold | None:
        """Apps leave in any order, so the last listener that has the port's settings stays until another has them."""
        unlike = self._first_unlike(move.port) if move.old else None
        if unlike is None:
            return None
        order = self._view.on_port(move.port)
        *earlier, last = order[: order.index(unlike)]
        apps = self._view.world.wanted(AppIntent)
        leaving = {app.spec.hostname for app in apps if app.spec.attach != "gateway" or app.spec.tls == "disabled"}
        if not last.is_(move.old) or any(each.hostname not in leaving for each in earlier):
            return None
        return self._hold(last, unlike)

    def set_must_wait(self, move: Move) -> Wait | None:
        """The oldest set is the port's first once the Gateway's listeners have left, so it needs their settings."""
        view, world = self._view, self._view.world
        if move.old is None or move.app.set or self._first_unlike(move.port) is None:
            return None
        order = view.on_port(move.port)
        settings = self._settings(order[0])
        if self._settings(move.old) == settings or move.waited(Reason.SET_IN_LINE) > _PATIENCE_SECONDS:
            return None
        sets = view.topology.sets[view.parent]
        if sets := [each for each in sets if any(one["port"] == move.port for one in each["spec"]["listeners"])]:
            waits = all(world.since_written(each) < _AGE_STEP_SECONDS for each in sets)
        else:
            alike = {each.hostname for each in order if each.parent == view.parent and self._settings(each) == settings}
            ahead = (world.last_decision(app.entry) for app in world.wanted(AppIntent) if app.spec.hostname in alike)
            waits = any(each and each.pending and each.step.reason not in ASIDE for each in ahead)
        words = f"a ListenerSet with the socket settings of port {move.port} is made first"
        return Wait(Reason.SET_IN_LINE, words) if waits else None

    def return_would_change(self, move: Move) -> Hold | None:
        """Unless another app goes back too, whose listener can come first."""
        first = self._displaced(move)
        if first is None or move.source_listener is None:
            return None
        view, world = self._view, self._view.world
        staying = {app.spec.hostname for app in world.wanted(AppIntent) if app.spec.attach != "gateway"}
        going = {app.spec.hostname for app in (*world.wanted(AppIntent), *world.dropped(AppIntent))} - staying
        origins = (each.origin for records in view.former_listeners.values() for each in records if each.origin)
        others = (Listener(view.parent, view.parent, each.listener) for each in origins)
        alike = (each for each in others if each.port == move.port and self._settings(each) == self._settings(first))
        return None if any(each.hostname in going for each in alike) else self._hold(first, move.source_listener)

    def return_must_wait(self, move: Move) -> Wait | None:
        words = f"a listener with the socket settings of port {move.port} returns first"
        return Wait(Reason.NEXT_WAVE, words) if self._displaced(move) else None

    def _displaced(self, move: Move) -> Listener | None:
        """A listener returns behind the Gateway's first on the port. If there is none, it comes before every set's."""
        order, source = self._view.on_port(move.port), move.source_listener
        if not order or source is None or order[0].parent == self._view.parent:
            return None
        return order[0] if self._settings(order[0]) != self._settings(source) else None

    def removal_would_change(self, move: Move) -> Hold | None:
        return (move.live_target and self._going_would_change(move.live_target)) or self.leaving_would_change(move)

    def deletion_would_change(self, listener: Listener) -> Wait | Hold | None:
        hold, unlike = self._going_would_change(listener), self._first_unlike(listener.port)
        if hold and unlike and self._is_dropped(unlike):
            return Wait(Reason.NEXT_WAVE, f"deleted after {unlike}, which has other socket settings")
        return hold

    def _is_dropped(self, listener: Listener) -> bool:
        dropped = {app.spec.hostname for app in self._view.world.dropped(AppIntent)}
        return listener.parent != self._view.parent and listener.hostname in dropped

    def _going_would_change(self, listener: Listener) -> Hold | None:
        """For one that gets no successor. Those ahead of it may go in the same round."""
        unlike = self._first_unlike(listener.port)
        if unlike is None:
            return None
        order = self._view.on_port(listener.port)
        *earlier, last = order[: order.index(unlike)]
        plain = {app.spec.hostname for app in self._view.world.wanted(AppIntent) if app.spec.tls == "disabled"}
        going = (each.hostname in plain or self._is_dropped(each) for each in earlier)
        return self._hold(last, unlike) if last.is_(listener) and all(going) else None

    def _find_unlike(self, port: int) -> Listener | None:
        order = self._view.on_port(port) if self._any_settings() else []
        return next((each for each in order[1:] if self._settings(each) != self._settings(order[0])), None)

    def _any_settings(self) -> bool:
        policies = self._view.world.cluster.list(CLIENT_TRAFFIC_POLICY)
        return any(dig(each, "spec", *path.split(".")) is not None for each in policies for path in SOCKET_SETTINGS)

    def _settings(self, listener: Listener) -> Obj:
        policy = self._view.governing(CLIENT_TRAFFIC_POLICY, listener)
        return {path: dig(policy, "spec", *path.split(".")) for path in SOCKET_SETTINGS}

    def _hold(self, first: Listener, successor: Listener) -> Hold:
        now, then = self._settings(first), self._settings(successor)
        fields = ", ".join(path for path in SOCKET_SETTINGS if now[path] != then[path])
        policy = self._view.governing(CLIENT_TRAFFIC_POLICY, successor)
        where = (
            f"a ClientTrafficPolicy for that listener{f' that is otherwise like {describe(policy)}' if policy else ''}"
        )
        # The listeners of all sets have one name.
        heir, giver = (
            each.name if each.parent == self._view.parent else f"{each.name} of {each.parent}"
            for each in (successor, first)
        )
        return Hold(
            "PortWouldChange",
            f"The socket of port {first.port} has the {fields} of {first}, and would get that of {successor}. That "
            "changes it for every host on the port, and can fail their requests",
            f"give listener {heir} the same {fields} as {giver}, in {where}. It has no effect there "
            "until that listener is the port's first",
        )
