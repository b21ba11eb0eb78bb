"""Moving 60 apps beside a raw script, and doing nothing to them beside a plain Pulumi program."""

import json
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measure import Row, cost_of, require_unharmed
from benchmarks.raw_move import raw_move
from certshift_lab import manifests
from certshift_lab.errors import LabError
from certshift_lab.lab import Lab
from certshift_lab.pulumi_cli import Project
from certshift_lab.seed import stack_config
from certshift_lab.site import LabApp, Site
from certshift_lab.waiting import until

NAMES = [f"app-{number}" for number in range(60)]
MOVES, RESTS = 7, 5
"""On shared cores one move's time varies by a third, so that a median of three can hide a miss."""
PLAIN_PROGRAM = """
import json
from pathlib import Path

from pulumi_kubernetes.apiextensions import CustomResource

for each in json.loads(Path("objects.json").read_text()):
    name = f"{each['metadata']['namespace']}-{each['kind']}"
    CustomResource(name, each["apiVersion"], each["kind"], metadata=each["metadata"], spec=each["spec"])
"""


def rows(lab: Lab, folder: Path) -> Iterator[Row]:
    raw, kept, issued = [], [], []
    for turn in range(MOVES):
        with Site(lab, manager="kubectl") as site:
            apps = site.add_apps(*NAMES)
            with site.load(*apps) as load:
                raw.append(raw_move(site, apps))
            require_unharmed(load)
        _wait_until_quiet(lab)
        for seconds, name in ((issued, "issued"), (kept, "kept")):
            with Site(lab, manager="kubectl") as site, Project(lab, folder / f"{name}-{turn}") as project:
                apps = site.add_apps(*NAMES)
                seconds.append(_move(site, apps, project, issue=name == "issued"))
                if name == "kept" and turn == MOVES - 1:
                    at_rest = list(_at_rest(lab, site, apps, project, folder))
            _wait_until_quiet(lab)
        print(f"   raw {raw[-1]:.1f} s, issued {issued[-1]:.1f} s, kept {kept[-1]:.1f} s", flush=True)
    yield Row("`up` that moves 60 apps", *map(statistics.median, (kept, raw)), 1.5)
    yield Row("The same when no certificate can be kept", *map(statistics.median, (issued, raw)), 2)
    yield from at_rest


def _move(site: Site, apps: Sequence[LabApp], project: Project, *, issue: bool) -> float:
    config: dict[str, Any] = stack_config(site, apps)
    if issue:
        for entry in config["apps"].values():
            entry["certificate"]["certManager"]["duration"] = "30d"  # The old ones last longer, so they do not fit.
    project.configure(config)
    with site.load(*apps) as load:
        seconds = cost_of(project.start("up")).seconds
    require_unharmed(load)
    requests = site.kube.list("cert-manager.io/v1", "CertificateRequest", apps[0].namespace)
    if {each["state"] for each in project.outputs()["apps"].values()} != {"onListenerSet"} or bool(requests) != issue:
        raise LabError("the apps did not move as the benchmark means them to")
    return seconds


def _at_rest(lab: Lab, site: Site, apps: Sequence[LabApp], ours: Project, folder: Path) -> Iterator[Row]:
    objects = []
    for app in apps:
        listener = manifests.https_listener("plain", f"plain-{app.hostname}", "plain", app.namespace)
        objects += [
            manifests.certificate(app.namespace, "plain", "plain", f"plain-{app.hostname}"),
            manifests.listener_set(app.namespace, "plain", site.parent_ref(), listener),
        ]
    with Project(lab, folder / "plain", PLAIN_PROGRAM, kubernetes_plugin=True) as plain:
        (plain.directory / "objects.json").write_text(json.dumps(objects))
        plain.up()
        site.wait_until_served(*(f"plain-{app.hostname}" for app in apps), status=404)
        for verb, work in (("preview", "`preview`"), ("up", "`up` with no change")):
            turns = [
                [cost_of(project.start(verb, "--expect-no-changes")).seconds for project in (ours, plain)]
                for _ in range(RESTS)
            ]
            mine, theirs = map(statistics.median, zip(*turns, strict=True))
            yield Row(f"{work} at 60 apps", mine, theirs, 1.5)


def _wait_until_quiet(lab: Lab) -> None:
    def gone() -> bool:
        return not any("deletionTimestamp" in each["metadata"] for each in lab.kube.list(*manifests.NAMESPACE))

    until(gone, "the last site's namespaces to go", timeout=600)
