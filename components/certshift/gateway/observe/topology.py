"""Which routes serve which hosts on which listeners, worked out from specs alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from certshift.acme.solvers import SOLVER_LABEL
from certshift.gateway.spec.api import ListenerSpec, ParentRef
from certshift.gateway.spec.kinds import GATEWAY, GROUP, LISTENER_SET, ROUTE_KINDS, TLS_ROUTE
from certshift.gateway.spec.manifests import CURTAIN_LABEL, WITNESS_LABEL
from certshift.gateway.spec.records import RouteRecord
from certshift.kube.kinds import NAMESPACE
from certshift.kube.objects import Obj, describe, dig, labels_of, name_of, namespace_of, selects
from certshift.planning.world import Objects

ANY_HOST = "*"
NAME_LABEL = "kubernetes.io/metadata.name"


class Parent(NamedTuple):
    kind: str
    namespace: str
    name: str

    @staticmethod
    def of(obj: Obj) -> "Parent":
        return Parent(obj["kind"], namespace_of(obj), name_of(obj))

    @staticmethod
    def named_by(ref: ParentRef, namespace: str) -> "Parent":
        kind = ref.get("kind", "Gateway") if ref.get("group", GROUP) == GROUP else ""
        return Parent(kind, ref.get("namespace") or namespace, ref["name"])

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def within(hostname: str, pattern: str) -> bool:
    """Whether the pattern takes in the hostname. A Gateway API wildcard stands for one or more labels."""
    return pattern in (ANY_HOST, hostname) or (pattern.startswith("*.") and hostname.endswith(pattern[1:]))


@dataclass(frozen=True, eq=False)
class Listener:
    parent: Parent
    gateway: Parent
    spec: ListenerSpec

    @cached_property
    def name(self) -> str:
        return self.spec["name"]

    @cached_property
    def port(self) -> int:
        return self.spec["port"]

    @property
    def protocol(self) -> str:
        return self.spec["protocol"]

    @cached_property
    def hostname(self) -> str:
        return self.spec.get("hostname") or ANY_HOST

    @property
    def exact(self) -> bool:
        return not self.hostname.startswith("*")

    @property
    def secrets(self) -> list[tuple[str, str]]:
        refs = dig(self.spec, "tls", "certificateRefs") or []
        return [(ref.get("namespace") or self.parent.namespace, ref["name"]) for ref in refs]

    def is_(self, other: "Listener | None") -> bool:
        return other is not None and (self.parent, self.name) == (other.parent, other.name)

    def named_by(self, ref: ParentRef, namespace: str) -> bool:
        return (
            ref.get("sectionName", self.name) == self.name
            and Parent.named_by(ref, namespace) == self.parent
            and ref.get("port", self.port) == self.port
        )

    def ref(self) -> ParentRef:
        kind, namespace, name = self.parent
        return {"group": GROUP, "kind": kind, "namespace": namespace, "name": name, "sectionName": self.name}

    def __str__(self) -> str:
        return f"listener {self.name} of {self.parent}"


class Route:
    """A route as its author means it: while a move has rewritten it, `hostnames` and `parents` are the saved ones."""

    def __init__(self, obj: Obj) -> None:
        self.obj = obj
        self.kind = ROUTE_KINDS.get(obj["kind"], TLS_ROUTE)
        self.namespace = namespace_of(obj)
        self.key = describe(obj)
        self.is_scaffolding = not labels_of(obj).keys().isdisjoint((WITNESS_LABEL, CURTAIN_LABEL))
        self.record = record = RouteRecord.peek(obj)
        self.live_hostnames: list[str] = obj["spec"].get("hostnames") or []
        self.live_parents: list[ParentRef] = obj["spec"].get("parentRefs") or []
        self.hostnames, self.parents = self.live_hostnames, self.live_parents
        if record and record.masked_hostnames == self.live_hostnames:
            self.hostnames = record.hostnames
        if record and record.masked_parents == self.live_parents:
            self.parents = record.parents

    @property
    def is_solver(self) -> bool:
        """cert-manager's short-lived route for an HTTP-01 challenge."""
        return SOLVER_LABEL in labels_of(self.obj)

    @cached_property
    def attachments(self) -> list[tuple[tuple[Parent, str], str]]:
        """Each parent and section that it names, with each exact hostname."""
        hosts = [ANY_HOST if host.startswith("*") else host for host in self.hostnames or [ANY_HOST]]
        named = ((Parent.named_by(ref, self.namespace), ref.get("sectionName", "")) for ref in self.parents)
        return [(place, host) for place in named for host in hosts]

    def names(self, listener: Listener) -> bool:
        return any(listener.named_by(ref, self.namespace) for ref in self.parents)

    def hosts_on(self, listener: Listener) -> set[str]:
        """Where the route's hostnames and the listener's meet."""
        own = listener.hostname
        return {
            host if within(host, own) else own
            for host in self.hostnames or [ANY_HOST]
            if within(host, own) or within(own, host)
        }

    def __str__(self) -> str:
        return self.key


