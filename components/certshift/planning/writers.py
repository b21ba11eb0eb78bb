"""Who else writes an object, and would undo a change to it."""

from certshift.kube.objects import Obj, annotations_of, controller_of, dig, labels_of

RECONCILERS = {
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


def managers_of(obj: Obj, *path: str, applying: bool = True) -> list[str]:
    entries = obj["metadata"].get("managedFields") or []
    entries = [each for each in entries if applying or each.get("operation") != "Apply"]
    return sorted({each["manager"] for each in entries if dig(each.get("fieldsV1"), "f:spec", *path) is not None})


def reconciler_of(obj: Obj, *path: str, applying: bool = True) -> str | None:
    """Who would put the object's spec, or the field at this `managedFields` path, back as it was."""
    if owner := controller_of(obj):
        return f"the controller of {owner['kind']} {owner['name']}"
    marks = labels_of(obj) | annotations_of(obj)
    paused = {"Flux"} if marks.get("kustomize.toolkit.fluxcd.io/reconcile") == "disabled" else set()
    of_field = {RECONCILERS[name] for name in managers_of(obj, *path, applying=applying) if name in RECONCILERS}
    of_object = {RECONCILERS[name] for name in managers_of(obj) if name in RECONCILERS}
    # A tool that applies the object but not this listener leaves the listener alone.
    marked = {tool for mark, tool in _MARKS.items() if mark in marks} - of_object
    return min((of_field | marked) - paused, default=None)
