"""`certshift check`: judge stack files and manifests with no cluster."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from certshift.check import formats
from certshift.check.run import check_files
from certshift.errors import InputError
from certshift.rules.catalog import read_settings


def check(
    *files: Annotated[str, Parameter(allow_leading_hyphen=True)],
    output: Annotated[Literal["text", "json", "sarif"], Parameter(alias="-o")] = "text",
    policy_config: Path | None = None,
    project: Path | None = None,
    strict: bool = False,
) -> None:
    """Judge stack files and Kubernetes manifests by the policy pack's rules, with no cluster and no Pulumi.

    Exits with 0 if all is well, 1 if a mandatory rule is broken or a stack file has a mistake, and 2 if a file cannot
    be read. For example:

        certshift check .
        certshift check stacks/Pulumi.prod.yaml
        helm template ./chart | certshift check - --output sarif

    Parameters
    ----------
    files
        YAML or JSON files, folders of them, or `-` for standard input. Each Kustomize overlay is built with kubectl
        and judged by itself. Other manifests are judged together.
    output
        The format.
    policy_config
        Rule levels and settings, as for `pulumi --policy-pack-config`. By default a stack uses the file
        `policy.STACK.json` beside its own, if there is one.
    project
        The folder that includes and `caFile` are relative to. By default, that of the nearest Pulumi.yaml.
    strict
        Exit with 1 for advisory findings too.
    """
    if not files:
        raise InputError(
            "`certshift check` needs files, folders, or - for standard input, as in: certshift check stacks"
        )
    if unknown := [name for name in files if name.startswith("-") and name != "-" and not Path(name).exists()]:
        raise InputError(f"unknown option {unknown[0]}; see `certshift check --help`")
    # Parsed files are all kept until the end, so the collector would only walk them again and again.
    gc.disable()
    try:
        outcome = check_files(files, read_settings(policy_config) if policy_config else None, project)
    finally:
        gc.enable()
    print({"text": formats.as_text, "json": formats.as_json, "sarif": formats.as_sarif}[output](outcome))
    sys.exit(outcome.exit_code(strict))
