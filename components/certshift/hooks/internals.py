"""All that certshift takes from Pulumi beyond its public API. Look here first when a new Pulumi breaks something."""

import asyncio
import contextvars
import inspect
import os
import select
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

import pulumi
from pulumi.resource import DependencyResource
from pulumi.runtime import Settings, rpc
from pulumi.runtime.config import CONFIG, get_config_env, is_config_secret
from pulumi.runtime.proto import engine_pb2

_MOST_ANCESTORS = 3
_HOST_THREADS = 256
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


def widen_host() -> None:
    """The provider host has four threads. Entries that leave together must all arrive, to share their writes."""
    for frame in _frames():
        if frame.f_code.co_name == "_worker" and (pool := frame.f_locals.get("executor_reference")):
            pool()._max_workers = _HOST_THREADS


def show_status(line: str) -> None:
    """From a provider, a line that is shown while it holds. What it prints is all repeated at the end of the run."""
    # Once the engine is gone, `cancelled` ends the run.
    with suppress(Exception):
        _engine().Log(engine_pb2.LogRequest(severity=engine_pb2.INFO, message=line, ephemeral=True), timeout=5)


@cache
def _engine() -> Any:
    """The host is started with the engine's address as its last argument, and makes no use of it."""
    return contextvars.Context().run(lambda: Settings("", "", engine=sys.argv[-1]).engine)


def as_secret(value: object) -> dict[str, object]:
    """For a provider's reply. Pulumi itself only carries a mark over from an input of the same name."""
    return {rpc._special_sig_key: rpc._special_secret_sig, "value": value}


def is_unknown(value: object) -> bool:
    """Whether a provider's input is one that a preview cannot know yet."""
    return type(value).__name__ == "Unknown"


def all_config() -> dict[str, Any]:
    """`pulumi.Config` reads a key, but cannot list them."""
    return {**get_config_env(), **CONFIG.get()}


def is_secret_config(key: str) -> bool:
    """Whether the value is a secret, or has one within it."""
    return is_config_secret(key)


def program_error() -> Callable[[], BaseException | None]:
    """Call this from the program. Pulumi goes on registering resources after the program has raised."""
    runner = next((frame for frame in _frames() if frame.f_code.co_name == "run_pulumi_func"), None)
    return lambda: runner.f_locals.get("ex") if runner else None


def program_is_in_a_call() -> bool:
    """Whether this task runs only because the program waits for an invoke, or for a transform to be registered."""
    callers = (each.f_back for each in _frames() if each.f_code.co_name == "_sync_await" and each.f_back)
    return any(each.f_code.co_name.startswith(("invoke", "register_")) for each in callers)


def program_is_idle() -> bool:
    """Whether nothing could wake the program: no call to the engine or other job, no timer, no socket or pipe."""
    loop: Any = asyncio.get_running_loop()
    stacks = ([each for each, _ in traceback.walk_stack(top)] for top in sys._current_frames().values())
    working = any(frame.f_code.co_qualname == "_WorkItem.run" for stack in stacks for frame in stack)
    listening = isinstance(loop, asyncio.SelectorEventLoop) and len(vars(loop)["_selector"].get_map()) > 1
    return not (working or listening or loop._ready or any(not timer.cancelled() for timer in loop._scheduled))


def _frames() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))


def children_of(component: pulumi.Resource) -> set[pulumi.Resource]:
    """What Pulumi puts in the place of a component that is depended on. A remote one stands for itself."""
    return set() if getattr(component, "_remote", True) else set(component._childResources)


def protects(resource: pulumi.Resource) -> bool:
    """By its own option, or by a parent's."""
    return bool(resource._protect)


def reference(urn: str) -> pulumi.Resource:
    """A dependency that is recorded, and not waited for."""
    return DependencyResource(urn)


def engine_arguments() -> list[str]:
    """Empty where the system does not show them."""
    with suppress(OSError):
        if engine := engine_process():
            return arguments_of(engine)
    return []


def engine_process() -> Path | None:
    """The `pulumi` that started this process, through a launcher or a language host. Only Linux shows it."""
    process = Path("/proc/self")
    for _ in range(_MOST_ANCESTORS):
        process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])
        if Path(arguments_of(process)[0]).name == "pulumi":
            return process
    return None


def arguments_of(process: Path) -> list[str]:
    return os.fsdecode((process / "cmdline").read_bytes()).split("\0")
