"""What the commands that hold a stack file against its cluster share."""

import gc
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from cyclopts import Parameter

from certshift.errors import InputError
from certshift.kube.cache import Cache
from certshift.kube.client import Client
from certshift.kube.config import Target
from certshift.planning import World
from certshift.stack.file import Stack, read_stack
from certshift.stack.label import label_on_cluster


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StackOptions:
    """The flags that outrank the file.

    Parameters
    ----------
    stack
        The stack's name, which marks the objects that it owns. By default NAME in `Pulumi.NAME.yaml`.
    kubeconfig
        By default the file's `kubernetes:kubeconfig`, and then `KUBECONFIG`.
    context
        By default the file's `kubernetes:context`, and then the kubeconfig's current one.
    project
        The folder that includes and `caFile` are relative to. By default, that of the nearest Pulumi.yaml.
    """

    stack: str | None = None
    kubeconfig: str | None = None
    context: str | None = None
    project: Path | None = None


AS_IN_FILE = StackOptions()


def open_stack(file: Path, options: StackOptions) -> tuple[Stack, Target]:
    """The stack and its cluster."""
    read, kubeconfig, context = read_stack(file, options.project), options.kubeconfig, options.context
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
    read = replace(read, name=options.stack.rpartition("/")[2]) if options.stack else read
    return read, Target(kubeconfig or read.kubeconfig, context or read.context, "" if context else read.cluster)


@contextmanager
def connected(stack: Stack, target: Target) -> Iterator[tuple[World, Cache]]:
    """The stack's entries beside its cluster, under the label that marks its objects there."""
    # A large list makes many objects and no cycles, which the collector would search again and again.
    gc.set_threshold(50_000)
    with closing(Client(target)) as client, closing(Cache(client)) as cache:
        label = label_on_cluster(stack, cache.view())
        yield World(cache.view(), datetime.now(UTC), label, stack.model.settings(), stack.intents), cache
