"""Making, changing and deleting a host's routes and policies, so that no path is ever served without its guards.

A policy has no status until its route is attached. So a route is first made *closed*, with no backend, and gets its
backends once the controller has accepted its policies.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from certshift.gateway.checks.gates import after_grace, not_judged
from certshift.gateway.from_ingress import dns
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.manifests import NEW_GUARD
from certshift.gateway.spec.records import IngressRecord, RefusalRecord
from certshift.gateway.steps.drain import waited_out
from certshift.gateway.steps.policies import noted
from certshift.ingress import kinds
from certshift.ingress.guards import guards_in
from certshift.ingress.kinds import CLOSED, DIGEST
from certshift.ingress.patterns import same_path
from certshift.kube.kinds import Kind
from certshift.kube.objects import (
    Condition,
    Obj,
    annotations_of,
    condition,
    contains,
    describe,
    dig,
    merge_patch,
    name_of,
    namespace_of,
)
from certshift.kube.writes import Create, Delete, Patch, Write, annotate, manifest
from certshift.planning import Act, Hold, Reason, Wait
from certshift.values import fit_name, short_hash

_NOWHERE = {"matches": [{"path": {"type": "Exact", "value": "/.certshift-closed"}}]}
_HANDSHAKE = ("spec", "tls", "clientValidation")
_HEAD_START_SECONDS = 2
_CLOSING_SECONDS = 15


def _wanted(move: Move, *wanted: Kind) -> Iterator[tuple[Kind, Obj, Obj | None]]:
    """Each with the live object of its name."""
    source = move.ingresses
    for kind, obj in source.conversion.of(*wanted) if source.conversion else ():
        # The API server adds defaults, so only a digest shows that a key which was written is no longer wanted.
        notes = {DIGEST: short_hash(repr(obj["spec"]))} if "spec" in obj else {}
        metadata = obj["metadata"] | {"labels": source.labels, "annotations": notes}
        yield kind, obj | {"metadata": metadata}, move.cluster.get(kind, namespace_of(obj), name_of(obj))


def _write(kind: Kind, wanted: Obj, live: Obj | None) -> list[Write]:
    if live is None:
        return [Create(kind, wanted)]
    body = "spec" if "spec" in wanted else "data"
    if contains(live[body], wanted[body]) and annotations_of(wanted).items() <= annotations_of(live).items():
        return []
    changes = {"metadata": {"annotations": annotations_of(wanted)}, body: merge_patch(live[body], wanted[body])}
    return [Patch(kind, live, changes)]


def _act(reason: str, verb: str, writes: list[Write]) -> Act | None:
    more = f" and {len(writes) - 1} more" if len(writes) > 1 else ""
    return Act(reason, f"{verb} {describe(writes[0].obj)}{more}", writes) if writes else None


def _without_backends(route: Obj) -> list[Obj]:
    """It keeps its paths and answers 500, so that no other route gets them."""
    return [{"matches": rule["matches"]} for rule in route["spec"].get("rules") or [] if "matches" in rule]


def changes(move: Move) -> list[Write]:
    """All that the steps below will come to, for `certshift plan`."""
    writes = [write for each in _wanted(move, *kinds.MADE) for write in _write(*each)]
    return writes + [Delete(*each) for each in _unwanted(move)]


def _policy_writes(move: Move, found: Iterable[tuple[Kind, Obj, Obj | None]]) -> list[Write]:
    """A guard that is new to a listener which may have connections is marked, for `await_drain`."""
    routes = [route for _, route, _ in _wanted(move, kinds.ROUTE)]
    on_port_80 = {name_of(each) for each in routes if each["spec"]["parentRefs"][0]["kind"] == "Gateway"}
    writes: list[Write] = []
    for kind, wanted, live in found:
        merges = kind == kinds.SECURITY_POLICY and live is None and "mergeType" in wanted["spec"]
        new = merges or guards_in(wanted).keys() - guards_in(live).keys()
        late = new and (move.app.set or name_of(wanted) in on_port_80)
        writes += _write(kind, noted(wanted, {NEW_GUARD: "true"}) if late else wanted, live)
    return writes


def make_policies(move: Move) -> Act | None:
    return _act("PoliciesWritten", "wrote", _policy_writes(move, _wanted(move, *kinds.REFERENTS, *kinds.POLICIES)))


def write_guards(move: Move, but: Collection[str]) -> Act | None:
    """Only the guards that differ, and not for the routes in `but`. The conversion may lack one, so none goes."""
    found = list(_wanted(move, kinds.USERS_SECRET, kinds.GRANT))
    for kind, policy, live in _wanted(move, kinds.CLIENT_POLICY):
        if (demand := dig(policy, *_HANDSHAKE)) and not contains(dig(live, *_HANDSHAKE), demand):
            found.append((kind, policy, live))
    for kind, policy, live in _wanted(move, kinds.SECURITY_POLICY):
        if not contains(guards_in(live), guards_in(policy)) and describe(policy | {"kind": "HTTPRoute"}) not in but:
            both = policy | {"spec": guards_in(live) | policy["spec"]}
            found.append((kind, noted(both, {DIGEST: short_hash(repr(both["spec"]))}), live))
    ours = (each for each in found if each[2] is None or move.ingresses.owns(each[2]))
    return _act(Reason.GUARDS_WRITTEN, "wrote", _policy_writes(move, ours))


def await_drain(move: Move, seconds: float) -> Act | Wait | None:
    """A connection keeps the HTTP filters that it began with, so a new guard would let its next request through."""
    new = [each for _, each in move.ingresses.made(kinds.SECURITY_POLICY) if NEW_GUARD in annotations_of(each)]
    if new and not waited_out(move, Reason.DRAINING, seconds):
        words = f"{seconds:g}s for the proxy to end the connections that are older than {describe(new[0])}"
        return Wait(Reason.DRAINING, words)
    writes: list[Write] = [annotate(kinds.SECURITY_POLICY, each, {NEW_GUARD: None}) for each in new]
    return _act("GuardsInForce", "no connection is older than", writes)


def make_closed_routes(move: Move) -> Act | None:
    """On a host that has clients, a new route must take none of their requests until it is open."""
    writes: list[Write] = []
    for kind, route, live in _wanted(move, kinds.ROUTE):
        if live is None or IngressRecord.read(live) is None:
            rules = [_NOWHERE] if move.ingresses.was_compared else _without_backends(route)
            closed = route | {"spec": route["spec"] | {"rules": rules}}
            writes += _write(kind, noted(closed, {DIGEST: CLOSED, **dns.HIDDEN}), live)
    return _act("RoutesMade", "made, with no backend yet,", writes)


def _said(obj: Obj, type_: str) -> list[Condition]:
    parents = dig(obj, "status", "parents") or dig(obj, "status", "ancestors") or []
    return [found for each in parents if (found := condition(obj, type_, each))]


def _not_accepted(move: Move, objects: Iterable[Obj], *types: str) -> Wait | Hold | None:
    for obj in objects:
        said = [each for type_ in types for each in _said(obj, type_)]
        if refused := next((each for each in said if each.false), None):
            cause = f"{describe(obj)}, made for {move.hostname}, is refused: {refused}"
            return after_grace(move, Hold(Reason.CONVERSION_REFUSED, cause, "repair what that condition names"))
        if not said:
            return not_judged(describe(obj))
    return None


def guards_not_in_force(move: Move) -> Wait | Hold | None:
    live = [(kind, obj) for kind, _, obj in _wanted(move, kinds.ROUTE, *kinds.POLICIES) if obj]
    return _not_accepted(move, [obj for _, obj in live], "Accepted")


def open_routes(move: Move) -> Act | Wait | Hold | None:
    """New routes come first, since a path that leaves one route must already be in the next."""
    source = move.ingresses
    found = list(_wanted(move, kinds.ROUTE))
    for was_open in (False, True):
        writes: list[Write] = []
        for kind, route, live in found:
            if bool(record := IngressRecord.read(live)) == was_open:
                new = (record or IngressRecord()).model_copy(update=source.read_from)
                writes += _write(kind, noted(route, new.annotations(live)), live)
        if writes:
            return _act("RoutesOpened", "gave their rules to", writes)
    return _not_accepted(move, [live for *_, live in found if live], "Accepted", "ResolvedRefs")


def prune(move: Move) -> Act | Wait | None:
    return _delete(move, _unwanted(move))


def _unwanted(move: Move) -> list[tuple[Kind, Obj]]:
    conversion = move.ingresses.conversion
    if conversion is None:
        return []
    wanted = {describe(obj) for _, obj in conversion.objects}
    return [each for each in move.ingresses.made(*kinds.MADE) if describe(each[1]) not in wanted]


def _delete(move: Move, found: list[tuple[Kind, Obj]]) -> Act | Wait | None:
    if routes := [Delete(kind, obj) for kind, obj in found if kind == kinds.ROUTE]:
        return _act(Reason.ROUTES_DELETED, "deleted", [*routes])
    if found and move.follows_within(Reason.ROUTES_DELETED, _HEAD_START_SECONDS):
        return Wait(Reason.ROUTES_DELETED, "a moment, for the controller to see the routes go before their policies")
    # The policies go last: they are what shows that there is anything else.
    return _act("Tidied", "deleted", [Delete(kind, obj) for kind, obj in found])


def close_routes(move: Move, why: RefusalRecord | None = None) -> Act | None:
    notes = {IngressRecord.annotation: None, DIGEST: CLOSED, **(why.annotations() if why else {})}
    writes: list[Write] = [
        Patch(kinds.ROUTE, route, {"metadata": {"annotations": notes}, "spec": {"rules": _without_backends(route)}})
        for route, record in zip(move.ingresses.made_routes, move.ingresses.records, strict=True)
        if record
    ]
    return _act(Reason.ROUTES_CLOSED, "took the backends from", writes)


def close_paths(
    move: Move, routes: Collection[str], paths: Sequence[tuple[Obj, Obj]], why: RefusalRecord | None
) -> Act | None:
    """These routes, and these paths under their parents. A path that no route has gets one, which `prune` deletes."""
    source, unrouted, writes = move.ingresses, list(paths), list[Write]()
    notes = {DIGEST: CLOSED, **(why.annotations() if why else {})}
    for route in source.made_routes:
        rules = []
        for rule in route["spec"]["rules"]:
            own = [
                (parent, path)
                for parent, path in paths
                if contains(route["spec"]["parentRefs"], [parent]) and same_path(rule["matches"][0]["path"], path)
            ]
            unrouted = [each for each in unrouted if each not in own]
            rules.append({"matches": rule["matches"]} if own or describe(route) in routes else rule)
        if rules != route["spec"]["rules"]:
            writes.append(Patch(kinds.ROUTE, route, {"metadata": {"annotations": notes}, "spec": {"rules": rules}}))
    for digest, (parent, path) in {short_hash(repr(each)): each for each in unrouted}.items():
        spec = {"parentRefs": [parent], "hostnames": [move.hostname], "rules": [{"matches": [{"path": path}]}]}
        made = manifest(kinds.ROUTE, move.namespace, fit_name(f"{move.intent.name}-closed-{digest}"), spec=spec)
        made["metadata"] |= {"labels": source.labels, "annotations": notes | dns.HIDDEN}
        writes.append(Create(kinds.ROUTE, made))
    return _act(Reason.ROUTES_CLOSED, "closed paths that would lack a guard, in", writes)


def remove(move: Move) -> Act | Wait | None:
    """Were a guarded path's route to go first, a route for `/` would serve that path."""
    if closing := close_routes(move):
        return closing
    unseen = any(not _said(route, "Accepted") for route in move.ingresses.made_routes)
    if unseen and move.follows_within(Reason.ROUTES_CLOSED, _CLOSING_SECONDS):
        return Wait(Reason.ROUTES_CLOSED, "for the controller to see that the routes are closed")
    return _delete(move, move.ingresses.made(*kinds.MADE))
