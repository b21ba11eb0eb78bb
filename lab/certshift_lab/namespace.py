"""The lab's private user, network, PID and mount namespaces.

Run as `namespace new COMMAND...` or `namespace PID COMMAND...`, this module starts a command in new namespaces or in
those of a process. When the command of new namespaces ends, the kernel ends everything else in them.
"""

import os
import pwd
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TextIO

from certshift_lab import linux, processes
from certshift_lab.errors import LabError

INSIDE_VARIABLE = "CERTSHIFT_LAB_NAMESPACE"
SECONDS_TO_TIDY_AFTER_CTRL_C = 10

_KINDS = linux.NEW_USER | linux.NEW_NETWORK | linux.NEW_PID | linux.NEW_MOUNT
_REFUSED = """\
this machine refuses the unprivileged namespaces that the lab runs in ({}).
On Ubuntu 24.04 or later, allow them: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
Elsewhere, check the sysctl user.max_user_namespaces. A container must be privileged."""


def is_inside() -> bool:
    return INSIDE_VARIABLE in os.environ


def wrap(command: processes.Command, join: int | None = None) -> list[str]:
    return processes.module(__spec__.name, str(join or "new"), *command)


def require_support() -> None:
    """Fail now, and not after minutes of compiling."""
    if sys.platform != "linux":
        raise LabError("the lab runs on Linux only")
    processes.run(wrap(processes.module("certshift_lab.network")), "start the lab")


def run(
    command: processes.Command,
    env: Mapping[str, str] | None = None,
    join: int | None = None,
    output: TextIO | None = None,
) -> int:
    """Run a command on this terminal, in new namespaces or those of process `join`. Returns its exit code."""
    from certshift_lab.programs import broker  # Slow to import, and of no use to main().

    with broker.serving() as installer:
        variables = {**os.environ, **installer, **(env or {})}
        child = processes.spawn(wrap(command, join), env=variables, stdout=output, stderr=output)
        if join:
            # What Ctrl-C means is for the command to say: a shell or `pulumi up` carries on after the first.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            return _shell_code(child.wait())
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                child.wait(SECONDS_TO_TIDY_AFTER_CTRL_C)
            raise
        finally:
            child.terminate()
            child.wait()


def _shell_code(code: int) -> int:
    return 128 - code if code < 0 else code


def _create() -> None:
    user, group = os.getuid(), os.getgid()
    linux.unshare(_KINDS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def _join(pid: str) -> None:
    here = Path.cwd()
    descriptors = [
        os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net", "pid_for_children", "mnt")
    ]
    for descriptor in descriptors:
        linux.setns(descriptor, 0)
    os.chdir(here)


def _become(command: list[str]) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    # No proxy can be reached from here.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    try:
        os.execvpe(command[0], command, {**env, INSIDE_VARIABLE: "1"})
    except OSError as error:
        print(f"certshift: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


def _be_init(command: list[str]) -> NoReturn:
    from certshift_lab import network

    linux.mount_proc()
    network.set_up_loopback()
    if (child := os.fork()) == 0:
        _become(command)
    while (ended := os.wait())[0] != child:
        pass
    os._exit(_shell_code(os.waitstatus_to_exitcode(ended[1])))


def main(target: str, command: list[str]) -> int:
    # The terminal sends these to the command as well.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    # Inside, every user looks like root. These keep programs out of root's folders.
    with suppress(KeyError):
        account = pwd.getpwuid(os.getuid())
        os.environ.setdefault("LOGNAME", account.pw_name)
        os.environ.setdefault("HOME", account.pw_dir)
    if target == "new":
        _create()
    else:
        _join(target)
    parent_alive, held_by_parent = os.pipe()
    if (child := os.fork()) == 0:
        linux.die_with_parent()
        os.close(held_by_parent)
        os.set_blocking(parent_alive, False)
        with suppress(BlockingIOError):
            os.read(parent_alive, 1)
            return 1  # End of file: the parent died before the tie was made.
        (_be_init if target == "new" else _become)(command)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
    # The wait for a namespace's first process ends only when all the others have gone.
    return _shell_code(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1], sys.argv[2:]))
    except OSError as refusal:
        cause = _REFUSED.format(refusal.strerror) if sys.argv[1] == "new" else f"cannot enter the lab: {refusal}"
        print(cause, file=sys.stderr)
        sys.exit(2)
