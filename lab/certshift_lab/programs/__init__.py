"""The lab's pinned programs, each installed into the cache folder when it is first needed."""

import os
from pathlib import Path

from certshift_lab.programs import broker
from certshift_lab.programs.cache import cache_folder, folder_of, install_all, is_installed
from certshift_lab.programs.catalog import find, versions
from certshift_lab.programs.recipes import Program

__all__ = ["Program", "cache_folder", "find", "install", "path", "versions"]


def install(*programs: Program) -> None:
    missing = [program for program in programs if not is_installed(program)]
    if not missing:
        return
    if broker.VARIABLE in os.environ:
        broker.ask(missing)
    else:
        install_all(missing)


def path(name: str, version: str | None = None) -> Path:
    """Where a program is, after installing it if need be."""
    program = find(name, version)
    install(program)
    return folder_of(program) / program.file
