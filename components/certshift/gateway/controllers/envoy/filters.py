"""The guards that an open connection would miss.

A listener has a guard's HTTP filter only while one of its routes has that guard. A connection keeps the filters that it
was opened with, and gets each new route at once, so it can reach a newly attached route unguarded until it is drained.
"""

from certshift.gateway.controllers.envoy.kinds import EXTENSION_POLICY, SECURITY_POLICY
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.topology import Listener, Route
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, condition, describe, dig

_NO_GUARD = {"targetRef", "targetRefs", "targetSelectors", "mergeType", "cors"}
_PLAIN_PRINCIPALS = {"clientCIDRs", "headers"}


def filters_of(view: GatewayView, route: Route, listener: Listener) -> set[str]:
    """By the policy that brings each, unless policies share it."""
    found = []
    for kind in (SECURITY_POLICY, EXTENSION_POLICY):
        found += [policy for each, policy in view.survey.policies_on_route(route.obj) if each == kind]
        nearest = next((policy for each, policy in view.survey.on_whole(route.obj) if each == kind), None)
        if (nearest is None or nearest["spec"].get("mergeType")) and (inherited := view.governing(kind, listener)):
            found.append(inherited)
    return {name for policy in found for name in _filters_in(policy)}


def guards_in(kind: Kind, policy: Obj) -> Obj:
    spec = policy["spec"] if kind in (SECURITY_POLICY, EXTENSION_POLICY) else {}
    lets_all_in = dig(spec, "authorization", "defaultAction") == "Allow" and not dig(spec, "authorization", "rules")
    return {key: spec[key] for key in sorted(spec.keys() - _NO_GUARD - ({"authorization"} if lets_all_in else set()))}


def would_be_missed(kind: Kind, before: Obj, after: Obj) -> bool:
    """Most filters are named after their policy, so the same guard in another policy is another filter."""
    old, new = guards_in(kind, before), guards_in(kind, after)
    meets_old, meets_new = _is_list(old) and old.items() <= new.items(), "authorization" in old and _is_list(new)
    return bool(old and new) and not (meets_old or meets_new)


def _is_list(guards: Obj) -> bool:
    rules = dig(guards, "authorization", "rules") or []
    return guards.keys() == {"authorization"} and all(
        each.get("principal", {}).keys() <= _PLAIN_PRINCIPALS for each in rules
    )


def _filters_in(policy: Obj) -> set[str]:
    """One filter serves the address and header rules of every policy that is in force and can refuse a request."""
    guards = {key: value for key, value in policy["spec"].items() if key not in _NO_GUARD}
    said = dig(policy, "status", "ancestors") or []
    in_force = said and all((accepted := condition(policy, "Accepted", each)) and accepted.true for each in said)
    rules = dig(policy, "spec", "authorization", "rules") or []
    refuses = rules or dig(policy, "spec", "authorization", "defaultAction") == "Deny"
    if not (refuses and in_force):
        return {describe(policy)} if guards else set()
    return {"authorization"} if _is_list(guards) else {"authorization", describe(policy)}


def loses_host(view: GatewayView, route: Route, listener: Listener, version: tuple[int, ...] | None) -> bool:
    """A route that lists a host gets it from neither of two listeners that claim it.

    From 1.9.1 on, a listener that lost the conflict takes nothing. One with no certificate is never judged to lose.
    """
    rivals = view.topology.claims(listener.gateway, listener.hostname, listener.port)
    if not route.hostnames or len(rivals) < 2:
        return False
    if any(view.lacks_certificate(each) for each in rivals if not each.is_(listener)):
        return True
    if version and version >= (1,):
        return version < (1, 9, 1)
    said = dig(route.obj, "status", "parents") or []
    here = (each for each in said if listener.named_by(each["parentRef"], route.namespace))
    return any((accepted := condition(route.obj, "Accepted", each)) and accepted.false for each in here)
