"""Learning, inside a dynamic provider, that the user has stopped Pulumi."""

import inspect
import select
import sys
import threading
from typing import Any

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


def listen() -> None:
    host = vars(sys.modules["__main__"])
    if "DynamicResourceProviderServicer" in host and not isinstance(host.get("empty_pb2"), _CancelSpy | None):
        host["empty_pb2"] = _CancelSpy(host["empty_pb2"])


def cancelled() -> bool:
    return _requested.is_set() or not threading.main_thread().is_alive() or _engine_is_gone()


def _engine_is_gone() -> bool:
    """A killed engine leaves its providers running, but closes their standard output."""
    if sys.platform == "win32":
        return False
    poller = select.poll()
    poller.register(1, select.POLLERR)
    return any(events & select.POLLERR for _, events in poller.poll(0))
