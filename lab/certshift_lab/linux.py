"""The few system calls that Python 3.11 does not wrap."""

import ctypes
import os
import signal

NEW_MOUNT = 0x00020000
NEW_USER = 0x10000000
NEW_PID = 0x20000000
NEW_NETWORK = 0x40000000

_PR_SET_PDEATHSIG = 1
_MS_NOSUID_NODEV_NOEXEC = 0b1110
_MS_BIND = 4096
_MNT_DETACH = 2


def _call(name: str, *arguments: int | bytes | None) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(kinds: int) -> None:
    _call("unshare", kinds)


def setns(descriptor: int, kinds: int) -> None:
    _call("setns", descriptor, kinds)


def mount_proc() -> None:
    _call("mount", b"proc", b"/proc", b"proc", _MS_NOSUID_NODEV_NOEXEC, None)


def bind(file: os.PathLike[str], over: os.PathLike[str]) -> None:
    _call("mount", os.fsencode(file), os.fsencode(over), None, _MS_BIND, None)


def unbind(place: os.PathLike[str]) -> None:
    _call("umount2", os.fsencode(place), _MNT_DETACH)


def die_with_parent() -> None:
    """Have the kernel kill this process when the *thread* that started it ends."""
    _call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL.value, 0, 0, 0)
