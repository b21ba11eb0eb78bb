"""Waiting on a condition."""

import time
from collections.abc import Callable
from typing import TypeVar

from certshift_lab.errors import LabError

T = TypeVar("T")


class WaitTimeoutError(LabError, TimeoutError):
    """A condition did not come true in time."""


def until(predicate: Callable[[], T | None], what: str, timeout: float = 120) -> T:
    """Return the predicate's first true result."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise WaitTimeoutError(f"gave up after {timeout:g} s of waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return result
