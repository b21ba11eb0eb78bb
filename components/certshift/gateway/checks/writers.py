"""Others who write the Gateway or the routes, and would undo a move."""

import json
import re
from collections.abc import Iterator

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.ownership import ADMISSION, listener_path
from certshift.gateway.spec.kinds import LISTENER_SET
from certshift.kube.objects import Obj, annotations_of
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
_APPLIERS = {"Terraform": "Terraform", "pulumi-kubernetes": "Pulumi"}
"""By how its field manager begins, each tool that undoes a change only when somebody runs it."""
_RUNNING = re.compile(
    r"^manager$|\b(controller|operator|reconciler|fleetagent|configsync|kapp|crossplane|sveltos|kro)\b", re.IGNORECASE
)
"""Field managers of programs that reconcile by themselves. Kubebuilder's projects are called `manager`."""


def would_be_undone(move: Move) -> Hold | None:
    """A controller makes its objects from something else, so no commit can change them."""
    if move.git.ignored or move.source_listener is None:
        return None
    gateway, found = move.view.gateway, []
    path = ("f:listeners",) if move.on_set else listener_path(move.source_listener)
    writer = _controller(move, gateway, *path) or (None if move.admitted else _controller(move, gateway, *ADMISSION))
    found += [f"{writer} writes {move.view.parent}"] if writer else []
    for route in move.routes:
        refs = parents.on_gateway(move, route) if move.on_set else parents.on_set(move, route)
        if refs != route.parents and (
            writer := controller_writing(route.obj) or _controller(move, route.obj, "f:parentRefs")
        ):
            found.append(f"{writer} writes {route}")
    if not found:
        return None
    fix = "stop that controller from writing it, and set ignoreOtherWriters"
    return Hold("OtherWriter", f"{' and '.join(found)}, and would undo the move", fix)


def _controller(move: Move, obj: Obj, *path: str) -> str | None:
    """One that is known by its name alone does not bar the way back, which restores what it wrote."""
    running = (name for name in _strangers(obj, *path) if _RUNNING.search(name) and not move.on_set)
    return controller_writing(obj, *path) or next((f"the field manager {name!r}" for name in running), None)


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
        writer = reconciler_of(route.obj) or _applier(route.obj)
        writer = writer or ("`kubectl apply`" if LAST_APPLIED in annotations_of(route.obj) else None)
        change = f"in {route}, set spec.parentRefs to {json.dumps(parents.on_set(move, route), sort_keys=True)}"
        # Once the source has the change too, its tool shares the field.
        behind = (
            managers == ["certshift"]
            if move.git.tool(route.obj)
            else not (move.settled and set(managers) - {"certshift"}) or _last_applied_without_set(route.obj)
        )
        if writer and behind:
            yield f"{writer} manages {route}, and would detach it again. Commit this at its source: {change}."
        for name in () if move.on_set else _strangers(route.obj, "f:parentRefs"):
            yield _may_undo(name, str(route), change)


def _gateway_warnings(move: Move) -> Iterator[str]:
    gateway, listener = move.view.gateway, move.source_listener
    assert listener is not None
    remove = "" if move.shared else f"remove the listener {listener.name} and "
    change = f"{remove}have allowedListeners select the namespace {move.namespace}"
    for name in _strangers(gateway, *listener_path(listener)) if move.old else ():
        yield _may_undo(name, str(listener), change)
    # A removal leaves no owner behind. That the source admits the namespace is the sign that it has the change.
    path = listener_path(listener) if move.old else ()
    writer = reconciler_of(gateway, *path) or _applier(gateway, *path)
    admitters = set(managers_of(gateway, *ADMISSION))
    if move.git.has_gateway:
        behind = move.settled and admitters == {"certshift"}
    else:
        behind = not (move.settled and admitters - {"certshift"} and move.namespace in move.view.record.admitted)
    if writer and behind:
        undoes = f"{writer} manages {move.view.parent}, and would undo the move"
        yield f"{undoes} unless its source has this change: {change}."


def _last_applied_without_set(route: Obj) -> bool:
    """An edit by hand takes the field over too, and changes no file."""
    applied = annotations_of(route).get(LAST_APPLIED, "")
    return '"parentRefs"' in applied and f'"{LISTENER_SET.name}"' not in applied


def _applier(obj: Obj, *path: str) -> str | None:
    names = managers_of(obj, *path)
    tools = (tool for start, tool in _APPLIERS.items() for name in names if name.startswith(start))
    return next(tools, None if set(_KUBECTL_APPLY).isdisjoint(names) else "`kubectl apply`")


def _strangers(obj: Obj, *path: str) -> list[str]:
    known = (*OPERATORS, *TOOL_MANAGERS, *_KUBECTL_APPLY)
    return [
        name for name in managers_of(obj, *path) if name not in known and not name.startswith((*_BY_HAND, *_APPLIERS))
    ]


def _may_undo(manager: str, what: str, change: str) -> str:
    return f"The field manager {manager!r} wrote {what}. If it runs again, it needs this change first: {change}."
