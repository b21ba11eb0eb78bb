"""What the commands that hold a stack file against its cluster share."""

import gc
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from certshift.errors import InputError
from certshift.kube.cache import Cache
from certshift.kube.client import Client
from certshift.kube.config import Target
from certshift.stack.file import Stack, read_stack
from certshift.stack.label import label_on_cluster


def open_stack(
    file: Path, *, stack: str | None, project: Path | None, kubeconfig: str | None, context: str | None
) -> tuple[Stack, Target]:
    """The stack and its cluster. The keywords are the command's options, which outrank the file."""
    read = read_stack(file, project)
    if not read.configured:
        raise InputError(f"{file}: has no `certshift:` key under `config`; give a stack file, such as Pulumi.prod.yaml")
    for key, option, given in (
        ("kubeconfig", "kubeconfig", kubeconfig),
        ("context", "context", context),
        ("cluster", "context", context),
    ):
        if f"kubernetes:{key}" in read.encrypted and not given:
            raise InputError(f"{file}: kubernetes:{key} is encrypted, and only Pulumi can read it; give --{option}")
    for warning in read.merged.warnings:
        print(f"certshift: warning: {warning}", file=sys.stderr)
    # Only the last part of ORGANIZATION/PROJECT/STACK names the stack to its program.
    read = replace(read, name=stack.rpartition("/")[2]) if stack else read
    return read, Target(kubeconfig or read.kubeconfig, context or read.context, "" if context else read.cluster)


@contextmanager
def connected(stack: Stack, target: Target) -> Iterator[tuple[str, Cache]]:
    """The label that marks the stack's objects, and the cluster."""
    # A large list makes many objects and no cycles, which the collector would search again and again.
    gc.set_threshold(50_000)
    with closing(Client(target)) as client, closing(Cache(client)) as cache:
        yield label_on_cluster(stack, cache.view()), cache
