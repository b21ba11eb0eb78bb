"""Where a host's name leads, and keeping external-dns from moving or deleting its record early.

external-dns skips a route whose `controller` annotation names another program. Routes have one until it is safe for
them to claim the name.
"""

import ipaddress
from collections.abc import Iterable
from enum import Enum, auto

from certshift.gateway.checks.evidence import probes_wanted
from certshift.gateway.checks.external_dns import Install
from certshift.gateway.observe.gateway import published_addresses
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Route
from certshift.ingress import kinds
from certshift.kube.objects import Obj, annotations_of, describe, dig, namespace_of
from certshift.kube.writes import annotate
from certshift.planning import Act, Hold, Reason, Wait
from certshift.probes.dns import Lookup

_PREFIXES = ("external-dns.alpha.kubernetes.io/", "external-dns.kubernetes.io/")
HIDDEN = {f"{prefix}controller": "certshift" for prefix in _PREFIXES}
_OF_THE_INGRESS = ("target", "hostname", "ingress-hostname-source")


class Leads(Enum):
    TO_GATEWAY = auto()
    TO_BOTH = auto()
    ELSEWHERE = auto()
    UNKNOWN = auto()


def addresses_of(objects: Iterable[Obj]) -> list[str]:
    """Of Ingresses or Services."""
    found = (each for obj in objects for each in dig(obj, "status", "loadBalancer", "ingress") or [])
    return list(dict.fromkeys(filter(None, (each.get("ip") or each.get("hostname") for each in found))))


def record_type(address: str) -> str:
    try:
        return "A" if ipaddress.ip_address(address).version == 4 else "AAAA"
    except ValueError:
        return "CNAME"


def _resolved(move: Move, hostname: str) -> tuple[set[str], ...] | Wait:
    """The addresses of the host, of the Gateway and of the Ingress, or of its ingress-nginx once it is gone."""
    server, own = move.ingresses.server, published_addresses(move.view.gateway)
    rest = (obj for nginx in move.ingresses.former_controllers for obj in (*nginx.services, *nginx.ingresses))
    groups = [[hostname.replace("*", "certshift-probe")], own, addresses_of(server.mains if server else rest)]
    if not probes_wanted(move):
        return set(), set(), set()
    if missing := [Lookup(name) for group in groups for name in group if not move.world.results(Lookup(name))]:
        return Wait(Reason.PROBING, f"asking DNS where {hostname} leads", missing)
    return tuple({each for name in group for each in move.world.results(Lookup(name))[-1]} for group in groups)


def leads_to_ingress(move: Move) -> bool | Wait:
    """And nowhere else. Behind a CDN that cannot be known."""
    if isinstance(found := _resolved(move, move.hostname), Wait):
        return found
    now, _, old = found
    return bool(now) and now <= old and not is_targeted(move)


def left_behind(move: Move) -> Wait | Hold | None:
    """The Ingresses were deleted too early, so the host's clients reach an nginx that no longer knows it."""
    if isinstance(found := _resolved(move, move.hostname), Wait):
        return found
    now, new, old = found
    if not (stale := sorted(now & old - new)):
        return None
    cause = f"The Ingresses of {move.hostname} are gone, and DNS still leads to ingress-nginx at {', '.join(stale)}"
    return Hold(Reason.DNS_ON_INGRESS, cause, f"{change_words(move)}, or apply the Ingresses again")


def leads(move: Move, hostname: str) -> Leads | Wait:
    if isinstance(found := _resolved(move, hostname), Wait):
        return found
    now, new, old = found
    if not now & new:
        return Leads.ELSEWHERE if now else Leads.UNKNOWN
    # A load balancer with a name gives a few of its addresses at a time.
    named = "CNAME" in map(record_type, published_addresses(move.view.gateway))
    return Leads.TO_GATEWAY if now <= new or (named and not now & old) else Leads.TO_BOTH


def _notes(move: Move) -> dict[str, str]:
    found = (item for ingress in reversed(move.ingresses.mains) for item in annotations_of(ingress).items())
    return {key: value for key, value in found if key.startswith(_PREFIXES)}


def _targets(move: Move) -> set[str]:
    values = (value for key, value in _notes(move).items() if key.endswith("/target"))
    return {each.strip().rstrip(".") for value in values for each in value.split(",")}


def is_targeted(move: Move) -> bool:
    """Whether the Ingress tells external-dns to point the record at the Gateway."""
    return bool(_targets(move)) and _targets(move) <= set(published_addresses(move.view.gateway))


def _installs(move: Move) -> list[Install]:
    return [Install.of(*each) for each in move.view.survey.external_dns]


def keepers(move: Move) -> list[Install]:
    """Those that publish the host from its Ingress."""
    mains = move.ingresses.mains
    return [each for each in _installs(move) if any(each.publishes_ingress(move, namespace_of(one)) for one in mains)]


def _takes_routes(move: Move, install: Install) -> bool:
    routes = map(Route, move.ingresses.made_routes)
    seen = (route for route in routes if install.follows_sets or route.parents[0].get("kind") == "Gateway")
    return any(install.publishes(move, route) for route in seen)


def would_delete(move: Move) -> Install | None:
    """One that keeps the record for the Ingress, and would not for the routes."""
    return next((each for each in keepers(move) if each.deletes and not _takes_routes(move, each)), None)


def _stays_with_ingress(move: Move) -> bool:
    """By its TXT registry, external-dns leaves a record with the object that has it, if the types of record agree."""
    takers = [each for each in _installs(move) if _takes_routes(move, each)]
    old = _targets(move) or addresses_of(move.ingresses.mains)
    same_type = set(map(record_type, old)) == set(map(record_type, published_addresses(move.view.gateway)))
    return bool(takers) and same_type and all(each in keepers(move) and each.remembers_owners for each in takers)


def publish(move: Move) -> Act | Wait | None:
    """Lets the routes claim the name, with the Ingress's settings, so that the record outlives the Ingress."""
    routes = move.ingresses.made_routes
    hidden = [route for route in routes if HIDDEN.items() <= annotations_of(route).items()]
    if not hidden:
        return None
    if move.ingresses.server and len(hidden) == len(routes) and not is_targeted(move) and not _stays_with_ingress(move):
        where = leads(move, move.hostname)
        if where is not Leads.TO_GATEWAY:
            return where if isinstance(where, Wait) else None
    writes = [annotate(kinds.ROUTE, route, dict.fromkeys(HIDDEN) | carried(move)) for route in hidden]
    return Act("RoutesPublished", f"let external-dns see {', '.join(map(describe, hidden))}", writes)


def carried(move: Move) -> dict[str, str]:
    """Such as the TTL, and whether a CDN stands before the host."""
    return {key: value for key, value in _notes(move).items() if key.rpartition("/")[2] not in _OF_THE_INGRESS}


def change_words(move: Move) -> str:
    addresses = published_addresses(move.view.gateway)
    if keeper := next(iter(keepers(move)), None):
        key = f"{_PREFIXES[keeper.version is not None and keeper.version >= (0, 22)]}target"
        return f"external-dns keeps its record, so annotate its Ingresses with {key}: {','.join(addresses)}"
    records = " and ".join(f"{record_type(each)} {each}" for each in addresses) or "the Gateway's address"
    return f"set the record for {move.hostname} to {records}"
