"""The facts of one app on one Gateway, gathered once for the checks and steps that judge them."""

from functools import cached_property

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe.gateway import Site
from certshift.gateway.observe.topology import NAME_LABEL, Listener, Parent, Route, most_specific, within
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.spec.records import Origin, Plaintext, SetRecord
from certshift.kube.kinds import TLS_SECRET, Kind
from certshift.kube.objects import Obj, annotations_of, dig, labels_of, owner_reference
from certshift.planning import Hold


class Move:
    def __init__(self, app: AppIntent, site: Site) -> None:
        self.app, self.site = app, site
        self.world, self.topology, self.cluster = site.world, site.topology, site.world.cluster
        self.entry, self.hostname, self.namespace = app.entry, app.spec.hostname, app.spec.namespace
        self.labels = manifests.app_labels(app, self.world.stack)
        self.id = self.labels[manifests.APP_LABEL]
        self.set_parent = Parent(LISTENER_SET.name, self.namespace, app.name)
        self.set = self.made(LISTENER_SET, app.name)
        self.record = SetRecord.read(self.set) or SetRecord()
        self.plaintext: Plaintext | None = site.record.plaintext.get(self.plaintext_key)
        self.candidates = [
            listener
            for listener in self.topology.claims(site.parent, self.hostname, app.spec.port)
            if listener.parent == site.parent and listener.protocol == "HTTPS"
        ]

    def made(self, kind: Kind, name: str) -> Obj | None:
        """An object in the app's namespace, if this stack made it for this app."""
        found = self.cluster.get(kind, self.namespace, name)
        return found if found and self.owns(found) else None

    def owns(self, obj: Obj) -> bool:
        return self.labels.items() <= labels_of(obj).items()

    @property
    def plaintext_key(self) -> str:
        return f"{self.world.stack}/{self.namespace}/{self.app.name}"

    @property
    def stop(self) -> Hold | None:
        return self.world.stop(self.entry)

    def waited(self, reason: str) -> float:
        return self.world.waited(self.entry, reason)  # type: ignore[arg-type]

    @cached_property
    def port(self) -> int:
        if self.set:
            return self.topology.listeners[self.set_parent][0].port
        if self._saved_origin:
            return int(self._saved_origin.listener["port"])
        return self.app.spec.port or (self.candidates[0].port if len(self.candidates) == 1 else 443)

    @cached_property
    def old(self) -> Listener | None:
        """The host's own listener on the Gateway, if it is there now. It wins over the set's."""
        return next((listener for listener in self.candidates if listener.port == self.port), None)

    @property
    def on_set(self) -> bool:
        return self.set is not None and self.old is None

    @property
    def settled(self) -> bool:
        return self.on_set and self.record.moved_at is not None

    @property
    def admitted(self) -> bool:
        return self.topology.admits(self.site.parent, self.namespace)

    @property
    def together(self) -> bool:
        return self.namespace in self.site.together and self.source is not None and not self.shared

    @property
    def _saved_origin(self) -> Origin | None:
        return self.record.origin or (self.plaintext.origin if self.plaintext else None)

    @cached_property
    def shared(self) -> bool:
        """Whether the app comes from a listener that other hosts use too."""
        if self.old or self.source is None:
            return False
        return self._saved_origin.shared if self._saved_origin else True

    @cached_property
    def source(self) -> Listener | None:
        """The Gateway's listener that the app comes from, even once it is gone. None for a new app."""
        if self.old:
            return self.old
        if saved := self._saved_origin:
            live = (each for each in self.site.listeners if saved.shared and each.name == saved.listener["name"])
            return next(live, Listener(self.site.parent, self.site.parent, saved.listener))
        shared = None if self.set or self.plaintext else self.covering("HTTPS", self.port)
        if shared is None or shared.parent != self.site.parent:
            return None
        hosts = self.topology.virtual_hosts(shared)
        # A catch-all route does not make a host with a service or a route of its own an existing app.
        host = most_specific(self.hostname, hosts)
        return shared if host == self.hostname or (host and not self._has_own_route(shared)) else None

    def _has_own_route(self, shared: Listener) -> bool:
        spec = manifests.set_listener(self.app, self.port, {"namespaces": {"from": "All"}})
        waiting = self.topology.attached(Listener(self.set_parent, self.site.parent, spec))
        return self.app.spec.service is not None or not set(waiting) <= set(self.topology.attached(shared))

    def covering(self, protocol: str, port: int | None) -> Listener | None:
        """The wildcard or hostless listener that gets the host's requests when no listener names it."""
        found = {
            listener.hostname: listener
            for listener in reversed(self.site.shared_listeners)
            if listener.protocol == protocol and port in (None, listener.port) and listener.parent != self.set_parent
        }
        return found.get(most_specific(self.hostname, found) or "")

    @cached_property
    def target(self) -> Listener:
        """The set's listener, as it should be."""
        if self.settled or (self.on_set and not self.source):
            was = self.topology.listeners[self.set_parent][0].spec
            allowed = was.get("allowedRoutes") or {}
        elif self.source:
            was = self.source.spec
            allowed = self._carried(was.get("allowedRoutes") or {})
        else:
            was, allowed = {}, {"namespaces": {"from": "Same"}}
        spec = manifests.set_listener(self.app, self.port, allowed, dig(was, "tls", "options"))
        return Listener(self.set_parent, self.site.parent, spec)

    def _carried(self, allowed: Obj) -> Obj:
        """`Same` means the Gateway's namespace on a Gateway, and the set's on a set."""
        home = self.site.parent.namespace
        if (dig(allowed, "namespaces", "from") or "Same") != "Same":
            return allowed
        names = {"key": NAME_LABEL, "operator": "In", "values": sorted({home, self.namespace})}
        return allowed | {"namespaces": {"from": "Selector", "selector": {"matchExpressions": [names]}}}

    @cached_property
    def routes(self) -> list[Route]:
        """Every route that serves the host on the old listener or names the new one."""
        found = self._source_routes() + self.topology.attached(self.target)
        found += [route for route in self.topology.masked if self.masks(route)]
        return [route for _, route in sorted({route.key: route for route in found}.items()) if not route.is_solver]

    def _source_routes(self) -> list[Route]:
        if self.source is None:
            return []
        if self.shared:
            hosts = self.topology.virtual_hosts(self.source)
            routes = hosts.get(most_specific(self.hostname, hosts) or "", [])
            # Once the app's own routes have left, a catch-all is the best match there. It never served the host.
            if self.hostname not in hosts and (saved := self._saved_origin):
                routes = [route for route in routes if route.key in saved.parents]
        else:
            routes = self.topology.attached(self.source)
        if not self.settled:
            return routes
        # After the move, only a route that asks for this host or this listener by name is the app's.
        return [
            route
            for route in routes
            if self.hostname in route.hostnames
            or (not self.shared and any(ref.get("sectionName") == self.source.name for ref in route.parents))
        ]

    def masks(self, route: Route) -> bool:
        return route.record is not None and (route.record.stack, route.record.app) == (self.world.stack, self.id)

    @property
    def under_way(self) -> bool:
        return not self.settled and (self.set is not None or any(map(self.masks, self.routes)))

    @cached_property
    def origin(self) -> Origin | None:
        """All that going back needs."""
        saved = self._saved_origin
        if self.source is None or (saved and not self.old):
            return saved
        parents = dict(saved.parents) if saved else {}
        for route in self.routes:
            if refs := [ref for ref in route.parents if self.source.named_by(ref, route.namespace)]:
                parents[route.key] = refs
        names = self.site.first_order
        return Origin(
            listener=self.source.spec,
            shared=self.shared,
            after=() if self.shared else tuple(names[: names.index(self.source.name)]),
            parents=parents,
            certificate=None if self.shared else self._saved_certificate(self.source),
        )

    def _saved_certificate(self, listener: Listener) -> Obj | None:
        found = self.site.survey.certificate_of(*listener.secrets[0]) if listener.secrets else None
        if found is None:
            return None
        annotations = {key: value for key, value in annotations_of(found).items() if "last-applied" not in key}
        metadata = {key: found["metadata"].get(key) for key in ("name", "namespace", "labels", "ownerReferences")}
        metadata = {key: value for key, value in (metadata | {"annotations": annotations}).items() if value}
        return {
            "apiVersion": CERTIFICATE.api_version,
            "kind": CERTIFICATE.name,
            "metadata": metadata,
            "spec": found["spec"],
        }

    def secret_of(self, listener: Listener | None) -> Obj | None:
        return self.cluster.get(TLS_SECRET, *listener.secrets[0]) if listener and listener.secrets else None

    @property
    def live_target(self) -> Listener | None:
        return self.topology.listeners[self.set_parent][0] if self.set else None

    @cached_property
    def owner(self) -> Obj | None:
        """The reference to the app's `owner`, if it has one and that exists."""
        owner = self.app.spec.owner
        kind = self.site.survey.kind(owner.api_version, owner.kind) if owner else None
        found = self.cluster.get(kind, self.namespace, owner.name) if owner and kind else None
        return owner_reference(found) if found else None

    @property
    def metadata(self) -> Obj:
        return {"labels": self.labels, "ownerReferences": [self.owner] if self.owner else None}

    @property
    def probe_hostname(self) -> str:
        return self.hostname.replace("*", "certshift-probe")

    def takes(self, host: str) -> bool:
        """Whether the set's listener takes this host of a route from the Gateway's listeners on its port."""
        return host == self.hostname or (not self.shared and within(host, self.hostname))
