"""Writing the includes, and naming files as a stack file does."""

import glob
from pathlib import Path

from certshift.errors import InputError


def from_project(path: Path, project: Path | None) -> str:
    """Relative to the project if it is inside it, so that the stack file can be committed."""
    path = path.expanduser().resolve()
    return (path.relative_to(project) if project and path.is_relative_to(project) else path).as_posix()


def write_includes(files: dict[str, str], folder: Path, project: Path | None) -> list[str]:
    """Returns the value of `certshift:include`. If a file is there with other contents, nothing is written."""
    wanted = {folder / name: text.encode() for name, text in files.items()}
    try:
        if other := [path.name for path, content in wanted.items() if path.exists() and path.read_bytes() != content]:
            raise InputError(f"{folder} already has its own {', '.join(other)}; give --out another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in wanted.items():
            if not path.exists():
                with path.open("xb") as stream:
                    stream.write(content)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    # A pattern would also take in whatever else the folder holds.
    return [glob.escape(from_project(path, project)) for path in wanted]
