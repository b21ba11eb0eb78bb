"""The part of `certshift demo` that runs inside the namespace: `demos SCENARIO ENVOY_GATEWAY_VERSION FOLDER`."""

import io
import sys
from pathlib import Path

from certshift_lab import demos
from certshift_lab.errors import LabError
from certshift_lab.lab import running


def main(name: str, envoy_gateway_version: str, folder: str) -> int:
    with running(Path(folder, "lab"), envoy_gateway_version) as lab:
        faults = demos.find(name).run(lab, Path(folder, "project"))
    for fault in faults:
        print(f"FAILED: {fault}")
    return 1 if faults else 0


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        sys.exit(main(*sys.argv[1:]))
    except LabError as error:
        print(f"certshift: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
