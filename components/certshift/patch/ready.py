"""A change as a patch for the tool that makes the object, where no manifest can be edited."""

from certshift.files.writing import dump
from certshift.kube.objects import Obj, dig, name_of
from certshift.kube.writes import Patch
from certshift.patch.edits import edits_for, ends_of
from certshift.planning.writers import Tool, tool_of

_WHERE: dict[Tool | None, str] = {
    Tool.FLUX_HELM: "add this to the HelmRelease",
    Tool.HELM: "add this to the kustomization of a post-renderer",
}


def ready_patch(change: Patch, written: Obj | None) -> tuple[str, str]:
    """Where the patch goes, and its YAML. `written` is the manifest that a kustomization renames."""
    tool = tool_of(change.obj)
    # A chart's objects often get their namespace after they are patched, so the target has none.
    target = {"group": change.kind.api_version.partition("/")[0], "kind": change.kind.name, "name": name_of(change.obj)}
    if written:
        target |= {key: value for key, value in written["metadata"].items() if key in ("name", "namespace")}
    patches = {"patches": [{"target": target, "patch": dump(_body(change))}]}
    whole = {"spec": {"postRenderers": [{"kustomize": patches}]}} if tool is Tool.FLUX_HELM else patches
    return _WHERE.get(tool, "add this to the kustomization that builds it"), dump(whole)


def _body(change: Patch) -> Obj | list[Obj]:
    if "listeners" in change.changes.get("spec", {}):
        return _by_place(change)
    # In a merge patch, Kustomize takes an annotation's null for the text "null".
    if gone := [key for key, value in (dig(change.changes, "metadata", "annotations") or {}).items() if value is None]:
        spec = ends_of(change)[1].get("spec", {})
        return [{"op": "remove", "path": f"/metadata/annotations/{key.replace('/', '~1')}"} for key in gone] + [
            {"op": "add", "path": f"/spec/{key}", "value": spec[key]}
            if key in spec
            else {"op": "remove", "path": f"/spec/{key}"}
            for key in change.changes.get("spec", {})
        ]
    metadata = {"name": name_of(change.obj)} | (change.changes.get("metadata") or {})
    head = {"apiVersion": change.kind.api_version, "kind": change.kind.name, "metadata": metadata}
    return head | {key: value for key, value in change.changes.items() if key not in head}


def _by_place(change: Patch) -> list[Obj]:
    """A merge patch would pin every listener, so each is named by its place, with a test that fails if it has moved."""
    steps: list[Obj] = []
    listeners = list(change.obj["spec"]["listeners"])
    for edit in edits_for({"spec": change.obj["spec"]}, change)[0]:
        path = "/" + "/".join(map(str, edit.path))
        if edit.path[1] == "listeners" and isinstance(index := edit.path[2], int):
            if edit.op == "add" and len(edit.path) == 3:
                listeners.insert(index, edit.value)
            else:
                steps.append({"op": "test", "path": f"/spec/listeners/{index}/name", "value": listeners[index]["name"]})
                listeners[index : index + (len(edit.path) == 3)] = []
        steps.append({"op": edit.op, "path": path} | ({"value": edit.value} if edit.op == "add" else {}))
    return steps
