"""Whether a host has a safe order, by trying every form of its routes on the model. It uses no planner."""

import re
from itertools import product

from certshift_lab.manifests import https_listener, listener_set, parent_ref
from tests.support.envoy_model import EnvoyModel, key_of, look_up
from tests.support.fake_cluster import issued, tls_secret
from tests.support.layouts import CANARY

_PATHS = ("/", "/app", "/api", "/api/v1", *(f"/both-{name}" for name in "abcd"))
_ASKS = [(path, headers) for path in _PATHS for headers in ((), (CANARY,))]


def can_overlap(world, host, namespace):
    """Every order has a moment when the set and the old listener are both there, unless one write swaps them.

    That moment must answer as before, also on the connections that the old listener still has.
    """
    before = EnvoyModel(world.shadow.values(), world.key, world.version)
    old, gateway = before.chain(443, host), world.shadow[world.key]
    rule = gateway["spec"].get("allowedListeners", {}).get("namespaces", {})
    if old.hostname == host and not before._selects({"from": "None"} | rule, world.key[1], namespace):
        return True
    names = {host, "stranger.lab.test", "stranger.shared.lab.test"}
    names |= {name for each in before.listeners for name in each.table if "*" not in name}
    admitting = gateway | {"spec": gateway["spec"] | {"allowedListeners": {"namespaces": {"from": "All"}}}}
    made = [
        tls_secret(namespace, "moved", issued((host,))),
        listener_set(namespace, "moved", parent_ref(*world.key[1:]), https_listener("moved", host, "moved")),
    ]
    routes = [obj for key, obj in world.shadow.items() if key[0].endswith("Route") and host in _hosts(before, obj, old)]
    onto = parent_ref(namespace, "moved", "moved", "ListenerSet")

    def answers(model):
        kept = next(each for each in model.listeners if each.id == old.id)
        found = [
            model.request(443 if sni else 80, sni, name, *ask)
            for name in names
            for sni in (name, None)
            for ask in _ASKS
        ]
        return found + [look_up(kept.table, host, *ask) for ask in _ASKS]

    wanted = answers(before)
    return any(
        answers(EnvoyModel([*world.shadow.values(), admitting, *made, *forms], world.key, world.version)) == wanted
        for forms in product(*(_forms(before, route, onto) for route in routes))
    )


def _hosts(model, route, listener):
    refs = [ref for ref, verdict in model.verdicts.get(key_of(route), ()) if verdict == "Accepted"]
    named = any(
        ref.get("sectionName", listener.name) == listener.name and ref.get("port", listener.port) == listener.port
        for ref in refs
    )
    return model._hosts(route, listener) if named and model._allows(listener, key_of(route)[1]) else []


def _forms(model, route, onto):
    """As it is, with no hostnames, and matching on the host header with none or with a wildcard."""
    spec, hostnames = route["spec"], route["spec"].get("hostnames") or []
    yield route | {"spec": spec | {"parentRefs": [*spec["parentRefs"], onto]}}
    serving = [parent_ref(*model.gateway[1:], each.name) for each in model.listeners if _hosts(model, route, each)]
    bare = spec | {"hostnames": [], "parentRefs": [*serving, onto]}
    header = {"type": "RegularExpression", "name": "host", "value": "|".join(map(re.escape, hostnames))}
    rules = [
        rule
        | {"matches": [each | {"headers": [*each.get("headers", []), header]} for each in rule.get("matches") or [{}]]}
        for rule in spec["rules"]
    ]
    wide = [*hostnames, *("*." + each.partition(".")[2] for each in hostnames)]
    for form in (bare, bare | {"rules": rules}, bare | {"rules": rules, "hostnames": wide}):
        yield route | {"spec": form}
