"""The hosts that a Gateway serves over HTTPS, and the namespace that each belongs to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from certshift.gateway.observe.topology import NAME_LABEL, Listener, Parent, Route, Topology, most_specific, within
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.gateway.spec.records import GatewayRecord
from certshift.kube.objects import Obj, dig, labels_of, name_of, owners_of
from certshift.planning.records import STACK_LABEL

_NEBARI_APP = "NebariApp"


@dataclass(frozen=True)
class Host:
    hostname: str
    port: int
    namespace: str
    listener: Listener | None
    """Where its certificate is named. None while it has `tls: disabled`."""
    routes: Sequence[Route] = ()
    own_set: Obj | None = None
    """The ListenerSet that the stack has already made for it."""
    settings: Obj = field(default_factory=dict)
    """For a host of an Ingress, the rest of its entry."""

    @property
    def names(self) -> list[str]:
        """Keys for the stack file, the best first."""
        owners = (owner for route in self.routes for owner in owners_of(route.obj))
        labels = self.hostname.replace("*", "wildcard").split(".")
        short = next((owner["name"] for owner in owners if owner["kind"] == _NEBARI_APP), labels[0])
        return [short, "-".join(labels), "-".join([*labels, str(self.port)])]


def stacks_on(gateway: Parent, topology: Topology) -> set[str]:
    """The stacks that have already changed an app of this Gateway."""
    record = GatewayRecord.read(topology.gateways[gateway]) or GatewayRecord()
    return {*filter(None, map(_stack_of, topology.sets[gateway])), *(key.split("/")[0] for key in record.plaintext)}


def find_hosts(gateway: Parent, topology: Topology, stack: str) -> Iterator[Host | str]:
    """Each host that `stack` can have as an app, and a sentence for all that is left out."""
    taken: set[tuple[str, int]] = set()
    for found in topology.sets[gateway]:
        for listener in topology.listeners[Parent.of(found)]:
            if maker := _stack_of(found):
                taken.add((listener.hostname, listener.port))
            yield _on_set(listener, found, topology) if maker == stack else _others_set(listener, maker, topology)
    for host in _without_tls(topology.gateways[gateway], stack):
        if (host.hostname, host.port) not in taken:
            taken.add((host.hostname, host.port))
            yield host
    for listener in topology.listeners[gateway]:
        if listener.protocol == "HTTP" or (listener.hostname, listener.port) in taken:
            continue
        if listener.protocol != "HTTPS" or not listener.secrets:
            yield f"Listener {listener.name} stays: only HTTPS listeners with a Secret are moved."
        elif listener.exact or _is_one_wildcard_app(listener, topology):
            yield _on_gateway(listener.hostname, listener, topology.attached(listener))
        else:
            yield from _on_shared(listener, topology, taken)


def _stack_of(listener_set: Obj) -> str:
    labels = labels_of(listener_set)
    return labels.get(STACK_LABEL, "") if APP_LABEL in labels else ""


def _on_set(listener: Listener, found: Obj, topology: Topology) -> Host:
    routes = topology.attached(listener)
    return Host(listener.hostname, listener.port, listener.parent.namespace, listener, routes, found)


def _others_set(listener: Listener, maker: str, topology: Topology) -> str:
    host = "Every other host" if listener.hostname == "*" else listener.hostname
    if maker:
        return f"{host} belongs to the stack {maker}, which made {listener.parent}."
    if not topology.admits(listener.gateway, listener.parent.namespace):
        return f"{host} is claimed by {listener.parent}, which the Gateway does not admit."
    return f"{host} is already on {listener.parent}, which certshift did not make and leaves alone."


def _without_tls(gateway: Obj, stack: str) -> Iterator[Host]:
    for key, saved in (GatewayRecord.read(gateway) or GatewayRecord()).plaintext.items():
        maker, namespace, name = key.split("/")
        port = saved.origin.listener["port"] if saved.origin else 443
        own = saved.origin.listener.get("hostname") if saved.origin and not saved.origin.shared else None
        if maker == stack:
            yield Host(own or name.removesuffix(f"-{port}"), port, namespace, None)


def _is_one_wildcard_app(listener: Listener, topology: Topology) -> bool:
    """Its routes name no single host, and no host has left it that may need it to go back."""
    below = (
        each for each in topology.admitted[listener.gateway] if each.exact and each.parent.kind == LISTENER_SET.name
    )
    return (
        listener.hostname != "*"
        and set(topology.virtual_hosts(listener)) == {listener.hostname}
        and not any(within(each.hostname, listener.hostname) for each in below)
    )


def _on_shared(listener: Listener, topology: Topology, taken: set[tuple[str, int]]) -> Iterator[Host | str]:
    patterns = {each.hostname for each in topology.admitted[listener.gateway] if each.port == listener.port}
    staying: dict[str, None] = {}
    for hostname, routes in sorted(topology.virtual_hosts(listener).items()):
        if hostname.startswith("*"):
            staying |= dict.fromkeys(route.key for route in routes)
        elif most_specific(hostname, patterns) == listener.hostname and (hostname, listener.port) not in taken:
            yield _on_gateway(hostname, listener, routes)
    rest = f", with {', '.join(staying)}, for the hosts that no route names" if staying else ""
    yield f"Listener {listener.name} is shared and stays{rest}."


def _on_gateway(hostname: str, listener: Listener, attached: Sequence[Route]) -> Host | str:
    routes = [route for route in attached if not route.is_solver]
    namespace = _home_of(hostname, routes) or _only_namespace_allowed(listener)
    if namespace is None:
        return f"{hostname} (listener {listener.name}) has no route to tell its namespace by."
    return Host(hostname, listener.port, namespace, listener, routes)


def _home_of(hostname: str, routes: Sequence[Route]) -> str | None:
    """A route that names the host and has a backend says more than a catch-all or a redirect."""

    def weight(route: Route) -> tuple[bool, bool, bool]:
        rules = [rule for rule in route.obj["spec"].get("rules") or [] if rule.get("backendRefs")]
        paths = [dig(match, "path", "value") for rule in rules for match in rule.get("matches") or [{}]]
        return hostname in route.hostnames, bool(rules), "/" in paths

    best = max(map(weight, routes), default=None)
    counts = Counter(route.namespace for route in routes if weight(route) == best)
    return min(counts, key=lambda namespace: (-counts[namespace], namespace), default=None)


def _only_namespace_allowed(listener: Listener) -> str | None:
    rule = dig(listener.spec, "allowedRoutes", "namespaces") or {}
    if rule.get("from", "Same") == "Same":
        return listener.parent.namespace
    name: str | None = dig(rule, "selector", "matchLabels", NAME_LABEL) if rule["from"] == "Selector" else None
    return name


def own_settings(host: Host) -> Obj:
    """The keys that the stack's own objects show it to have had."""
    if host.own_set is None:
        return {}
    settings: Obj = {}
    for route in host.routes:
        backends = [ref for rule in route.obj["spec"].get("rules") or [] for ref in rule.get("backendRefs") or []]
        if backends and _stack_of(route.obj) and name_of(route.obj) == name_of(host.own_set):
            settings["service"] = {"name": backends[0]["name"], "port": backends[0].get("port")}
    for owner in owners_of(host.own_set)[:1]:
        settings["owner"] = {key: owner[key] for key in ("apiVersion", "kind", "name")}
    return settings
