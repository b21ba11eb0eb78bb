"""Ten apps on a cluster with 15,000 unrelated objects, beside the same on a quiet one."""

import base64
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import Cost, Row, cost_of, require_unharmed
from certshift_lab import manifests
from certshift_lab.errors import LabError
from certshift_lab.kube import Object
from certshift_lab.lab import Lab
from certshift_lab.pulumi_cli import Project, Run
from certshift_lab.seed import stack_config
from certshift_lab.site import Site

TEAMS = 500
TARGET = 2


def rows(lab: Lab, folder: Path) -> Iterator[Row]:
    quiet = _costs(lab, folder / "quiet")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda team: list(map(lab.kube.create, _unrelated(f"team-{team}"))), range(TEAMS)))
    busy = _costs(lab, folder / "busy")
    for work in quiet:
        yield Row(f"{work} of 10 apps on a busy cluster", busy[work].seconds, quiet[work].seconds, TARGET)
        yield Row(f"The memory of that {work}", busy[work].megabytes, quiet[work].megabytes, TARGET, "MB")


def _unrelated(team: str) -> Iterator[Object]:
    """Thirty objects. The routes are of another Gateway, and no workload has a pod."""
    yield manifests.namespace(team)
    for name in (f"app-{number}" for number in range(10)):
        data = {
            key: base64.b64encode(os.urandom(size)).decode() for key, size in (("tls.crt", 2400), ("tls.key", 1700))
        }
        yield manifests.manifest(*manifests.SECRET, team, name, type="kubernetes.io/tls", data=data)
    for name in (f"app-{number}" for number in range(7)):
        yield manifests.manifest("v1", "ConfigMap", team, name, data={"settings": "x" * 1000})
    for name in (f"app-{number}" for number in range(5)):
        yield manifests.manifest(*manifests.SERVICE, team, name, spec={"clusterIP": "None", "ports": [{"port": 80}]})
        yield manifests.http_route(team, name, f"{name}.{team}.test", name, manifests.parent_ref("elsewhere", "other"))
    for name in ("web", "worker"):
        pod = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": name, "image": name}]}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pod}
        yield manifests.manifest(*manifests.DEPLOYMENT, team, name, spec=spec)


def _costs(lab: Lab, folder: Path) -> dict[str, Cost]:
    with Site(lab, manager="kubectl") as site, Project(lab, folder) as project:
        apps = site.add_apps(*(f"app-{number}" for number in range(10)))
        project.configure(stack_config(site, apps))
        costs = {"`preview`": cost_of(project.start("preview"))}
        with site.load(*apps) as load:
            costs["`up`"] = cost_of(project.start("up"))
        require_unharmed(load)
        if {each["state"] for each in project.outputs()["apps"].values()} != {"onListenerSet"}:
            raise LabError("the apps did not move as the benchmark means them to")
        status = [Path(sys.executable).with_name("certshift"), "status", project.stack_file]
        costs["`status`"] = cost_of(Run(status, cwd=folder, env=project.env))
        return costs
