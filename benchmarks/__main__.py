"""`python -m benchmarks [check] [move] [scale] [busy] [interrupt]`. Exits with 1 on a miss or a failed request."""

import sys
import tempfile
from pathlib import Path

from benchmarks import busy, check, interrupt, move, scale
from benchmarks.measure import Row
from certshift_lab import namespace
from certshift_lab.errors import LabError
from certshift_lab.lab import running

IN_THE_LAB = {"move": move.rows, "scale": scale.rows, "busy": busy.rows, "interrupt": interrupt.rows}
NAMES = ["check", *IN_THE_LAB]


def main(names: list[str]) -> int:
    if not set(names) <= set(NAMES):
        raise LabError(f"choose from {', '.join(NAMES)}")
    if not namespace.is_inside():
        namespace.require_support()
        return namespace.run([sys.executable, "-m", "benchmarks", *names])
    rows: list[Row] = []
    for name in names or NAMES:
        print(f"Measuring {name}", flush=True)
        if name == "check":
            rows += check.rows()
            continue
        with tempfile.TemporaryDirectory() as folder, running(Path(folder, "lab")) as lab:
            rows += IN_THE_LAB[name](lab, Path(folder))
    print("\n| Work | certshift | Beside | Ratio | At most |\n|---|---|---|---|---|", *rows, sep="\n")
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except LabError as error:
        sys.exit(f"certshift: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
