"""All that certshift takes from Pulumi beyond its public API. Look here first when a new Pulumi breaks something."""

import inspect
import os
import select
import sys
import threading
from pathlib import Path
from typing import Any

from pulumi.runtime.config import CONFIG, get_config_env

_MOST_ANCESTORS = 3
_requested = threading.Event()


class _CancelSpy:
    """Stands in for the module that the provider host's `Cancel` handler builds its reply from.

    On Ctrl-C the engine calls `Cancel` and then waits for the running step. The Python host answers that call without
    telling the provider, and offers no way to register for it.
    """

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        frame = inspect.currentframe()
        if frame and frame.f_back and frame.f_back.f_code.co_name == "Cancel":
            _requested.set()
        return getattr(self._module, name)


def listen_for_cancel() -> None:
    host = vars(sys.modules["__main__"])
    if "DynamicResourceProviderServicer" in host and not isinstance(host.get("empty_pb2"), _CancelSpy | None):
        host["empty_pb2"] = _CancelSpy(host["empty_pb2"])


def cancelled() -> bool:
    if _requested.is_set() or not threading.main_thread().is_alive():
        return True
    if sys.platform == "win32":
        return False
    # A killed engine leaves its providers running, but closes their standard output.
    poller = select.poll()
    poller.register(1, select.POLLERR)
    return any(events & select.POLLERR for _, events in poller.poll(0))


def is_unknown(value: object) -> bool:
    """Whether a provider's input is one that a preview cannot know yet."""
    return type(value).__name__ == "Unknown"


def all_config() -> dict[str, Any]:
    """`pulumi.Config` reads a key, but cannot list them."""
    return {**get_config_env(), **CONFIG.get()}


def engine_process() -> Path | None:
    """The `pulumi` that started this provider, through a launcher script. Only Linux shows it."""
    process = Path("/proc/self")
    for _ in range(_MOST_ANCESTORS):
        process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
        if Path(arguments_of(process)[0]).name == "pulumi":
            return process
    return None


def arguments_of(process: Path) -> list[str]:
    return os.fsdecode((process / "cmdline").read_bytes()).split("\0")
