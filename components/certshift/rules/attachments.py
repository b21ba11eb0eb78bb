"""Rules about what refers to a listener: routes and policies."""

from collections.abc import Iterator
from typing import Any, Literal

from certshift.files.mistakes import KeyPath
from certshift.gateway.controllers.envoy.kinds import ENVOY_GROUP
from certshift.gateway.spec.kinds import GATEWAY, LISTENER_SET
from certshift.kube.kinds import Kind
from certshift.rules.manifest import Bundle, Manifest, get, items, number, text
from certshift.rules.rule import Fault, Options, rule
from certshift.rules.topology import PARENTS, Listener, all_listeners, every_listener, parent_of, routes_in


class ParentOptions(Options):
    declared: tuple[Literal["Gateway", "ListenerSet"], ...] = ()
    """Kinds of parent that must be among the manifests. Others may be on the cluster already."""


@rule("route-parent-missing", enforced=True)
def route_parent_missing(bundle: Bundle, options: ParentOptions) -> Iterator[Fault]:
    """A route's parent has the listener that the route names."""
    for route in routes_in(bundle):
        for path, ref in items(route.obj, "spec", "parentRefs"):
            yield from _missing_parent(bundle, route, path, ref, options)


def _missing_parent(
    bundle: Bundle, route: Manifest, path: KeyPath, ref: Any, options: ParentOptions
) -> Iterator[Fault]:
    if not (named_parent := parent_of(route, ref)):
        return
    kind, namespace, name = named_parent
    parent = f"{kind.name} {namespace + '/' if namespace else ''}{name}"
    if not bundle.named(kind, namespace, name):
        if get(ref, "kind") is None and bundle.named(LISTENER_SET, namespace, name):
            cause = f"with no kind this names {parent}, but {name} is a ListenerSet"
            yield Fault(route, (*path, "kind"), cause, "add `kind: ListenerSet`")
        elif kind.name in options.declared and kind.name not in bundle.index(_kinds_with_unknown_names):
            yield Fault(route, (*path, "name"), f"{parent} is not declared", "declare it, or correct the reference")
        return
    listeners = every_listener(bundle, kind, namespace, name)
    section, port = text(ref, "sectionName"), number(ref, "port")
    if listeners is None:
        return
    named = [listener for listener in listeners if not section or listener.name in (None, section)]
    if section and not named:
        fix = _where_now(bundle, kind, (namespace, name), section, listeners)
        yield Fault(route, (*path, "sectionName"), f"{parent} has no listener {section}", fix)
    elif port and not any(listener.port in (None, port) for listener in named):
        cause = f"{parent} has no listener {section + ' ' if section else ''}on port {port}"
        yield Fault(route, (*path, "port"), cause, "correct the port, or leave it out")


@rule("policy-on-moved-listener")
def policy_on_moved_listener(bundle: Bundle, options: Options) -> Iterator[Fault]:
    """No policy is left aimed at a listener that is gone."""
    for policy in bundle.all:
        if policy.type[0] != ENVOY_GROUP or policy.namespace is None:
            continue
        single = ("spec", "targetRef"), get(policy.obj, "spec", "targetRef")
        for path, ref in (single, *items(policy.obj, "spec", "targetRefs")):
            kind, name, section = PARENTS.get(text(ref, "kind") or ""), text(ref, "name"), text(ref, "sectionName")
            if not (kind and name and section):
                continue
            listeners = every_listener(bundle, kind, policy.namespace, name)
            if listeners is not None and not any(listener.name in (None, section) for listener in listeners):
                cause = (
                    f"{kind.name} {name} has no listener {section}, so what this policy guarded is served without it"
                )
                fix = _where_now(bundle, kind, (policy.namespace, name), section, listeners)
                yield Fault(policy, (*path, "sectionName"), cause, f"{fix}; or aim the policy at the app's routes")


def _where_now(bundle: Bundle, kind: Kind, parent: tuple[str, str], section: str, listeners: list[Listener]) -> str:
    if kind is GATEWAY and (moved := bundle.index(_by_section).get((parent, section))):
        return f"refer to {moved.owner}, which has a listener of that name"
    names = [listener.name for listener in listeners if listener.name]
    return f"refer to the ListenerSet that has the host now, or to one of {', '.join(names[:8]) or 'its listeners'}"


def _by_section(bundle: Bundle) -> dict[object, Listener]:
    return {(listener.gateway, listener.name): listener for listener in bundle.index(all_listeners)}


def _kinds_with_unknown_names(bundle: Bundle) -> set[str]:
    return {each.type[1] for each in bundle.of(*PARENTS.values()) if each.name is None or each.namespace is None}
