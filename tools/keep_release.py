"""Makes the fixtures in tests/unit/upgrade/stored with the last release's own code: `python -m tools.keep_release`.

Later releases must open these very texts. So run it only to cover more of that release, never to make a test pass.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.release import ROOT, VERSION, extract

FOLDER = ROOT / "tests/unit/upgrade/stored" / VERSION
_THIS_MACHINE = ("sourcePosition", "stackTrace")


def keep_records_and_surface(scratch: Path) -> None:
    extract(scratch)
    release = {"cwd": scratch, "env": os.environ | {"PYTHONPATH": "components:lab:."}, "check": True}
    subprocess.run([sys.executable, ROOT / "tools/release_records.py", FOLDER / "records.json"], **release)
    with (FOLDER / "surface.txt").open("w") as surface:
        subprocess.run([sys.executable, ROOT / "tools/surface.py"], stdout=surface, **release)


def deploy(scratch: Path) -> Path:
    test = ["tests/lab/test_upgrade.py", "-k", "every_section", "--basetemp", scratch]
    lab = [sys.executable, "-m", "certshift_lab.testing", "--envoy-gateway", "1.9.1"]
    subprocess.run([*lab, *test], cwd=ROOT, check=True)
    return next(scratch.glob("*/released.json"))


def keep_state(exported: Path) -> None:
    """All of `pulumi stack export` but the passphrase's salt and the paths of source files."""
    stack = json.loads(exported.read_text())
    deployment = stack["state"]["deployment"]
    del deployment["secrets_providers"]
    for resource in deployment["resources"]:
        for key in _THIS_MACHINE:
            resource.pop(key, None)
    (FOLDER / "stack.json").write_text(json.dumps(stack, indent=1) + "\n")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        keep_records_and_surface(Path(temporary, "release"))
        keep_state(deploy(Path(temporary, "lab")))
