"""Timing a command, and the rows of the result."""

import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from certshift_lab.errors import LabError
from certshift_lab.load import Load
from certshift_lab.pulumi_cli import Run, live_members_of_session

_SAMPLE_SECONDS = 0.2


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    beside: float
    target: float
    unit: str = "s"

    @property
    def met(self) -> bool:
        return self.ours <= self.beside * self.target

    def __str__(self) -> str:
        figures = f"{self.ours:.1f} {self.unit} | {self.beside:.1f} {self.unit} | {self.ours / self.beside:.2f}"
        return f"| {self.work} | {figures} | {self.target}{'' if self.met else ' MISSED'} |"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The sum of the peak resident sizes of the Python processes: the program and the provider."""


def cost_of(run: Run) -> Cost:
    """Of a command that has just been started, and must succeed."""
    started, peaks, ended = time.monotonic(), dict[int, int](), threading.Event()

    def sample() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            for pid in live_members_of_session(run.pid):
                with suppress(OSError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    if re.match(r"Name:\s+(python|certshift)", status) and (
                        peak := re.search(r"VmHWM:\s+(\d+)", status)
                    ):
                        peaks[pid] = int(peak[1])

    threading.Thread(target=sample, daemon=True).start()
    try:
        while run.running:
            time.sleep(0.01)
        seconds = time.monotonic() - started
    finally:
        ended.set()
    if (result := run.wait()).code != 0:
        raise LabError(f"the measured command failed:\n{result.output}")
    return Cost(seconds, sum(peaks.values()) / 1024)


def require_unharmed(load: Load) -> None:
    print(f"   {load.failed:,} of {load.sent:,} requests failed", flush=True)
    if load.failed:
        raise LabError(repr(load))
