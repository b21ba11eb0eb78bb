"""A stand-in for a Git repository and the tool that applies it, around the fake cluster.

git = FakeGit(stack.cluster, "flux")      # takes over the Gateway and the routes
stack.up(); git.commit(offered(stack))    # what `certshift patch` would edit
git.sync(git.behind()[:1]); git.revert(); git.sync()
"""

import copy
import json

from certshift.planning.commits import changes_of
from certshift.planning.targets import merged
from certshift.planning.writers import FLUX_PAUSE
from tests.support.envoy_model import key_of

TOOLS = {
    "flux": ("kustomize-controller", {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}),
    "argo": ("argocd-controller", {"annotations": {"argocd.argoproj.io/tracking-id": "apps"}}),
    "helm": ("helm", {"annotations": {"meta.helm.sh/release-name": "apps"}}),
}
KINDS = ("Gateway", "HTTPRoute", "GRPCRoute")


def offered(stack):
    """The changes that are safe to merge now, from a preview with no memory of any run."""
    return changes_of(stack.preview().values())


class FakeGit:
    """It applies as a forced server-side apply does: what Git lists wins, and what others added stays."""

    def __init__(self, cluster, tool="flux", keys=None):
        self.cluster, self.tool = cluster, tool
        keys = [key for key in cluster.objects if key[0] in KINDS] if keys is None else keys
        self.history = [{key: _as_written(cluster.objects[key]) for key in keys}]
        self._applied = dict(self.files)
        self.sync()

    @property
    def files(self):
        return self.history[-1]

    @property
    def merges(self):
        return len(self.history) - 1

    def commit(self, changes):
        """Whether that changed a file."""
        files = self.files | {key_of(each.obj): merged(self.files[key_of(each.obj)], each.changes) for each in changes}
        if changed := files != self.files:
            self.history.append(files)
        return changed

    def revert(self, count=1):
        """One commit that undoes the last `count`."""
        self.history.append(self.history[-1 - count])

    def behind(self):
        return [key for key, file in self.files.items() if self._applied[key] != file]

    def sync(self, keys=None):
        """Apply these objects, or all in a random order. The controllers may run between any two."""
        random = self.cluster.random
        for key in random.sample(list(self.files), len(self.files)) if keys is None else keys:
            self._apply(key)
            for _ in range(random.randint(0, 2)):
                self.cluster.tick()
        self.cluster.settle()

    def _apply(self, key):
        live, file, last = copy.deepcopy(self.cluster.objects[key]), self.files[key], self._applied[key]
        notes = live["metadata"].get("annotations", {})
        if self.tool == "flux" and notes.get(FLUX_PAUSE) == "disabled":
            return
        manager, marks = TOOLS[self.tool]
        spec = _over(live["spec"], last["spec"], file["spec"])
        fields = {f"f:{name}": {} for name in file["spec"]}
        if listeners := file["spec"].get("listeners"):
            known = {each["name"] for each in (*listeners, *last["spec"]["listeners"])}
            spec["listeners"] = listeners + [each for each in live["spec"]["listeners"] if each["name"] not in known]
            fields["f:listeners"] = {f'k:{{"name":{json.dumps(each["name"])}}}': {} for each in listeners}
        own = file["metadata"]["annotations"]
        owned = {"f:spec": fields, "f:metadata": {"f:annotations": {f"f:{name}": {} for name in own}}}
        metadata = live["metadata"] | {"annotations": _over(notes, last["metadata"]["annotations"], own)}
        metadata["managedFields"] = [{"manager": manager, "operation": "Apply", "fieldsV1": owned}]
        wanted = live | {"spec": spec, "metadata": merged(metadata, marks)}
        self._applied[key] = file
        if wanted != live:
            self.cluster.store(wanted)


def _as_written(obj):
    return {"metadata": {"annotations": obj["metadata"].get("annotations") or {}}, "spec": obj["spec"]}


def _over(live, last, file):
    return {key: value for key, value in live.items() if key not in last} | file
