"""Who else writes an object, and would undo a change to it."""

import json
from contextlib import suppress
from enum import StrEnum
from typing import Any

from certshift.kube.objects import Obj, annotations_of, contains, controller_of, dig, labels_of, owners_of


class Tool(StrEnum):
    """What applies an object from files. Those that render charts come before Helm, whose marks they pass on."""

    ARGO_CD = "Argo CD"
    FLUX_HELM = "Flux's helm-controller"
    FLUX = "Flux"
    HELM = "Helm"


LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
FLUX_PAUSE = "kustomize.toolkit.fluxcd.io/reconcile"
PAUSED_BY = "certshift.io/paused-by"
TOOL_MANAGERS = {
    "argocd-controller": Tool.ARGO_CD,
    "argocd-application-controller": Tool.ARGO_CD,
    "helm-controller": Tool.FLUX_HELM,
    "kustomize-controller": Tool.FLUX,
    "helm": Tool.HELM,
}
OPERATORS = ("nebari-operator",)
"""Controllers that write parts of objects which they do not own."""
_MARKS = {
    "argocd.argoproj.io/tracking-id": Tool.ARGO_CD,
    "argocd.argoproj.io/instance": Tool.ARGO_CD,
    "helm.toolkit.fluxcd.io/name": Tool.FLUX_HELM,
    "kustomize.toolkit.fluxcd.io/name": Tool.FLUX,
    "meta.helm.sh/release-name": Tool.HELM,
}


def managers_of(obj: Obj, *path: str, part: str = "f:spec") -> list[str]:
    entries = obj["metadata"].get("managedFields") or []
    return sorted({each["manager"] for each in entries if dig(each.get("fieldsV1"), part, *path) is not None})


def tool_of(obj: Obj, *path: str) -> Tool | None:
    """What applies the object's spec from Git, or the field of it at this `managedFields` path."""
    # cert-manager's Gateway shim copies the Gateway's labels to a Certificate, which is in no file.
    copied = any(owner["kind"] == "Gateway" for owner in owners_of(obj))
    marks = {} if copied else labels_of(obj) | annotations_of(obj)
    if not (found := {TOOL_MANAGERS[name] for name in managers_of(obj) if name in TOOL_MANAGERS}):
        found = {tool for mark, tool in _MARKS.items() if mark in marks}
        found |= {Tool.HELM} if marks.get("app.kubernetes.io/managed-by") == "Helm" else set()
    if marks.get(FLUX_PAUSE, "").lower() == "disabled" and PAUSED_BY not in marks:
        found -= {Tool.FLUX}
    tool = next((tool for tool in Tool if tool in found), None)
    return tool if tool and (not path or _is_in_files(obj, path)) else None


def outlasts_commit(obj: Obj, *path: str) -> bool:
    """Server-side apply does not remove a field that a second manager shares."""
    return _is_applied_server_side(obj) and not set(managers_of(obj, *path)) <= TOOL_MANAGERS.keys()


def _is_applied_server_side(obj: Obj) -> bool:
    entries = obj["metadata"].get("managedFields") or []
    return any(each["manager"] in TOOL_MANAGERS and each.get("operation") == "Apply" for each in entries)


def _is_in_files(obj: Obj, path: tuple[str, ...]) -> bool:
    """After a client-side apply, `managedFields` says only who last changed a field, and not who would put it back."""
    managers = set(managers_of(obj, *path))
    if _is_applied_server_side(obj):
        return bool(managers & TOOL_MANAGERS.keys())
    with suppress(KeyError, ValueError):
        return _holds(dig(json.loads(annotations_of(obj)[LAST_APPLIED]), "spec"), path)
    return bool(managers - {"certshift", *OPERATORS}) or not TOOL_MANAGERS.keys() & managers_of(obj)


def _holds(value: Any, path: tuple[str, ...]) -> bool:
    for form, _, key in (step.partition(":") for step in path):
        items = value if isinstance(value, list) else []
        value = (
            dig(value, key) if form == "f" else next((each for each in items if contains(each, json.loads(key))), None)
        )
    return value is not None


def controller_writing(obj: Obj, *path: str) -> str | None:
    """A program that makes the object or this field from something else, so that no commit can change it."""
    if owner := controller_of(obj):
        return f"the controller of {owner['kind']} {owner['name']}"
    return next((name for name in managers_of(obj, *path) if name in OPERATORS), None)


def reconciler_of(obj: Obj, *path: str) -> str | None:
    """Whoever would put the object's spec, or this field of it, back as it was."""
    return controller_writing(obj, *path) or tool_of(obj, *path)
