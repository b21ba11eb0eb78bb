"""The last release's own code, taken from this repository's history."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

VERSION, COMMIT = "0.1.0", "c35bb86"
ROOT = Path(__file__).parents[2]
# Python imports this at start-up. It notes which process ran which file of the product.
_WITNESS = """
import sys

def note(event, arguments):
    if event == "exec" and "/components/certshift/" in (file := getattr(arguments[0], "co_filename", "")):
        with open({log!r}, "a") as log:
            log.write(("provider " if "pulumi.dynamic" in sys.orig_argv else "program ") + file + "\\n")

sys.addaudithook(note)
"""


def extract(folder, *paths):
    """Write the release's files, or only those under `paths`, into the folder."""
    archive = subprocess.run(["git", "archive", COMMIT, *paths], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise RuntimeError(
            f"Release {VERSION} ({COMMIT}) is not in the history of {ROOT}: {archive.stderr.decode().strip()}. "
            "This needs a git clone with its whole history. In a shallow one, run `git fetch --unshallow`."
        )
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


@contextmanager
def run_by_release(project, folder):
    """Meanwhile, the project's program and providers are the release's. Fails if they were not."""
    extract(folder, "components")
    product, log = folder / "components", folder / "ran.log"
    (product / "sitecustomize.py").write_text(_WITNESS.format(log=str(log)))
    log.touch()
    with patch.dict(project.env, PYTHONPATH=str(product), PYTHONDONTWRITEBYTECODE=""):
        yield
    ran = [line.split(" ", 1) for line in log.read_text().splitlines()]
    assert {process for process, _ in ran} == {"program", "provider"}
    assert {file for _, file in ran if not Path(file).is_relative_to(product)} == set()


def without_additions(now, stored):
    """Today's JSON without the keys that the stored one lacks, since a later release may add some."""
    if isinstance(now, dict) and isinstance(stored, dict):
        return {key: without_additions(now[key], stored[key]) for key in now if key in stored}
    if isinstance(now, list) and isinstance(stored, list) and len(now) == len(stored):
        return list(map(without_additions, now, stored))
    return now
