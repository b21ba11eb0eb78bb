"""Wheels of certshift's dependencies, so that installing it can be tested where there is no network."""

import hashlib
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from certshift_lab import processes
from certshift_lab.errors import LabError
from certshift_lab.programs.recipes import Recipe

_CHECKOUT = Path(__file__).parents[3]


@dataclass(frozen=True)
class Wheelhouse(Recipe):
    def make(self, folder: Path, target: Path) -> None:
        constraints = _CHECKOUT / "constraints.txt"
        pip = processes.module("pip", "download", "--only-binary=:all:", "--constraint", constraints, "--dest", target)
        processes.run([*pip, "pip", *_requirements()], "download certshift's dependencies")

    def fingerprint(self) -> str:
        wanted = sys.implementation.cache_tag, _requirements(), (_CHECKOUT / "constraints.txt").read_text()
        return hashlib.sha256(repr(wanted).encode()).hexdigest()


def _requirements() -> list[str]:
    try:
        project = tomllib.loads((_CHECKOUT / "pyproject.toml").read_text())
    except OSError:
        raise LabError("the wheelhouse is for the tests, and needs a checkout of certshift") from None
    return [*project["build-system"]["requires"], *project["project"]["dependencies"]]
