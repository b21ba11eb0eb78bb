"""The cache folder: one subfolder per program, which counts only once its marker is written."""

import fcntl
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from certshift_lab.errors import LabError
from certshift_lab.programs.recipes import GoBuild, Program

MARKER = ".complete"
HEARTBEAT_SECONDS = 20


def cache_folder() -> Path:
    if chosen := os.environ.get("CERTSHIFT_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "certshift"


def folder_of(program: Program) -> Path:
    return cache_folder() / f"{program.name}-{program.version}"


def is_installed(program: Program) -> bool:
    folder = folder_of(program)
    try:
        return (folder / MARKER).read_text() == program.recipe.fingerprint() and (folder / program.file).exists()
    except OSError:
        return False


def install_one(program: Program) -> None:
    folder = folder_of(program)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = folder.with_name(f"{folder.name}.lock").open("w")
    except OSError as error:
        raise LabError(
            f"cannot write to the cache folder {folder.parent}: {error.strerror}. Set CERTSHIFT_CACHE to another"
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say(f"{program}: waiting for another process that is installing it")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if is_installed(program):
            return
        started = time.monotonic()
        _say(f"{program}: {program.recipe.activity}")
        shutil.rmtree(folder, ignore_errors=True)
        target = folder / program.file
        target.parent.mkdir(parents=True, exist_ok=True)
        program.recipe.make(folder, target)
        if not target.exists():
            raise LabError(f"installing {program} did not produce {target}")
        (folder / MARKER).write_text(program.recipe.fingerprint())
        _say(f"{program}: installed in {time.monotonic() - started:.0f} s")


def install_all(programs: Sequence[Program]) -> None:
    """Download side by side, and meanwhile compile in turn, so that each build reuses the last one's packages."""
    builds = [program for program in programs if isinstance(program.recipe, GoBuild)]
    queues = [builds, *([program] for program in programs if program not in builds)]
    errors: list[Exception] = []

    def work(queue: Sequence[Program]) -> None:
        try:
            for program in queue:
                install_one(program)
        except Exception as error:
            errors.append(error)

    # Daemon threads, so that Ctrl-C need not wait for a build.
    threads = [threading.Thread(target=work, args=[queue], daemon=True) for queue in queues]
    for thread in threads:
        thread.start()
    started = last_heartbeat = time.monotonic()
    while not errors and (busy := [thread for thread in threads if thread.is_alive()]):
        busy[0].join(0.2)
        if time.monotonic() - last_heartbeat >= HEARTBEAT_SECONDS:
            last_heartbeat = time.monotonic()
            left = ", ".join(str(program) for program in programs if not is_installed(program))
            _say(f"after {last_heartbeat - started:.0f} s, still to come: {left}")
    if errors:
        raise errors[0]


def _say(message: str) -> None:
    sys.stderr.write(f"lab: {message}\n")
    sys.stderr.flush()
