"""The facts of one host of an app, gathered once a round for the checks and steps that judge them."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import covers
from certshift.gateway.observe.admission import allow_names
from certshift.gateway.observe.app import AppView
from certshift.gateway.observe.certificates import Place, Served, Serving, Slot, chosen_for, slots_of
from certshift.gateway.observe.ingress import Ingresses
from certshift.gateway.observe.ownership import Git
from certshift.gateway.observe.source import OwnListener, SharedListener, Source
from certshift.gateway.observe.topology import Listener, Route, most_specific
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import LISTENER_SET, OWN_CONFIG_MAP
from certshift.gateway.spec.manifests import Host
from certshift.gateway.spec.records import HostRecord, Origin, Plaintext
from certshift.kube.objects import Obj, dig, is_true
from certshift.planning import Hold, Reason, Step
from certshift.values import short_hash


class Phase(Enum):
    """Where a move stands. It is read from the cluster, and never stored."""

    NEW = auto()
    """Nothing serves the host."""
    ON_GATEWAY = auto()
    """Its source serves it, and there is no set."""
    PREPARED = auto()
    """The set exists, and loses to the host's own listener or waits for the commit that admits it."""
    SWITCHED = auto()
    """The set has the host, and that has yet to be proven."""
    SETTLED = auto()
    """The set was seen to serve."""
    SET_LOST = auto()
    """The host had moved, and its set is gone, as when its namespace was deleted."""
    ON_INGRESS = auto()
    """It has `fromIngress`, and has not yet been seen to serve with its Ingresses gone."""
    PLAINTEXT = auto()
    """The Gateway has a record of `tls: disabled` for it."""


_NOTHING_KEPT = HostRecord()


