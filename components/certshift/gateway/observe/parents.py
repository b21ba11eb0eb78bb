"""A route's `parentRefs` at each end of a move, and in between."""

from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Parent, Route
from certshift.gateway.spec.api import ParentRef
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.gateway.spec.manifests import SET_LISTENER

MOST_PARENTS = 32


def names_set(move: Move, route: Route, ref: ParentRef) -> bool:
    """Not by the listener of another of the app's hosts."""
    section = ref.get("sectionName", "")
    theirs = section.startswith(SET_LISTENER) and section != move.host.listener
    return Parent.named_by(ref, route.namespace) == move.app.set_parent and not theirs


def names_source(move: Move, route: Route, ref: ParentRef) -> bool:
    return move.source_listener is not None and move.source_listener.named_by(ref, route.namespace)


def has_set_ref(move: Move, route: Route) -> bool:
    return any(names_set(move, route, ref) for ref in route.live_parents)


def has_source_ref(move: Move, route: Route) -> bool:
    return any(names_source(move, route, ref) for ref in route.live_parents)


def on_both(move: Move, route: Route, parents: list[ParentRef] | None = None) -> list[ParentRef]:
    """The set's ref follows the old one, so that dropping either leaves the other in its place."""
    refs = list(route.parents if parents is None else parents)
    old = [index for index, ref in enumerate(refs) if names_source(move, route, ref)]
    new = [index for index, ref in enumerate(refs) if names_set(move, route, ref)]
    if not new:
        last = not old or _serves_elsewhere(move, route, refs[old[-1]])
        new = [len(refs) if last else old[-1] + 1]
        refs.insert(new[0], move.target.ref())
    if not old:
        refs[new[0] : new[0]] = _original(move, route, refs)
    return refs


def on_set(move: Move, route: Route, parents: list[ParentRef] | None = None) -> list[ParentRef]:
    """A ref with no `sectionName` stays for as long as it serves something else, such as port 80.

    One that has gone does not return: what it would reach now, the route never served.
    """
    present = route.parents if parents is None else parents
    return [
        ref
        for ref in on_both(move, route, parents)
        if not names_source(move, route, ref) or (ref in present and _serves_elsewhere(move, route, ref))
    ]


def on_gateway(move: Move, route: Route, parents: list[ParentRef] | None = None) -> list[ParentRef]:
    if (
        move.app.holder is None
        and move.cluster.get(LISTENER_SET, move.namespace, move.intent.name)
        and not move.rewrote(route)
    ):
        # The set of that name is another app's, on another Gateway or of another stack, and so are the refs to it.
        return route.parents if parents is None else parents
    return [
        ref
        for ref in on_both(move, route, parents)
        if not names_set(move, route, ref) or _serves_sibling(move, route, ref)
    ]


def _serves_sibling(move: Move, route: Route, ref: ParentRef) -> bool:
    return any(each.named_by(ref, route.namespace) and route.hosts_on(each) for each in move.app.siblings)


def _original(move: Move, route: Route, others: list[ParentRef]) -> list[ParentRef]:
    if move.source_listener is None:
        return []
    saved = move.origin.parents.get(route.key, []) if move.origin else []
    # The API refuses a ref with no section beside another to the same parent.
    crowded = any(Parent.named_by(ref, route.namespace) == move.view.parent for ref in others)
    usable = [ref for ref in saved if names_source(move, route, ref) and ("sectionName" in ref or not crowded)]
    return usable or [move.source_listener.ref()]


def _serves_elsewhere(move: Move, route: Route, ref: ParentRef) -> bool:
    for listener in move.topology.reached_by(route, ref):
        if listener.is_(move.old):
            continue
        hosts = move.topology.served(route, listener)
        if hosts - {move.hostname} if listener.port == move.port else hosts:
            return True
    return False


def are_settled(move: Move) -> bool:
    """Whether every route reads as it will on the set."""
    return not any(route.record or route.parents != on_set(move, route) for route in move.routes)


def is_undone(move: Move, route: Route) -> bool:
    """Whether another writer has taken the set's ref or the rewrite off it."""
    unmasked = (
        route.record is not None and move.rewrote(route) and route.record.masked_hostnames != route.live_hostnames
    )
    return unmasked or not has_set_ref(move, route)
