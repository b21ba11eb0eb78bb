"""500 apps beside 50. One in ten has a listener to leave, and the others are new. Each has a namespace of its own."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import Cost, Row, cost_of, require_unharmed
from certshift_lab.errors import LabError
from certshift_lab.lab import Lab
from certshift_lab.pulumi_cli import Project, Run
from certshift_lab.seed import stack_config
from certshift_lab.site import Site

MOST_MEGABYTES = 500


def rows(lab: Lab, folder: Path) -> Iterator[Row]:
    few, many = (_costs(lab, folder / str(count), count) for count in (50, 500))
    for work in few:
        yield Row(f"{work} at 500 apps", many[work].seconds, few[work].seconds, 12)
    yield Row("Peak memory at 500 apps", max(cost.megabytes for cost in many.values()), MOST_MEGABYTES, 1, "MB")


def _costs(lab: Lab, folder: Path, count: int) -> dict[str, Cost]:
    with Site(lab, manager="kubectl") as site, Project(lab, folder) as project:
        old = site.add_apps(*(f"old-{number}" for number in range(count // 10)))
        new = [site.name_app(f"new-{number}") for number in range(count - len(old))]
        config: dict[str, Any] = stack_config(site, [*old, *new])
        for app in new:
            site.add_backend(app.namespace, app.service)
            config["apps"][app.name]["service"] = {"name": app.service}
        (folder / "apps.yaml").write_text(yaml.safe_dump({"apps": config.pop("apps")}))
        project.configure(config | {"include": ["apps.yaml"]})
        costs = {"First `preview`": cost_of(project.start("preview"))}
        with site.load(*old) as load:
            costs["First `up`"] = cost_of(project.start("up"))
        require_unharmed(load)
        if held := [name for name, each in project.outputs()["apps"].items() if each["state"] != "onListenerSet"]:
            raise LabError(f"{len(held)} apps did not move, such as {project.outputs()['apps'][held[0]]}")
        costs["`preview` with no change"] = cost_of(project.start("preview", "--expect-no-changes"))
        costs["`up` with no change"] = cost_of(project.start("up", "--expect-no-changes"))
        status = [Path(sys.executable).with_name("certshift"), "status", project.stack_file]
        costs["`status`"] = cost_of(Run(status, cwd=folder, env=project.env))
        return costs
