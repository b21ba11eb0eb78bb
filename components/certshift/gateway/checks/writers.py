"""Others who write the Gateway or the routes, and would undo a move."""

import json
from collections.abc import Iterator

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.ownership import ADMISSION, listener_path
from certshift.kube.objects import annotations_of
from certshift.planning import Hold
from certshift.planning.writers import (
    LAST_APPLIED,
    OPERATORS,
    TOOL_MANAGERS,
    controller_writing,
    managers_of,
    reconciler_of,
)

_BY_HAND = ("certshift", "kubectl-", "before-first-apply")
_KUBECTL_APPLY = ("kubectl-client-side-apply", "kubectl")


def would_be_undone(move: Move) -> Hold | None:
    """A controller makes its objects from something else, so no commit can change them."""
    if move.git.ignored or move.source_listener is None:
        return None
    gateway, found = move.view.gateway, []
    path = ("f:listeners",) if move.on_set else listener_path(move.source_listener)
    writer = controller_writing(gateway, *path) or (None if move.admitted else controller_writing(gateway, *ADMISSION))
    found += [f"{writer} writes {move.view.parent}"] if writer else []
    for route in move.routes:
        refs = parents.on_gateway(move, route) if move.on_set else parents.on_set(move, route)
        if refs != route.parents and (writer := controller_writing(route.obj)):
            found.append(f"{writer} writes {route}")
    if not found:
        return None
    fix = "stop that controller from writing it, and set ignoreOtherWriters"
    return Hold("OtherWriter", f"{' and '.join(found)}, and would undo the move", fix)


def cannot_leave(move: Move) -> Hold | None:
    """`certshift patch` knows only the stack file's entries, so an app goes back before it is dropped."""
    moved = (route for route in move.routes if route.record or route.parents != parents.on_gateway(move, route))
    places = [(str(route), move.git.tool(route.obj)) for route in moved]
    places += [(str(move.view.parent), move.git.tool(move.view.gateway))] if move.on_set and not move.shared else []
    if not (found := [f"{what} ({tool})" for what, tool in places if tool]):
        return None
    return Hold(
        "OtherWriter",
        f"Going back takes commits to {' and '.join(found)}",
        "keep the entry with `attach: gateway` until it is onGateway, or list it in certshift:release to leave it on "
        "its ListenerSet",
    )


def writer_warnings(move: Move) -> Iterator[str]:
    """For a change that certshift makes, or has made, behind the back of the object's source."""
    if move.source_listener is None:
        return
    yield from _gateway_warnings(move)
    for route in move.routes:
        managers = managers_of(route.obj, "f:parentRefs")
        applied = LAST_APPLIED in annotations_of(route.obj)
        applied = applied or not set(_KUBECTL_APPLY).isdisjoint(managers_of(route.obj))
        writer = reconciler_of(route.obj) or ("`kubectl apply`" if applied else None)
        # Once the source has the change too, its tool shares the field.
        behind = (
            managers == ["certshift"]
            if move.git.tool(route.obj)
            else not (move.settled and set(managers) - {"certshift"})
        )
        if writer and behind:
            refs = json.dumps(parents.on_set(move, route), sort_keys=True)
            yield (
                f"{writer} manages {route}, and would detach it again. "
                f"Commit this at its source: in {route}, set spec.parentRefs to {refs}."
            )
        yield from _strangers(managers if move.old else [], str(route))


def _gateway_warnings(move: Move) -> Iterator[str]:
    gateway, listener = move.view.gateway, move.source_listener
    assert listener is not None
    managers = managers_of(gateway, *listener_path(listener))
    yield from _strangers(managers if move.old else [], str(listener))
    # A removal leaves no owner behind. That the source admits the namespace is the sign that it has the change.
    path = listener_path(listener) if move.old else ()
    applied = not set(_KUBECTL_APPLY).isdisjoint(managers_of(gateway, *path))
    writer = reconciler_of(gateway, *path) or ("`kubectl apply`" if applied else None)
    admitters = set(managers_of(gateway, *ADMISSION))
    if move.git.has_gateway:
        behind = move.settled and admitters == {"certshift"}
    else:
        behind = not (move.settled and admitters - {"certshift"} and move.namespace in move.view.record.admitted)
    if writer and behind:
        remove = "" if move.shared else f"remove the listener {listener.name} and "
        yield (
            f"{writer} manages {move.view.parent}, and would undo the move unless its source has this change: "
            f"{remove}have allowedListeners select the namespace {move.namespace}."
        )


def _strangers(managers: list[str], what: str) -> Iterator[str]:
    for name in managers:
        if name not in (*OPERATORS, *TOOL_MANAGERS, *_KUBECTL_APPLY) and not name.startswith(_BY_HAND):
            yield f"The field manager {name!r} wrote {what}. If it still runs, it may undo the move."
