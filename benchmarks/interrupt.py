"""How long `pulumi up` takes to end after Ctrl-C in a wait."""

from collections.abc import Iterator
from pathlib import Path
from time import monotonic
from typing import Any

from benchmarks.measure import Row
from certshift_lab.lab import Lab
from certshift_lab.pulumi_cli import Project
from certshift_lab.seed import stack_config
from certshift_lab.site import Site
from certshift_lab.waiting import until

MOST_SECONDS = 5


def rows(lab: Lab, folder: Path) -> Iterator[Row]:
    with Site(lab) as site, Project(lab, folder / "project") as project:
        config: dict[str, Any] = stack_config(site, site.add_apps("app"))
        config["apps"]["app"]["certificate"]["certManager"]["duration"] = "30d"
        project.configure(config)
        lab.stop("cert-manager")
        run = project.start("up")
        run.wait_for_output("is not issued yet")
        pressed = monotonic()
        run.interrupt()
        until(lambda: not run.running, "pulumi to end")
        yield Row("Ctrl-C in a wait, beside its limit", monotonic() - pressed, MOST_SECONDS, 1)
