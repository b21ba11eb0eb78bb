"""Others who write the Gateway or the routes, and would undo a move."""

import json
from collections.abc import Iterator

from certshift.gateway import parents
from certshift.gateway.move import Move
from certshift.gateway.topology import Route
from certshift.kube.objects import Obj, annotations_of, controller_of, dig, labels_of
from certshift.planning import Hold

_RECONCILERS = {
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    "kustomize-controller": "Flux",
    "nebari-operator": "nebari-operator",
}
_MARKS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
}
_HARMLESS = ("certshift", "kubectl", "helm", "before-first-apply")


def _managers(obj: Obj, *path: str, applying: bool = True) -> list[str]:
    entries = obj["metadata"].get("managedFields") or []
    entries = [each for each in entries if applying or each.get("operation") != "Apply"]
    return sorted({each["manager"] for each in entries if dig(each.get("fieldsV1"), "f:spec", *path) is not None})


def keeper_of(obj: Obj, *path: str, applying: bool = True) -> str | None:
    """Who would put the object's spec, or the field at this `managedFields` path, back as it was."""
    if owner := controller_of(obj):
        return f"the controller of {owner['kind']} {owner['name']}"
    marks = labels_of(obj) | annotations_of(obj)
    paused = {"Flux"} if marks.get("kustomize.toolkit.fluxcd.io/reconcile") == "disabled" else set()
    of_field = {_RECONCILERS[name] for name in _managers(obj, *path, applying=applying) if name in _RECONCILERS}
    of_object = {_RECONCILERS[name] for name in _managers(obj) if name in _RECONCILERS}
    # A tool that applies the object but not this listener leaves the listener alone.
    marked = {tool for mark, tool in _MARKS.items() if mark in marks} - of_object
    return min((of_field | marked) - paused, default=None)


def _listener_path(move: Move) -> tuple[str, str]:
    return "f:listeners", "k:" + json.dumps({"name": move.source.name if move.source else ""}, separators=(",", ":"))


def _keeper_of_listener(move: Move) -> str | None:
    """With the listener gone, a writer that only takes the admission back takes the host down too."""
    gateway = move.site.gateway
    return keeper_of(gateway, *_listener_path(move)) or (
        None if move.admitted else keeper_of(gateway, "f:allowedListeners")
    )


def would_be_undone(move: Move, *, back: bool = False) -> Hold | None:
    if move.app.spec.ignore_other_writers or move.site.intent.spec.ignore_other_writers or move.source is None:
        return None
    keepers, changes = [], []
    # A tool that writes the whole list would drop a restored listener again. Server-side apply leaves it there.
    if keeper := keeper_of(move.site.gateway, "f:listeners", applying=False) if back else _keeper_of_listener(move):
        keepers.append(f"{keeper} writes {move.site.parent}")
    if back:
        changes.append(f"in {move.site.parent}, add the listener {_json(move.source.spec)}")
    else:
        changes.append(_gateway_change(move))
    for route in move.routes:
        refs = parents.on_gateway(move, route) if back else parents.on_set(move, route)
        if refs != route.parents and (keeper := keeper_of(route.obj)):
            keepers.append(f"{keeper} writes {route}")
        if refs != route.parents:
            changes.append(_route_change(route, refs))
    if not keepers:
        return None
    return Hold(
        "OtherWriter",
        f"{' and '.join(keepers)}, and would undo the move",
        "pause that writer, set ignoreOtherWriters, and run `pulumi up`; then, before resuming it, commit this: "
        + "; ".join(changes),
    )


def writer_warnings(move: Move) -> Iterator[str]:
    if move.source is None:
        return
    overridden = move.app.spec.ignore_other_writers or move.site.intent.spec.ignore_other_writers
    for route in move.routes:
        by_helm = labels_of(route.obj).get("app.kubernetes.io/managed-by") == "Helm" or (
            "meta.helm.sh/release-name" in annotations_of(route.obj)
        )
        keeper = "Helm" if by_helm else keeper_of(route.obj) if overridden else None
        # Once the source has the change too, its tool shares the field.
        if keeper and not (move.settled and set(_managers(route.obj, "f:parentRefs")) - {"certshift"}):
            change = _route_change(route, parents.on_set(move, route))
            yield f"{keeper} manages {route}, and would detach it again. Commit this at its source: {change}."
    if move.old:
        found = {(name, str(move.old)) for name in _managers(move.site.gateway, *_listener_path(move))}
        found |= {(name, str(route)) for route in move.routes for name in _managers(route.obj, "f:parentRefs")}
        if any(name.startswith("helm") for name in _managers(move.site.gateway, *_listener_path(move))):
            yield f"Helm manages {move.old}, and would put it back. Commit this at its source: {_gateway_change(move)}."
        for name, what in sorted(found):
            if name not in _RECONCILERS and not name.startswith(_HARMLESS):
                yield f"The field manager {name!r} wrote {what}. If it still runs, it may undo the move."


def _gateway_change(move: Move) -> str:
    remove = f"remove the listener {move.source.name} and " if move.source and not move.shared else ""
    return f"in {move.site.parent}, {remove}have allowedListeners select the namespace {move.namespace}"


def _route_change(route: Route, refs: list[Obj]) -> str:
    return f"in {route}, set spec.parentRefs to {_json(refs)}"


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)
