"""Writing the includes, and naming files as a stack file does."""

import glob
from pathlib import Path

from certshift.files.text import write_new


def from_project(path: Path, project: Path | None) -> str:
    """Relative to the project if it is inside it, so that the stack file can be committed."""
    path = path.expanduser().resolve()
    return (path.relative_to(project) if project and path.is_relative_to(project) else path).as_posix()


def write_includes(files: dict[str, str], folder: Path, project: Path | None) -> list[str]:
    """Returns the value of `certshift:include`. If a file is there with other contents, nothing is written."""
    write_new(folder, {name: text.encode() for name, text in files.items()}, files, "give --out another folder")
    # A pattern would also take in whatever else the folder holds.
    return [glob.escape(from_project(folder / name, project)) for name in files]
