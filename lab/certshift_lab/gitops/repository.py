"""A real Git repository that holds a site's Gateway and routes."""

import os
import sys
from pathlib import Path

import yaml

from certshift_lab import processes, programs
from certshift_lab.kube import Object
from certshift_lab.manifests import GRPC_ROUTE, HTTP_ROUTE
from certshift_lab.site import Site

_IDENTITY = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "lab"), ("EMAIL", "lab@lab.test"))
}


class Repository:
    """`gateway.yaml`, a file in `apps/` for each route, and a kustomization. The cluster's objects are handed over."""

    def __init__(self, site: Site, folder: Path) -> None:
        self.site, self.folder = site, folder
        (folder / "apps").mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")
        routes = [
            route
            for kind in (HTTP_ROUTE, GRPC_ROUTE)
            for route in site.kube.list(*kind)
            if any(ref.get("namespace") == site.namespace for ref in route["spec"]["parentRefs"])
        ]
        self.objects = [site.gateway(), *routes]
        self.write("gateway.yaml", site.gateway())
        for route in routes:
            self.write(f"apps/{route['metadata']['name']}.yaml", route)
        self.commit("Describe the cluster")

    def write(self, name: str, *objects: Object) -> None:
        documents = (
            {key: obj[key] for key in ("apiVersion", "kind")}
            | {"metadata": {key: obj["metadata"][key] for key in ("name", "namespace")}, "spec": obj["spec"]}
            for obj in objects
        )
        (self.folder / name).write_text(
            f"# Reviewed by the platform team.\n{yaml.safe_dump_all(documents, sort_keys=False)}"
        )

    def read(self, name: str) -> Object:
        obj: Object = yaml.safe_load((self.folder / name).read_text())
        return obj

    def files(self) -> list[Path]:
        found = (each for each in self.folder.rglob("*.yaml") if ".git" not in each.parts)
        return sorted(each for each in found if each.name != "kustomization.yaml")

    def commit(self, message: str) -> bool:
        """Whether there was anything to commit."""
        resources = [str(each.relative_to(self.folder)) for each in self.files()]
        (self.folder / "kustomization.yaml").write_text(yaml.safe_dump({"resources": resources}))
        self.git("add", "--all")
        if changed := bool(self.git("status", "--porcelain")):
            self.git("commit", "--quiet", "--message", message)
        return changed

    def git(self, *arguments: str) -> str:
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **_IDENTITY}
        return processes.run(["git", *arguments], f"run git {arguments[0]}", cwd=self.folder, env=env)

    def certshift(self, *arguments: str | Path) -> str:
        """Run a command of certshift's, with kubectl at hand for the kustomization."""
        path = f"{programs.path('kubectl').parent}{os.pathsep}{os.environ['PATH']}"
        command = [Path(sys.executable).with_name("certshift"), *arguments, "--kubeconfig", self.site.lab.kubeconfig]
        return processes.run(command, f"run certshift {arguments[0]}", env=os.environ | {"PATH": path})

    def disown(self, manager: str) -> None:
        """After a tool's first apply: as if nothing else had ever written the objects' specs."""
        for obj in self.objects:
            place = obj["apiVersion"], obj["kind"], obj["metadata"]["namespace"], obj["metadata"]["name"]
            entries = (self.site.kube.get(*place) or obj)["metadata"]["managedFields"]
            kept = [each for each in entries if each["manager"] == manager or each.get("subresource")]
            self.site.kube.patch(*place, {"metadata": {"managedFields": kept}})
