"""The listeners among the manifests, and the routes that attach to them. What is unknown may be anything."""

from dataclasses import dataclass
from typing import Any

from certshift.files.mistakes import KeyPath
from certshift.gateway.observe.topology import NAME_LABEL, within
from certshift.gateway.spec.kinds import GATEWAY, GROUP, LISTENER_SET
from certshift.kube.kinds import NAMESPACE, SECRET, Kind
from certshift.rules.manifest import UNKNOWN, Bundle, Manifest, get, grouped, hostname, items, number, text, texts

X_LISTENER_SET = Kind("gateway.networking.x-k8s.io/v1alpha1", "XListenerSet", "xlistenersets")
"""The ListenerSet of Gateway API 1.3 and 1.4."""
SET_KINDS = (LISTENER_SET, X_LISTENER_SET)
PARENTS = {kind.name: kind for kind in (GATEWAY, *SET_KINDS)}
_PROTOCOLS = {
    "HTTPRoute": ("HTTP", "HTTPS"),
    "GRPCRoute": ("HTTP", "HTTPS"),
    "TLSRoute": ("TLS",),
    "TCPRoute": ("TCP", "TLS"),
    "UDPRoute": ("UDP",),
}
CORE_PROTOCOLS = frozenset(protocol for each in _PROTOCOLS.values() for protocol in each)


@dataclass(frozen=True)
class Listener:
    """A part that is unknown is None."""

    owner: Manifest
    path: KeyPath
    gateway: tuple[str, str] | None
    name: str | None
    port: int | None
    protocol: str | None
    host: str | None
    """Empty for any host."""
    secrets: tuple[tuple[KeyPath, str | None, str | None], ...]

    @property
    def allowed_routes(self) -> Any:
        return get(self.owner.obj, *self.path, "allowedRoutes")

    def takes_kind(self, kind: str) -> bool:
        listed = [text(each, "kind") for _, each in items(self.allowed_routes, "kinds")]
        fits = self.protocol not in CORE_PROTOCOLS or self.protocol in _PROTOCOLS.get(kind, CORE_PROTOCOLS)
        return fits and (not listed or kind in listed or None in listed)

    def meets(self, hosts: list[str] | None) -> bool:
        own = self.host
        return not own or not hosts or any(within(host, own) or within(own, host) for host in hosts)

    def __str__(self) -> str:
        return f"listener {self.name or self.path[-1]} of {self.owner}"


def all_listeners(bundle: Bundle) -> list[Listener]:
    return [
        Listener(
            owner,
            path,
            gateway_of(owner),
            text(listener, "name"),
            # An app with no port takes its old listener's, which is nearly always this.
            number(listener, "port") or (443 if owner.managed else None),
            text(listener, "protocol"),
            hostname(listener, "hostname", default=owner.default("")),
            tuple(
                ((*path, *below), text(ref, "namespace", default=owner.namespace), _secret_name(ref))
                for below, ref in items(listener, "tls", "certificateRefs")
            ),
        )
        for owner in bundle.of(GATEWAY, *SET_KINDS)
        for path, listener in items(owner.obj, "spec", "listeners")
    ]


def _secret_name(ref: object) -> str | None:
    return text(ref, "name") if text(ref, "kind", default=SECRET.name) == SECRET.name else None


def gateway_of(owner: Manifest) -> tuple[str, str] | None:
    namespace, name = owner.namespace, owner.name
    if owner.type[1] != GATEWAY.name:
        parent = get(owner.obj, "spec", "parentRef")
        namespace, name = text(parent, "namespace", default=namespace), text(parent, "name")
    return None if namespace is None or name is None else (namespace, name)


def every_listener(bundle: Bundle, kind: Kind, namespace: str, name: str) -> list[Listener] | None:
    """None if the object may have others."""
    owners = bundle.named(kind, namespace, name)
    written = [get(owner.obj, "spec", "listeners") for owner in owners]
    whole = any(not owner.partial and isinstance(each, list) for owner, each in zip(owners, written, strict=True))
    if not whole or UNKNOWN in written:
        return None
    return [listener for owner in owners for listener in bundle.index(_by_owner)[owner]]


