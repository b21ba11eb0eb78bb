"""A program that only the distribution packages. It is unpacked into the cache folder, and nothing is installed."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from certshift_lab import processes
from certshift_lab.errors import LabError
from certshift_lab.programs.recipes import Recipe


@dataclass(frozen=True)
class Debian(Recipe):
    """The package, with those of its dependencies that this machine lacks."""

    package: str

    def make(self, folder: Path, target: Path) -> None:
        if shutil.which("apt-get") is None:
            raise LabError(f"cannot download {self.package}: it comes from Debian or Ubuntu, and there is no apt-get")
        with tempfile.TemporaryDirectory() as state:
            for each in ("lists", "archives"):
                Path(state, each, "partial").mkdir(parents=True)
            settings = [f"Dir::State::lists={state}/lists", f"Dir::Cache={state}", "Debug::NoLocking=true"]
            apt = ["apt-get", "--yes", *(f"-o{each}" for each in settings)]
            processes.run([*apt, "update"], "read the distribution's list of packages")
            download = ["install", "--download-only", "--reinstall", "--no-install-recommends", self.package]
            processes.run([*apt, *download], f"download {self.package}")
            for archive in Path(state, "archives").glob("*.deb"):
                processes.run(["dpkg-deb", "--extract", archive, folder], f"unpack {archive.name}")


def library_path(program: Path) -> str:
    """For a program in `usr/bin` or `usr/sbin` of such a folder."""
    return ":".join(str(each) for each in program.parents[2].glob("**/lib/*-linux-*"))
