"""The Ingresses that serve a host before its ListenerSet does, and what certshift has made of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from certshift.gateway.observe.app import AppView
from certshift.gateway.observe.topology import Listener, Route, most_specific, within
from certshift.gateway.spec import manifests
from certshift.gateway.spec.records import IngressRecord
from certshift.ingress import kinds
from certshift.ingress.controller import Nginx, class_of, key_of
from certshift.ingress.convert import Conversion, Target, convert
from certshift.ingress.server import Server
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, annotations_of, describe, labels_of, namespace_of
from certshift.planning import Hold
from certshift.planning.records import owned_labels


class Ingresses:
    """A `Source` outside the Gateway. Nothing of it is ever written, so there is nothing to go back to."""

    listener = None

    def __init__(self, app: AppView) -> None:
        self._app, self._view, self._cluster = app, app.view, app.view.world.cluster
        self.hostname, self.secure = app.intent.spec.hostname, app.intent.spec.tls == "enabled"
        # With the app's own label, these policies would pass for copies, which are deleted while routes still serve.
        self.labels = owned_labels(app.view.world.stack) | {kinds.MADE_LABEL: app.id}

    def routes(self, *, settled: bool) -> list[Route]:
        return []

    def origin(self, routes: Sequence[Route]) -> None:
        return None

    @property
    def secrets(self) -> Sequence[tuple[str, str]]:
        return [self.server.secret] if self.server and self.server.secret else []

    def get(self, key: str) -> Obj | None:
        namespace, _, name = key.rpartition("/")
        return self._cluster.get(kinds.INGRESS, namespace or self._app.namespace, name)

    @cached_property
    def found(self) -> Server | Hold | None:
        """None once no Ingress of the class serves the host."""
        keys, records = (*self._app.intent.spec.ingress_names, *self.sources), list(filter(None, self.records))
        classes = [class_of(each) for each in filter(None, map(self.get, keys))]
        # An Ingress that was renamed is not gone.
        former = [
            each.ingress_class
            for each in records
            if each.ingress_class is not None and self._app.intent.spec.from_ingress
        ]
        for name in dict.fromkeys([*classes, *former]):
            nginx = self._view.survey.nginx_of(name)
            if isinstance(nginx, Hold):
                if name in classes:
                    return nginx
            elif (server := Server(nginx, self.hostname)).mains:
                return _uninstalled(server, records) or server
        return None

    @property
    def former_controllers(self) -> list[Nginx]:
        """Those that served the host when its routes were made."""
        classes = {each.ingress_class for each in self.records if each and each.ingress_class is not None}
        return [each for each in map(self._view.survey.nginx_of, sorted(classes)) if isinstance(each, Nginx)]

    @property
    def read_from(self) -> dict[str, object]:
        """The part of a route's record that says where it came from."""
        if self.server is None:
            return {}
        nginx, mains = self.server.nginx, self.server.mains
        return {
            "sources": tuple(sorted(map(key_of, mains))),
            "ingress_class": class_of(mains[0]),
            "controller": nginx.workload or None,
            "config_map": describe(nginx.live_config_map) if nginx.live_config_map else None,
        }

    @property
    def server(self) -> Server | None:
        return self.found if isinstance(self.found, Server) else None

    @property
    def mains(self) -> list[Obj]:
        return self.server.mains if self.server else []

    @cached_property
    def http_listener(self) -> Listener | None:
        """The one that gets the host's requests on port 80. A set's own would take them from ACME's solver."""
        plain = [
            each for each in self._view.listeners if each.protocol == "HTTP" and within(self.hostname, each.hostname)
        ]
        found = {each.hostname: each for each in [each for each in plain if each.port == 80] or plain[:1]}
        return found.get(most_specific(self.hostname, found) or "")

    @cached_property
    def conversion(self) -> Conversion | None:
        if self.server is None or self.http_listener is None:
            return None
        intent = self._app.intent
        parents = {"https": dict(manifests.set_parent(intent, intent.host))} if self.secure else {}
        parents["http"] = dict(self.http_listener.ref())
        return convert(self.server, Target(self._app.namespace, intent.name, parents, self._inherited()))

    def _inherited(self) -> dict[str, Obj]:
        view, survey = self._view, self._view.survey
        wide = [*survey.policies_on(view.parent), *survey.selecting(view.gateway)]
        on_port_80 = [each for each in survey.scoped_to(self.http_listener) if each[0].name != kinds.CLIENT_POLICY.name]
        return {
            kind.name: _placed(policy["spec"], view.parent.namespace) for kind, policy in reversed(wide + on_port_80)
        }

    def owns(self, obj: Obj) -> bool:
        return self.labels.items() <= labels_of(obj).items()

    @cached_property
    def _made_by_kind(self) -> dict[str, list[Obj]]:
        return self._view.survey.made_from_ingresses.get(self._app.id, {})

    def made(self, *wanted: Kind) -> list[tuple[Kind, Obj]]:
        """Kinds that only some hosts need are looked for only where this host has something else."""

        def of(kind: Kind) -> list[Obj]:
            if kind in kinds.LISTED:
                return self._made_by_kind.get(kind.name, [])
            return [each for namespace in self.namespaces for each in self._cluster.list(kind, namespace)]

        return [(kind, obj) for kind in wanted for obj in of(kind) if self.owns(obj)]

    @cached_property
    def made_routes(self) -> list[Obj]:
        return [route for _, route in self.made(kinds.ROUTE)]

    @cached_property
    def namespaces(self) -> list[str]:
        """Those that have, or will have, one of the host's routes."""
        made = [obj for _, obj in self.made(kinds.ROUTE, *kinds.POLICIES)]
        if not made and not self._app.intent.spec.from_ingress:
            return []
        return sorted({self._app.namespace, *map(namespace_of, [*made, *self.mains])})

    @cached_property
    def records(self) -> list[IngressRecord | None]:
        """Of each route. None for one that is closed."""
        return [IngressRecord.read(route) for route in self.made_routes]

    @cached_property
    def sources(self) -> list[str]:
        """The Ingresses that the routes were made from."""
        return sorted({key for record in self.records if record for key in record.sources})

    @property
    def is_open(self) -> bool:
        return bool(self.made_routes) and not self.closed_routes

    @cached_property
    def closed_routes(self) -> list[Obj]:
        """In whole or in part."""
        pairs = zip(self.made_routes, self.records, strict=True)
        return [each for each, record in pairs if not record or annotations_of(each).get(kinds.DIGEST) == kinds.CLOSED]

    @property
    def was_compared(self) -> bool:
        """Whether the Gateway has ever been declared fit for the host's clients."""
        return any(record and record.compared for record in self.records)

    @property
    def unasked(self) -> tuple[str, ...]:
        return next((record.unasked for record in self.records if record and record.unasked), ())

    @property
    def probed(self) -> bool:
        return self.is_open and all(record and record.probed for record in self.records)


def _uninstalled(server: Server, records: Sequence[IngressRecord]) -> Hold | None:
    nginx = server.nginx
    gone = [each.controller for each in records if not nginx.workload]
    gone += [each.config_map for each in records if not nginx.live_config_map]
    if not (what := next(filter(None, gone), None)):
        return None
    cause = f"{what} is gone, so to convert {server.in_words} again could take guards from {server.hostname}"
    return Hold("IngressControllerUnknown", cause, "delete the host's Ingresses once DNS has moved, or restore it")


def _placed(value: Any, namespace: str, key: str = "") -> Any:
    """A spec whose references still lead to the same objects from another namespace."""
    if isinstance(value, list):
        return [_placed(each, namespace, key) for each in value]
    if not isinstance(value, dict):
        return value
    if key in ("caCertificateRefs", "refs"):
        return {"group": "", "kind": "Secret", "namespace": namespace} | value
    return {name: _placed(each, namespace, name) for name, each in value.items()}
