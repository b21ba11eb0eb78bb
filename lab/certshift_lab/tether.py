"""Becomes a program that cannot outlive its parent: `tether PARENT_PID ROOT PROGRAM ARGS...`."""

import os
import signal
import sys

from certshift_lab import linux


def main(parent: str, root: str, *command: str) -> None:
    linux.die_with_parent()
    if os.getppid() != int(parent):
        sys.exit("the parent has already ended")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        if root == "/":
            os.execvp(command[0], command)
        # Opened first, so the program need not be inside the new root. It must be a static one.
        program = os.open(command[0], os.O_RDONLY)
        os.chroot(root)
        os.chdir("/")
        os.execve(program, command, os.environ)
    except OSError as error:
        print(f"certshift: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
