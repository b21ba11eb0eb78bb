"""Child processes that end when this process does, however it ends."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from certshift_lab.errors import LabError
from certshift_lab.waiting import until

Command = Sequence[str | Path]

# The kernel ties a child to the thread that started it, so one lasting thread starts them all.
_LASTING_THREAD = ThreadPoolExecutor(1, "spawner")


def module(name: str, *arguments: str | Path) -> list[str]:
    """The command that runs a module in this Python environment."""
    return [sys.executable, "-P", "-m", name, *map(str, arguments)]


def spawn(
    command: Command, *, root: Path = Path("/"), thread: ThreadPoolExecutor = _LASTING_THREAD, **options: Any
) -> "subprocess.Popen[str]":
    tethered = module("certshift_lab.tether", str(os.getpid()), root, *command)
    return thread.submit(lambda: subprocess.Popen(tethered, text=True, errors="replace", **options)).result()


def last_lines(text: str, count: int = 15) -> str:
    return "\n".join(f"  {line[:400]}" for line in text.splitlines()[-count:])


def run(command: Command, what: str, timeout: float | None = None, **options: Any) -> str:
    """Run to the end and return stdout. A failure is reported as "cannot WHAT"."""
    with spawn(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as child:
        try:
            output, complaints = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise LabError(f"cannot {what}: no result after {timeout:g} s") from None
        finally:
            child.kill()
    if child.returncode != 0:
        raise LabError(f"cannot {what}:\n{last_lines(output + complaints)}")
    return output


class Server:
    """A long-running program with a log file."""

    def __init__(
        self, name: str, command: Command, logs: Path, env: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        self.name = name
        self.command = list(command)
        self.log = logs / f"{name}.log"
        # The machine's variables stay out: ETCD_* or KUBERNETES_* would change what a server does.
        self._options = {"env": {"GOGC": "200", **python_variables(), **(env or {})}, **options}
        self._process: subprocess.Popen[str] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        if self.running:
            return
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a") as log:
            self._process = spawn(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self._options)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def require_running(self) -> None:
        if not self.running:
            raise LabError(f"{self.name} stopped. The end of {self.log}:\n{last_lines(self.log.read_text())}")

    def wait_until(self, ready: Callable[[], object], what: str = "to be ready") -> None:
        """Wait for a condition, but fail at once if the program stops."""

        def check() -> object:
            self.require_running()
            return ready()

        until(check, f"{self.name} {what} (see {self.log})", timeout=300)


def python_variables() -> dict[str, str]:
    """What the tether needs to start this same Python."""
    return {name: os.environ[name] for name in ("HOME", "LD_LIBRARY_PATH", "PYTHONPATH") if name in os.environ}
