"""Others who write the Gateway or the routes, and would undo a move."""

import json
from collections.abc import Iterator

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Route
from certshift.gateway.spec.api import ParentRef
from certshift.kube.objects import annotations_of, labels_of
from certshift.planning import Hold
from certshift.planning.writers import OPERATORS, TOOL_MANAGERS, managers_of, reconciler_of

_HARMLESS = ("certshift", "kubectl", "helm", "before-first-apply")


def _listener_path(move: Move) -> tuple[str, str]:
    return "f:listeners", "k:" + json.dumps(
        {"name": move.source_listener.name if move.source_listener else ""}, separators=(",", ":")
    )


def _reconciler_of_listener(move: Move) -> str | None:
    """With the listener gone, a writer that only takes the admission back takes the host down too."""
    gateway = move.view.gateway
    return reconciler_of(gateway, *_listener_path(move)) or (
        None if move.admitted else reconciler_of(gateway, "f:allowedListeners")
    )


def would_be_undone(move: Move, *, back: bool = False) -> Hold | None:
    if (
        move.intent.spec.ignore_other_writers
        or move.view.intent.spec.ignore_other_writers
        or move.source_listener is None
    ):
        return None
    reconcilers, changes = [], []
    # A tool that writes the whole list would drop a restored listener again. Server-side apply leaves it there.
    if reconciler := reconciler_of(move.view.gateway, "f:listeners") if back else _reconciler_of_listener(move):
        reconcilers.append(f"{reconciler} writes {move.view.parent}")
    if back:
        changes.append(f"in {move.view.parent}, add the listener {_json(move.source_listener.spec)}")
    else:
        changes.append(_gateway_change(move))
    for route in move.routes:
        refs = parents.on_gateway(move, route) if back else parents.on_set(move, route)
        if refs != route.parents and (reconciler := reconciler_of(route.obj)):
            reconcilers.append(f"{reconciler} writes {route}")
        if refs != route.parents:
            changes.append(_route_change(route, refs))
    if not reconcilers:
        return None
    return Hold(
        "OtherWriter",
        f"{' and '.join(reconcilers)}, and would undo the move",
        "pause that writer, set ignoreOtherWriters, and run `pulumi up`; then, before resuming it, commit this: "
        + "; ".join(changes),
    )


def writer_warnings(move: Move) -> Iterator[str]:
    if move.source_listener is None:
        return
    overridden = move.intent.spec.ignore_other_writers or move.view.intent.spec.ignore_other_writers
    for route in move.routes:
        by_helm = labels_of(route.obj).get("app.kubernetes.io/managed-by") == "Helm" or (
            "meta.helm.sh/release-name" in annotations_of(route.obj)
        )
        reconciler = "Helm" if by_helm else reconciler_of(route.obj) if overridden else None
        # Once the source has the change too, its tool shares the field.
        if reconciler and not (move.settled and set(managers_of(route.obj, "f:parentRefs")) - {"certshift"}):
            change = _route_change(route, parents.on_set(move, route))
            yield f"{reconciler} manages {route}, and would detach it again. Commit this at its source: {change}."
    if move.old:
        found = {(name, str(move.old)) for name in managers_of(move.view.gateway, *_listener_path(move))}
        found |= {(name, str(route)) for route in move.routes for name in managers_of(route.obj, "f:parentRefs")}
        if any(name.startswith("helm") for name in managers_of(move.view.gateway, *_listener_path(move))):
            yield f"Helm manages {move.old}, and would put it back. Commit this at its source: {_gateway_change(move)}."
        for name, what in sorted(found):
            if name not in (*OPERATORS, *TOOL_MANAGERS) and not name.startswith(_HARMLESS):
                yield f"The field manager {name!r} wrote {what}. If it still runs, it may undo the move."


def _gateway_change(move: Move) -> str:
    remove = f"remove the listener {move.source_listener.name} and " if move.source_listener and not move.shared else ""
    return f"in {move.view.parent}, {remove}have allowedListeners select the namespace {move.namespace}"


def _route_change(route: Route, refs: list[ParentRef]) -> str:
    return f"in {route}, set spec.parentRefs to {_json(refs)}"


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)
