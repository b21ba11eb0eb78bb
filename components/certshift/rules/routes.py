"""Rules about whether a set joins its Gateway, and a route its listener."""

from collections.abc import Iterator
from itertools import permutations

from certshift.gateway.controllers.envoy.kinds import CONTROLLER_NAME
from certshift.gateway.observe.topology import within
from certshift.gateway.spec.kinds import GATEWAY, GATEWAY_CLASS
from certshift.rules.manifest import Bundle, Manifest, get, text
from certshift.rules.rule import Fault, Options, rule
from certshift.rules.topology import SET_KINDS, Attachment, Listener, all_attachments, gateway_of, lets_in


@rule("set-not-admitted")
def set_not_admitted(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A ListenerSet's Gateway admits its namespace."""
    for found in bundle.of(*SET_KINDS):
        gateways = bundle.named(GATEWAY, *gateway_of(found) or (None, None))
        # certshift admits the namespaces of its own sets.
        if gateways and not found.managed and not any(_may_admit(bundle, each, found) for each in gateways):
            cause = f"{gateways[0]} does not admit ListenerSets from this namespace, so none of its listeners serves"
            fix = f"have that Gateway's spec.allowedListeners select {found.namespace or 'this namespace'}"
            yield Fault(found, ("spec", "parentRef"), cause, fix)


def _may_admit(bundle: Bundle, gateway: Manifest, found: Manifest) -> bool:
    allowed = get(gateway.obj, "spec", "allowedListeners", "namespaces")
    return gateway.managed or lets_in(bundle, allowed, gateway.default("None"), gateway, found)


@rule("route-not-attached")
def route_not_attached(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """A route's listener allows its kind and its namespace, and has one of its hosts."""
    for each in bundle.index(all_attachments):
        # certshift gives its own listeners the `allowedRoutes` of those that they replace.
        if each.named and not each.joined and each.is_whole and not any(one.owner.managed for one in each.named):
            yield _refusal(each)


def _refusal(attachment: Attachment) -> Fault:
    route, path = attachment.route, attachment.path
    if allowing := attachment.allowing:
        hosts = ", ".join(dict.fromkeys(str(each.host) for each in allowing[:5]))
        cause = f"none of its hostnames is within {hosts}, so it does not attach to {allowing[0].owner}"
        return Fault(route, path, cause, "correct its hostnames, or name another listener")
    if fitting := [each for each in attachment.named if each.takes_kind(route.type[1])]:
        cause = f"{fitting[0]} does not allow routes from this namespace"
        return Fault(route, path, cause, f"have its allowedRoutes select {route.namespace or 'this namespace'}")
    cause = f"{attachment.named[0]} takes no {route.type[1]}"
    return Fault(route, path, cause, "name a listener whose protocol and allowedRoutes.kinds fit")


@rule("nested-wildcards")
def nested_wildcards(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """No host is routed on two nested wildcard listeners of one plain HTTP port of Envoy Gateway."""
    wildcards: dict[object, dict[Listener, Attachment]] = {}
    for each in bundle.index(all_attachments):
        for listener in each.joined if each.is_whole else ():
            if listener.protocol == "HTTP" and listener.port and (listener.host or "").startswith("*."):
                for host in each.hosts or ():
                    if within(host, str(listener.host)) and not host.startswith("*"):
                        wildcards.setdefault((listener.gateway, listener.port, host), {})[listener] = each
    for routed in wildcards.values():
        for outer, inner in permutations(routed, 2):
            if outer.host != inner.host and within(str(inner.host), str(outer.host)) and _is_envoy(bundle, outer):
                cause = (
                    f"its host is routed on both {outer.host} and {inner.host} of port {outer.port}, "
                    "and Envoy then refuses every route of that port"
                )
                yield Fault(routed[outer].route, routed[outer].path, cause, f"attach it to {inner} alone")


def _is_envoy(bundle: Bundle, listener: Listener) -> bool:
    """By the class's controller, or by its name if the class is not among the manifests."""
    for gateway in bundle.named(GATEWAY, *listener.gateway or (None, None)):
        name = text(gateway.obj, "spec", "gatewayClassName")
        classes = [each for each in bundle.of(GATEWAY_CLASS) if each.name == name]
        if classes:
            return text(classes[0].obj, "spec", "controllerName") == CONTROLLER_NAME
        return name == "eg" or "envoy" in (name or "")
    return False
