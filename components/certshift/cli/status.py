"""`certshift status`: compare a stack file with what is stored and served."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.console import Console

from certshift.cli.output import EXIT_FINDINGS, print_utf8
from certshift.cli.stack_file import AS_IN_FILE, StackOptions, connected, open_stack
from certshift.errors import InputError
from certshift.status.gather import gather
from certshift.status.page import as_page
from certshift.status.prometheus import as_prometheus
from certshift.status.report import Status, Thresholds
from certshift.status.table import as_table

Output = Literal["table", "json", "prometheus", "html"]
_FORMATS: dict[Output, Callable[[Status], str]] = {
    "table": lambda report: as_table(report).plain,
    "json": lambda report: report.model_dump_json(indent=2),
    "prometheus": as_prometheus,
    "html": as_page,
}


def status(
    file: Path,
    /,
    *,
    output: Annotated[Output, Parameter(alias="-o")] = "table",
    warn_below: str | None = None,
    critical_below: str | None = None,
    options: StackOptions = AS_IN_FILE,
) -> None:
    """Compare a stack file with the certificates that the cluster stores and serves. Nothing is written.

    Exits with 0 if all is well, 1 if there are findings, and 2 if the file or the cluster cannot be read. For example:

        certshift status stacks/Pulumi.prod.yaml
        certshift status stacks/Pulumi.prod.yaml --output html > status.html

    Parameters
    ----------
    file
        The stack file.
    output
        The format.
    warn_below
        Warn when a certificate of a chain has less than this share of its lifetime left. By default 25%.
    critical_below
        Below this share the finding is critical. By default 10%.
    """
    thresholds = thresholds_of(warn_below, critical_below)
    read, target = open_stack(file, options)
    with connected(read, target) as (world, cache):
        report = gather(cache, read.name, thresholds, world)
    if output == "table" and (console := Console(soft_wrap=True)).is_terminal:
        console.print(as_table(report))
    else:
        print_utf8(_FORMATS[output](report))
    sys.exit(0 if report.severity == "ok" else EXIT_FINDINGS)


def thresholds_of(warn_below: str | None, critical_below: str | None) -> Thresholds:
    """A default gives way to the threshold that is given."""
    usual = Thresholds()
    critical = usual.critical if critical_below is None else _share("--critical-below", critical_below)
    warning = max(usual.warning, critical) if warn_below is None else _share("--warn-below", warn_below)
    if critical_below is not None and critical > warning:
        raise InputError(f"--critical-below {critical_below} is above --warn-below {warn_below}; swap them")
    return Thresholds(warning=warning, critical=min(critical, warning))


def _share(option: str, text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"{option} takes a share of the lifetime, such as 25% or 0.25, not {text!r}")
    return share