class Move:
    def __init__(self, app: AppView, host: Host) -> None:
        self.app, self.host, self.intent, self.view = app, host, app.intent, app.view
        self.world, self.topology, self.cluster = app.view.world, app.view.topology, app.view.world.cluster
        self.entry, self.hostname, self.namespace = app.intent.entry, host.hostname, app.namespace
        self.record = app.record
        self.plaintext_key = f"{self.world.stack}/{self.namespace}/{self.intent.host_name}"
        self.git = Git(app.intent, app.view)
        self.plaintext: Plaintext | None = self.view.record.plaintext.get(self.plaintext_key)
        self._saved = self.record.origin or (self.plaintext.origin if self.plaintext else None)
        home, place = self.view.parent.namespace, f"{self.view.parent.name}/{self.hostname}:{host.port or 443}"
        self.kept_name = f"certshift-host-{short_hash(place)}"
        readable = self.cluster.can_list(OWN_CONFIG_MAP, home)
        self.kept_in = self.cluster.get(OWN_CONFIG_MAP, home, self.kept_name) if readable else None
        self.kept = HostRecord.read(self.kept_in) or _NOTHING_KEPT
        self.candidates = [
            listener
            for listener in self.topology.claims(self.view.parent, self.hostname, host.port)
            if listener.parent == self.view.parent and listener.protocol == "HTTPS"
        ]

    @property
    def phase(self) -> Phase:
        if self.plaintext:
            return Phase.PLAINTEXT
        if self.on_ingress:
            return Phase.ON_INGRESS
        if self.on_set:
            return Phase.SETTLED if self.settled else Phase.SWITCHED
        if self.app.set:
            return Phase.PREPARED
        if self.set_lost:
            return Phase.SET_LOST
        return Phase.ON_GATEWAY if self.source else Phase.NEW

    @cached_property
    def set_lost(self) -> bool:
        origin = self.kept.origin
        if origin is None or self.app.set or self.plaintext or self.old:
            return False
        namesake = self.app.holder is None and self.cluster.get(LISTENER_SET, self.namespace, self.intent.name)
        if namesake or self.topology.claims(self.view.parent, self.hostname, self.port):
            return False  # It is another app's, or another stack's.
        shared = self.covering("HTTPS", self.port) if origin.shared else None
        return not (shared and self._is_served_on(shared))

    @cached_property
    def name_reused(self) -> bool:
        """The old listener's name has gone to another host, so what names it is not this app's."""
        origin = None if self.old else self.kept.origin if self.set_lost else self._saved
        if origin is None:
            return False
        was, since = origin.listener, self.record.moved_at
        left = self.view.former_listeners.get(was["name"], [])
        later = [each.origin.listener for each in left if each.origin and since and (each.moved_at or since) >= since]
        named = [each.spec for each in self.view.listeners if each.name == was["name"]]
        others = ((each.get("hostname"), each["port"]) != (was.get("hostname"), was["port"]) for each in named + later)
        return bool(self.kept.name_reused) or any(others)

    @property
    def on_ingress(self) -> bool:
        return bool(self.intent.spec.from_ingress) and not (self.plaintext or self._saved or self.record.moved_at)

    @cached_property
    def ingresses(self) -> Ingresses:
        return Ingresses(self.app)

    @property
    def on_set(self) -> bool:
        return self.app.set is not None and self.old is None and not self.waits_for_admission

    @property
    def waits_for_admission(self) -> bool:
        """With no listener to remove, the commit that admits the namespace is the switch."""
        return self.git.has_gateway and not self.admitted and (self.shared or self.source is None)

    @cached_property
    def by_commit(self) -> bool:
        return self.git.has_gateway or any(self.git.tool(route.obj) for route in self.routes)

    @property
    def settled(self) -> bool:
        return self.on_set and self.record.moved_at is not None

    @property
    def under_way(self) -> bool:
        return not self.settled and (self.app.set is not None or self.has_rewrites)

    @property
    def admitted(self) -> bool:
        return self.topology.admits(self.view.parent, self.namespace)

    @property
    def stop(self) -> Hold | None:
        return self.world.stop(self.entry)

    @property
    def last_step(self) -> Step | None:
        """In this run."""
        last = self.world.last_decision(self.entry)
        return last.step if last else None

    def follows(self, reason: Reason) -> bool:
        return self.last_step is not None and self.last_step.reason == reason

    def follows_within(self, reason: Reason, seconds: float) -> bool:
        """Whether its last step had this reason, and the reason is younger than this."""
        return self.follows(reason) and self.waited(reason) < seconds

    def was_refused(self, reason: Reason) -> bool:
        """Whether the API server refused a write with this reason in this run."""
        return (self.entry, reason) in self.world.memory.refused

    def waited(self, reason: Reason) -> float:
        return self.world.waited(self.entry, reason)

    def lasted(self, step: Step) -> float:
        return self.world.lasted(self.entry, step)

    @cached_property
    def port(self) -> int:
        if self.live_target:
            return self.live_target.port
        if saved := self._saved or (None if self.candidates else self.kept.origin):
            return saved.listener["port"]
        return self.host.port or (self.candidates[0].port if len(self.candidates) == 1 else 443)

    @cached_property
    def old(self) -> Listener | None:
        """The host's own listener on the Gateway, if it is there now. It wins over the set's."""
        return next((listener for listener in self.candidates if listener.port == self.port), None)

    @cached_property
    def source(self) -> Source | None:
        """None for a new app."""
        view, saved = self.view, self.kept.origin if self.set_lost else self._saved
        if self.old:
            return OwnListener(view, self.old, self.hostname, saved, present=True)
        if saved:
            gone = Listener(view.parent, view.parent, saved.listener)
            if not saved.shared:
                return OwnListener(view, gone, self.hostname, saved, present=False)
            return SharedListener(view, next(filter(gone.is_, view.listeners), gone), self.hostname, saved)
        if self.on_ingress:
            return self.ingresses
        shared = None if self.app.set or self.plaintext else self.covering("HTTPS", self.port)
        return SharedListener(view, shared, self.hostname, None) if shared and self._is_served_on(shared) else None

    @cached_property
    def source_listener(self) -> Listener | None:
        return self.source.listener if self.source else None

    @cached_property
    def shared(self) -> bool:
        return isinstance(self.source, SharedListener)

    def _is_served_on(self, shared: Listener) -> bool:
        host = most_specific(self.hostname, self.topology.virtual_hosts(shared))
        if shared.parent != self.view.parent or host is None:
            return False
        # A catch-all route does not make a host with a service or a route of its own an existing app.
        return host == self.hostname or not self.has_own_route(shared)

    def has_own_route(self, shared: Listener) -> bool:
        waiting = self.topology.attached(self._set_listener({"namespaces": {"from": "All"}}))
        return bool(self.intent.spec.service or self.on_ingress) or not set(waiting) <= set(
            self.topology.attached(shared)
        )

    def covering(self, protocol: str, port: int | None) -> Listener | None:
        """The wildcard or hostless listener that gets the host's requests when no listener names it."""
        found = {
            each.hostname: each
            for each in reversed(self.view.shared_listeners)
            if each.protocol == protocol and port in (None, each.port) and each.parent != self.app.set_parent
        }
        return found.get(most_specific(self.hostname, found) or "")

    @cached_property
    def live_target(self) -> Listener | None:
        """The host's listener on the set, as it is."""
        return min(self.app.own_listeners, key=lambda each: each.name != self.host.listener, default=None)

    @cached_property
    def target(self) -> Listener:
        """The host's listener on the set, as it should be."""
        secrets = [slot.place for slot in self.certificates]
        if self.on_ingress and len(self.ingresses.namespaces) > 1:
            return self._set_listener(allow_names(self.ingresses.namespaces), None, secrets)
        if self.live_target and (self.settled or not self.source_listener):
            was = self.live_target.spec
            return self._set_listener(was.get("allowedRoutes") or {}, dig(was, "tls", "options"), secrets)
        if self.source_listener:
            was = self.source_listener.spec
            return self._set_listener(
                self._carried(was.get("allowedRoutes") or {}), dig(was, "tls", "options"), secrets
            )
        return self._set_listener({"namespaces": {"from": "Same"}}, None, secrets)

    def _set_listener(self, allowed: Obj, options: Obj | None = None, secrets: Sequence[Place] = ()) -> Listener:
        # Routes and policies may name the listener of a set that was handed over.
        host = self.host._replace(listener=self.live_target.name) if self.live_target else self.host
        spec = manifests.set_listener(self.intent, host, self.port, allowed, options, secrets)
        return Listener(self.app.set_parent, self.view.parent, spec)

    @property
    def hosts(self) -> list["Move"]:
        """The moves of all the app's hosts."""
        return [self._others.get(hostname, self) for hostname in self.intent.hostnames]

    @cached_property
    def _others(self) -> dict[str, "Move"]:
        others = (self.intent.for_host(hostname) for hostname in self.intent.hostnames if hostname != self.hostname)
        return {each.spec.hostname: Move(AppView(each, self.view), each.host) for each in others}

    @cached_property
    def serving(self) -> Serving:
        """The certificates that the host's clients get now."""
        if self.on_set and self.live_target:
            found = [Served.at(place, self.cluster) for place in self.live_target.secrets]
        elif self.set_lost and self.kept.origin:
            own = [
                (self.namespace, name)
                for name in self.intent.issued_names
                if self.intent.issuer and self.app.made(CERTIFICATE, name)
            ]
            old = list(self.kept.origin.certificates_by_secret)
            found = [Served.at(place, self.cluster) for place in own or old]
        else:
            found = chosen_for(self.hostname, self.source.secrets if self.source else (), self.cluster)
        return Serving(
            self.hostname, found, self.on_set, self.shared and not self.on_set, self._saved or self.kept.origin
        )

    @cached_property
    def certificates(self) -> list[Slot]:
        served = [each.serving for each in self.hosts]
        return slots_of(self.app, self.serving, min(served, key=lambda each: (not each.on_set, not each.certificates)))

    def _carried(self, allowed: Obj) -> Obj:
        """`Same` means the Gateway's namespace on a Gateway, and the set's on a set."""
        if (dig(allowed, "namespaces", "from") or "Same") != "Same":
            return allowed
        return allowed | allow_names(sorted({self.view.parent.namespace, self.namespace}))

    @cached_property
    def routes(self) -> list[Route]:
        """Every route that serves the host at its source or names the set."""
        found = self.source.routes(settled=self.settled or self.set_lost) if self.source else []
        found = [route for route in found if not self.name_reused or self.hostname in route.hostnames]
        found += self.topology.attached(self.target)
        found += [route for route in self.topology.rewritten_for.get(self.app.id, ()) if self.rewrote(route)]
        return [route for _, route in sorted({route.key: route for route in found}.items()) if not route.is_solver]

    def rewrote(self, route: Route) -> bool:
        return route.record is not None and route.record.stack == self.world.stack and self.app.id in route.record.hosts

    @property
    def has_rewrites(self) -> bool:
        return any(map(self.rewrote, self.routes))

    @cached_property
    def origin(self) -> Origin | None:
        origin = self.source.origin(self.routes) if self.source else None
        names = () if self.on_set else next((each.names for each in self.serving.certificates), ())
        return (
            origin.model_copy(update={"certified": names})
            if origin and names and not covers(names, self.hostname)
            else origin
        )

    @property
    def is_being_issued(self) -> bool:
        found = (self.app.made(CERTIFICATE, slot.place[1]) for slot in self.certificates if slot.wanted)
        return any(certificate and not is_true(certificate, "Ready") for certificate in found)

    @property
    def probe_hostname(self) -> str:
        return self.hostname.replace("*", "certshift-probe")
