"""Giving a new project the same certshift as the one that is running."""

import json
import shlex
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from certshift.errors import CertshiftError, InputError


@dataclass(frozen=True)
class Origin:
    requirement: str
    """A line of requirements.txt."""
    archive: Path | None = None
    """A local file to keep in the project, so that it also installs on other machines."""


def origin_of(source: str | None) -> Origin:
    if source is None:
        installed = distribution("certshift")
        return recorded_origin(installed.read_text("direct_url.json"), installed.version)
    if not source.isprintable() or source.startswith("-"):
        raise InputError(f"--from {source!r} is not a wheel, a folder, a URL or a requirement")
    if source.startswith("certshift") and not source.endswith(".whl") and not Path(source).exists():
        return Origin(source)
    return _at(source) if "://" in source else _local(Path(source))


def recorded_origin(direct_url: str | None, version: str) -> Origin:
    """Installers record where a package came from, unless that was an index."""
    if not direct_url:
        return Origin(f"certshift=={version}")
    record = json.loads(direct_url)
    url, folder = record["url"], f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""
    if vcs := record.get("vcs_info"):
        return _at(f"{vcs['vcs']}+{url}@{vcs['commit_id']}{folder}")
    if not url.startswith("file:"):
        return _at(url + folder)
    return _local(Path(url2pathname(urlsplit(url).path)))


def _at(url: str) -> Origin:
    # The pip that comes with Python 3.11 refuses a repository's URL that has no host.
    return Origin(f"certshift @ {url.replace('+file:///', '+file://localhost/')}")


def _local(path: Path) -> Origin:
    if path.is_dir():
        return Origin(f"certshift @ {path.resolve().as_uri()}")
    if not path.is_file():
        raise InputError(
            f"certshift cannot be installed from {path}, which does not exist; name its source with --from"
        )
    return Origin(f"./vendor/{path.name}", path)


def _python(folder: Path) -> Path:
    return folder / ".venv" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def is_installed(folder: Path) -> bool:
    """Pulumi's Python host needs pip in the environment too."""
    command = [str(_python(folder)), "-I", "-c", "import certshift, pip"]
    return _python(folder).exists() and subprocess.run(command, capture_output=True, check=False).returncode == 0


def install(folder: Path) -> None:
    _run([sys.executable, "-m", "venv", ".venv"], folder)
    _run([str(_python(folder)), "-m", "pip", "install", "--quiet", "-r", "requirements.txt"], folder)


def _run(command: list[str], folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, errors="replace")
    except (OSError, subprocess.CalledProcessError) as error:
        said = error.strerror if isinstance(error, OSError) else (error.stderr or error.stdout)[-2000:].strip()
        raise CertshiftError(
            f"the project is written, but `{shlex.join(command)}` failed in {folder}:\n{said}\n"
            "Remove the cause, or correct requirements.txt, and run `certshift init` again."
        ) from None
