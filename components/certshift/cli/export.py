"""`certshift export`: write what a stack made as plain manifests."""

import sys
from pathlib import Path

from certshift.cli.stack_file import AS_IN_FILE, StackOptions, connected, open_stack
from certshift.export import manifests
from certshift.files.text import write_new


def export(
    file: Path,
    /,
    *,
    out: Path,
    options: StackOptions = AS_IN_FILE,
) -> None:
    """Write the objects that certshift made for a stack as plain manifests, with no Secret and none of its marks.

    Each entry gets one file. Commit them, and then list the entries in `certshift:release`. For example:

        certshift export stacks/Pulumi.prod.yaml --out ../fleet/tls

    Parameters
    ----------
    file
        The stack file.
    out
        The folder to write to. No file in it is overwritten.
    """
    read, target = open_stack(file, options)
    with connected(read, target) as (world, _):
        found = manifests.export(world)
    write_new(out, found.files, found.files, "move them away, or give --out an empty folder")
    for name in found.files:
        print(out / name)
    for each in found.left_out:
        print(f"certshift: warning: left out {each}", file=sys.stderr)
    if not found.files:
        print(f"certshift: nothing on the cluster was made by the stack {world.stack}", file=sys.stderr)