def _by_owner(bundle: Bundle) -> dict[object, list[Listener]]:
    return grouped((listener.owner, listener) for listener in bundle.index(all_listeners))


def routes_in(bundle: Bundle) -> list[Manifest]:
    return [each for each in bundle.all if each.type[0] == GROUP and each.type[1].endswith("Route")]


def parent_of(route: Manifest, ref: Any) -> tuple[Kind, str, str] | None:
    kind = PARENTS.get(text(ref, "kind", default=GATEWAY.name) or "")
    namespace, name = text(ref, "namespace", default=route.namespace), text(ref, "name")
    if not (kind and name) or namespace is None or text(ref, "group", default=GROUP) != kind.group:
        return None
    return kind, namespace, name


@dataclass(frozen=True)
class Attachment:
    """One of a route's parent references, and the listeners that it may reach, each list within the one before."""

    route: Manifest
    path: KeyPath
    hosts: list[str] | None
    is_whole: bool
    """Whether the reference is known, so that it names these listeners and no others."""
    named: list[Listener]
    allowing: list[Listener]
    joined: list[Listener]


def all_attachments(bundle: Bundle) -> list[Attachment]:
    found = []
    sections: dict[object, dict[object, list[Listener]]] = {}
    for route in routes_in(bundle):
        written = texts(route.obj, "spec", "hostnames")
        hosts = None if written is None else [hostname(each) or each for each in written]
        for path, ref in items(route.obj, "spec", "parentRefs"):
            if not (parent := parent_of(route, ref)):
                continue
            if parent not in sections:
                listeners = every_listener(bundle, *parent) or []
                sections[parent] = grouped((each.name, each) for each in listeners) | {"": listeners}
            section, port = text(ref, "sectionName", default=""), number(ref, "port")
            candidates = sections[parent].get(section or "", []) + sections[parent].get(None, [])
            named = [each for each in candidates if not port or each.port in (None, port)]
            allowing = [each for each in named if _allows(bundle, each, route)]
            whole = section is not None and get(ref, "port") is not UNKNOWN and None not in sections[parent]
            joined = [each for each in allowing if each.meets(hosts)]
            found.append(Attachment(route, path, hosts, whole, named, allowing, joined))
    return found


def _allows(bundle: Bundle, listener: Listener, route: Manifest) -> bool:
    owner, allowed = listener.owner, get(listener.allowed_routes, "namespaces")
    return listener.takes_kind(route.type[1]) and lets_in(bundle, allowed, owner.default("Same"), owner, route)


def lets_in(bundle: Bundle, allowed: Any, default: str | None, host: Manifest, guest: Manifest) -> bool:
    """Whether `allowedRoutes` or `allowedListeners` may let in the guest's namespace."""
    source = text(allowed, "from", default=default)
    if source == "Same":
        return not (host.namespace and guest.namespace) or host.namespace == guest.namespace
    if source == "Selector" and guest.namespace:
        return _may_select(bundle, get(allowed, "selector"), guest.namespace)
    return source != "None"


def _may_select(bundle: Bundle, selector: Any, namespace: str) -> bool:
    """A label that the files do not give may be on the cluster."""
    labels = {NAME_LABEL: namespace}
    if len(declared := bundle.named(NAMESPACE, "", namespace)) == 1:
        given = get(declared[0].obj, "metadata", "labels")
        labels = {
            key: value for key in (given if isinstance(given, dict) else ()) if (value := text(given, key))
        } | labels
    for key, value in labels.items():
        if text(selector, "matchLabels", key, default=value) not in (None, value):
            return False
    for _, term in items(selector, "matchExpressions"):
        actual, listed = labels.get(text(term, "key") or ""), texts(term, "values")
        if actual is not None and listed is not None:
            refused = {"In": actual not in listed, "NotIn": actual in listed, "DoesNotExist": True}
            if refused.get(text(term, "operator") or ""):
                return False
    return True
