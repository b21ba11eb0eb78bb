"""`python -m benchmarks.ingresses CLONE...`: how many hosts in these Git repositories convert with no loss.

Each is read as it was when ingress-nginx's end was announced, and each folder counts as one cluster with an empty
ConfigMap. Services and client CAs are taken to exist. Password hashes cannot be seen, so basic auth counts as held.
"""

import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import PurePosixPath

import yaml

from certshift.ingress.controller import Nginx, class_of
from certshift.ingress.convert import Target, convert
from certshift.ingress.server import Server
from tests.support.ingresses import PARENTS
from tests.support.snapshot import Snapshot

BEFORE = "2025-11-11"


class Manifests(Snapshot):
    def get(self, kind, namespace, name):
        metadata = {"namespace": namespace, "name": name}
        if kind.name == "Service":
            return {"spec": {"ports": [{"port": 80}]}}
        return None if kind.fields else {"kind": kind.name, "metadata": metadata, "data": {"ca.crt": "eA=="}}


def git(clone, *arguments):
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, text=True, errors="replace").stdout


def ingresses_in(text):
    """Those for ingress-nginx that can be read without a template engine."""
    try:
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except yaml.YAMLError:
        return
    for each in documents:
        if not isinstance(each, dict) or (each.get("apiVersion"), each.get("kind")) != (
            "networking.k8s.io/v1",
            "Ingress",
        ):
            continue
        each["metadata"].setdefault("namespace", "default")
        notes = each["metadata"].get("annotations") or {}
        if isinstance(each.get("spec"), dict) and ("nginx" in class_of(each) or "nginx.ingress" in "".join(notes)):
            each["spec"]["ingressClassName"] = "nginx"
            for rule in each["spec"].get("rules") or []:
                for path in (rule.get("http") or {}).get("paths") or []:
                    path["backend"].get("service", {})["port"] = {"number": 80}
            yield each


def losses_by_host(clone, commit):
    folders = defaultdict(list)
    for found in git(clone, "grep", "-lE", "^kind: Ingress$", commit, "--", "*.yaml", "*.yml").splitlines():
        folders[PurePosixPath(found).parent] += ingresses_in(git(clone, "show", found))
    for objects in folders.values():
        nginx = Nginx(Manifests(objects), frozenset({"nginx"}), workload="ingress-nginx")
        for server in (Server(nginx, host) for host in nginx.hosts if host):
            if server.mains:
                losses = convert(server, Target("default", "app", PARENTS)).losses
                yield {"a path" if loss.name.startswith("/") else loss.name for loss in losses}


def main(clones):
    everything = []
    for clone in clones:
        commit = git(clone, "rev-list", "-1", f"--before={BEFORE}T00:00Z", "HEAD").strip()
        everything += (hosts := list(losses_by_host(clone, commit)) if commit else [])
        print(f"{clone} at {commit[:9]}: {sum(not each for each in hosts)} of {len(hosts)} hosts convert")
    print(f"In all, {sum(not each for each in everything)} of {len(everything)}. Hosts held by:")
    for name, count in Counter(name for each in everything for name in each).most_common():
        print(f"{count:6} {name}")


if __name__ == "__main__":
    main(sys.argv[1:])