_last_routes: dict[int, Route] = {}


def _routes(objects: Iterable[Obj]) -> list[Route]:
    """A busy cluster has thousands, and few change in a round. Each Route keeps its object, and so its id, alive."""
    global _last_routes
    known = _last_routes
    _last_routes = found = {id(obj): known.get(id(obj)) or Route(obj) for obj in objects}
    return list(found.values())


class Topology:
    def __init__(self, cluster: Objects) -> None:
        self._cluster = cluster
        self.gateways = {Parent.of(gateway): gateway for gateway in cluster.list(GATEWAY)}
        self.sets: dict[Parent, list[Obj]] = defaultdict(list)
        """By Gateway, the sets that name it, admitted or not."""
        self.sets_in: dict[tuple[Parent, str], list[Obj]] = defaultdict(list)
        self.listeners: dict[Parent, list[Listener]] = defaultdict(list)
        """By Gateway or set, its own listeners."""
        self.admitted: dict[Parent, list[Listener]] = defaultdict(list)
        """By Gateway, its own listeners and those of the sets that it admits."""
        self._admits: dict[tuple[Parent, str], bool] = {}
        self._vhosts: dict[tuple[Parent, str], dict[str, list[Route]]] = {}
        for parent, gateway in self.gateways.items():
            self.listeners[parent] = [Listener(parent, parent, spec) for spec in gateway["spec"]["listeners"]]
            self.admitted[parent] = list(self.listeners[parent])
        for found in cluster.list(LISTENER_SET):
            own, parent = Parent.of(found), Parent.named_by(found["spec"]["parentRef"], namespace_of(found))
            self.sets[parent].append(found)
            self.sets_in[parent, own.namespace].append(found)
            self.listeners[own] = [Listener(own, parent, spec) for spec in found["spec"]["listeners"]]
            if self.admits(parent, own.namespace):
                self.admitted[parent] += self.listeners[own]
        self._claims: dict[tuple[Parent, str], list[Listener]] = defaultdict(list)
        for parent, listeners in self.admitted.items():
            for listener in listeners:
                self._claims[parent, listener.hostname].append(listener)

    @cached_property
    def _all_routes(self) -> list[Route]:
        return _routes(obj for kind in ROUTE_KINDS.values() for obj in self._cluster.list(kind))

    @cached_property
    def routes(self) -> list[Route]:
        return [route for route in self._all_routes if not route.is_scaffolding]

    @cached_property
    def curtains(self) -> list[Route]:
        return [route for route in self._all_routes if route.is_scaffolding and CURTAIN_LABEL in labels_of(route.obj)]

    @cached_property
    def tls_routes(self) -> list[Route]:
        return [Route(obj) for obj in self._cluster.list(TLS_ROUTE)]

    @cached_property
    def defaulted(self) -> list[Route]:
        """Those that attach to the default Gateways without naming them."""
        return [route for route in self.routes if route.obj["spec"].get("useDefaultGateways", "None") != "None"]

    @cached_property
    def rewritten(self) -> list[Route]:
        return [route for route in self.routes if route.record]

    @cached_property
    def rewritten_for(self) -> dict[str, list[Route]]:
        """By the label of each app that shares the rewrite."""
        found = defaultdict(list)
        for route in self.rewritten:
            for app in route.record.hosts if route.record else ():
                found[app].append(route)
        return dict(found)

    @cached_property
    def secret_users(self) -> dict[tuple[str, str], list[Listener]]:
        users = defaultdict(list)
        for listeners in self.listeners.values():
            for listener in listeners:
                for secret in listener.secrets:
                    users[secret].append(listener)
        return dict(users)

    @cached_property
    def _by_parent(self) -> dict[tuple[Parent, str], dict[str, list[Route]]]:
        """By parent and section, then by exact hostname, so that finding an app's routes does not scan them all."""
        index: dict[tuple[Parent, str], dict[str, list[Route]]] = defaultdict(lambda: defaultdict(list))
        for route in self.routes:
            for place, host in route.attachments:
                index[place][host].append(route)
        return index

    def namespace_labels(self, namespace: str) -> dict[str, str]:
        found = self._cluster.get(NAMESPACE, None, namespace)
        return {NAME_LABEL: namespace} | (labels_of(found) if found else {})

    def admits(self, gateway: Parent, namespace: str) -> bool:
        if (gateway, namespace) not in self._admits:
            rule = dig(self.gateways.get(gateway), "spec", "allowedListeners", "namespaces") or {}
            self._admits[gateway, namespace] = self._lets_in(rule, "None", gateway.namespace, namespace)
        return self._admits[gateway, namespace]

    def allows(self, listener: Listener, kind: str, namespace: str) -> bool:
        allowed = listener.spec.get("allowedRoutes") or {}
        kinds = [each["kind"] for each in allowed.get("kinds") or []]
        return (
            listener.protocol in ("HTTP", "HTTPS")
            and (not kinds or kind in kinds)
            and self._lets_in(allowed.get("namespaces") or {}, "Same", listener.parent.namespace, namespace)
        )

    def _lets_in(self, rule: Obj, default: str, home: str, namespace: str) -> bool:
        source = rule.get("from", default)
        if source == "Selector":
            return selects(rule.get("selector"), self.namespace_labels(namespace))
        return source == "All" or (source == "Same" and namespace == home)

    def claims(self, gateway: Parent, hostname: str, port: int | None = None) -> list[Listener]:
        """The admitted listeners that declare exactly this hostname."""
        return [each for each in self._claims.get((gateway, hostname), []) if port in (None, each.port)]

    def attached(self, listener: Listener) -> list[Route]:
        """The routes that attach to a listener, which need not exist yet."""
        found: dict[str, Route] = {}
        for section in (listener.name, ""):
            hosts = self._by_parent.get((listener.parent, section), {})
            groups = (
                [hosts.get(host, []) for host in (listener.hostname, ANY_HOST)] if listener.exact else hosts.values()
            )
            found |= {route.key: route for group in groups for route in group}
        return [
            route
            for _, route in sorted(found.items())
            if route.names(listener)
            and route.hosts_on(listener)
            and self.allows(listener, route.kind.name, route.namespace)
        ]

    def virtual_hosts(self, listener: Listener) -> dict[str, list[Route]]:
        """By host, the routes of a live listener. A request goes to the most specific host, and to no other."""
        key = (listener.parent, listener.name)
        if key not in self._vhosts:
            hosts: dict[str, list[Route]] = {}
            self._vhosts[key] = hosts
            for route in self.attached(listener):
                for host in sorted(route.hosts_on(listener)):
                    hosts.setdefault(host, []).append(route)
        return self._vhosts[key]

    def served(self, route: Route, listener: Listener) -> set[str]:
        """The route's hosts there, less those that a more specific listener on the port has taken."""
        if not self.allows(listener, route.kind.name, route.namespace):
            return set()
        return {
            host
            for host in route.hosts_on(listener)
            if host == listener.hostname or not self.claims(listener.gateway, host, listener.port)
        }

    def reached_by(self, route: Route, ref: ParentRef) -> list[Listener]:
        parent, section = Parent.named_by(ref, route.namespace), ref.get("sectionName")
        listeners = self.listeners.get(parent, []) if section is None else self._sections.get((parent, section), [])
        return [each for each in listeners if ref.get("port") in (None, each.port)]

    @cached_property
    def _sections(self) -> dict[tuple[Parent, str], list[Listener]]:
        return {(parent, each.name): [each] for parent, listeners in self.listeners.items() for each in listeners}


def most_specific(hostname: str, patterns: Iterable[str]) -> str | None:
    return max((pattern for pattern in patterns if within(hostname, pattern)), key=_specificity, default=None)


def _specificity(pattern: str) -> tuple[bool, int]:
    return not pattern.startswith("*"), len(pattern)
