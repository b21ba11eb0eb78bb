"""The scenarios of `certshift demo`.

Each module in this folder is one, named after its file. It has a docstring, `PROGRAMS` (names to install besides the
lab's own) and `run(lab, folder) -> list[str]`, which prints its story and returns what went wrong.
"""

import importlib
import os
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Protocol, cast

from certshift_lab import namespace, processes, programs
from certshift_lab.errors import LabError
from certshift_lab.lab import Lab, install_programs


class Scenario(Protocol):
    PROGRAMS: tuple[str, ...]

    def run(self, lab: Lab, folder: Path) -> list[str]: ...


def names() -> list[str]:
    return sorted(each.name.replace("_", "-") for each in pkgutil.iter_modules(__path__) if each.name[0] != "_")


def find(name: str) -> Scenario:
    if name not in names():
        raise LabError(f"there is no demo named {name!r}; choose from {', '.join(names())}")
    return cast(Scenario, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))


def play(name: str, envoy_gateway_version: str) -> int:
    """Run a scenario in a lab of its own, and return the exit code."""
    scenario = find(name)
    programs.find("envoy-gateway", envoy_gateway_version)
    namespace.require_support()
    install_programs(envoy_gateway_version, *scenario.PROGRAMS)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Else gRPC logs each handshake that is meant to fail.
    folder = Path(tempfile.mkdtemp(prefix="certshift-demo-"))
    code = 0
    try:
        code = namespace.run(processes.module(__name__, name, envoy_gateway_version, folder))
    finally:
        if code == 0:
            shutil.rmtree(folder, ignore_errors=True)
        else:
            print(f"The lab's logs are kept in {folder / 'lab/logs'}", file=sys.stderr)
    return code
