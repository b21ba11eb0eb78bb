"""`certshift init`: write a Pulumi project."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from certshift.files.text import write_new
from certshift.scaffold import environment, project


def init(
    directory: Path,
    /,
    *,
    name: str | None = None,
    source: Annotated[str | None, Parameter(name="--from")] = None,
    install: Annotated[bool, Parameter(negative="--no-install")] = True,
) -> None:
    """Write a Pulumi project with the policy pack and a stack file to fill in, and install certshift in its `.venv`.

    No file is overwritten, so it is safe to run again. For example: `certshift init platform-tls`

    Parameters
    ----------
    directory
        Where the project goes. It is made if need be.
    name
        The Pulumi project's name. The default is the directory's. Projects on one cluster need different names.
    source
        Where the project gets certshift: a wheel, a folder, a `git+` URL or a pip requirement. The default is
        where this certshift came from.
    install
        Make `.venv` and install into it, unless certshift is already there.
    """
    folder = directory.absolute()
    origin = environment.origin_of(source)
    wanted = project.files(name or project.name_for(folder), origin)
    kept = write_new(folder, wanted, project.ESSENTIAL, "choose another folder")
    print(f"Wrote a Pulumi project in {directory}." + (f" Kept your {', '.join(kept)}." if kept else ""))
    if install and not environment.is_installed(folder):
        print(f"Installing certshift in {directory / '.venv'}", flush=True)
        environment.install(folder)
    print(f"Next:\n  cd {shlex.quote(str(directory))}")
    if not install:
        print("  python3 -m venv .venv && .venv/bin/pip install -r requirements.txt")
    print("  # describe your Gateway and apps in stacks/Pulumi.dev.yaml")
    print("  .venv/bin/certshift check stacks\n  pulumi stack init dev\n  pulumi up --policy-pack policies")
