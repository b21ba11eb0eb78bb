"""Every field of a Gateway, a listener and a route is carried over, stays where it is, or holds the app by name."""

import json
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

from certshift.gateway.observe.move import Move
from certshift.gateway.spec.kinds import ROUTE_KINDS
from certshift.planning import Hold


class Fate(Enum):
    CARRIED = auto()
    """The set's listener gets it, or the route keeps it, with all that is below it."""
    IRRELEVANT = auto()
    """It acts on the set as it did on the old listener, or the set has one of its own."""
    HOLDS = auto()


Fates = Mapping[str, "Fate | Fates"]

_REFERENCE: Fates = dict.fromkeys(("group", "kind", "name", "namespace"), Fate.CARRIED)
LISTENER: Fates = {
    "name": Fate.IRRELEVANT,
    **dict.fromkeys(("hostname", "port", "protocol"), Fate.CARRIED),
    "tls": {"mode": Fate.CARRIED, "options": Fate.CARRIED, "certificateRefs": _REFERENCE},
    "allowedRoutes": {"kinds": Fate.CARRIED, "namespaces": {"from": Fate.CARRIED, "selector": Fate.CARRIED}},
}
ROUTE: Fates = {
    "hostnames": Fate.CARRIED,
    "rules": Fate.CARRIED,
    "parentRefs": {**_REFERENCE, "sectionName": Fate.CARRIED, "port": Fate.CARRIED},
    "useDefaultGateways": Fate.HOLDS,  # It attaches to Gateways with no parentRef, and never to a set.
}
GATEWAY: Fates = {
    # `tls` goes by port, and so takes in a set's listeners.
    **dict.fromkeys(("gatewayClassName", "addresses", "infrastructure", "tls", "defaultScope"), Fate.IRRELEVANT),
    **dict.fromkeys(("listeners", "allowedListeners"), Fate.CARRIED),
}


def not_carried(value: Any, fates: Fates, path: str = "") -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        for key, inner in item.items():
            fate = fates.get(key, Fate.HOLDS)
            if fate is Fate.HOLDS and inner not in (None, "None"):
                yield path + key
            elif not isinstance(fate, Fate) and inner:
                yield from not_carried(inner, fate, f"{path}{key}.")


def field_would_be_lost(move: Move) -> Hold | None:
    place, field = next(_lost(move), (None, None))
    if field is None:
        return None
    cause = f"The field {field} of {place} has no known equal on a ListenerSet, so it would stop applying"
    return Hold("FieldNotPortable", cause, "leave the app on the Gateway, or upgrade certshift to one that knows it")


def _lost(move: Move) -> Iterator[tuple[object, str]]:
    listener, gateway = move.source_listener, move.view.gateway["spec"]
    if listener is None:
        return
    yield from ((listener, field) for field in not_carried(listener.spec, LISTENER))
    for ref in listener.spec.get("tls", {}).get("certificateRefs") or []:
        if (ref.get("group", ""), ref.get("kind", "Secret")) != ("", "Secret"):
            yield listener, f"tls.certificateRefs (kind {ref.get('kind')})"
    for each in listener.spec.get("allowedRoutes", {}).get("kinds") or []:
        if each["kind"] not in ROUTE_KINDS:
            yield listener, f"allowedRoutes.kinds ({each['kind']})"
    # The Gateway stays, so a field of it is lost only to a listener that it names.
    named = (
        field for field in not_carried(gateway, GATEWAY) if json.dumps(listener.name) in json.dumps(gateway[field])
    )
    yield from ((move.view.parent, f"spec.{field}") for field in named)
    by_default = move.topology.defaulted if gateway.get("defaultScope", "None") != "None" else []
    for route in [*move.routes, *(each for each in by_default if each.hosts_on(listener))]:
        yield from ((route, f"spec.{field}") for field in not_carried(route.obj["spec"], ROUTE))
