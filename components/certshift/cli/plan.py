"""`certshift plan`: what `pulumi up` would do, entry by entry."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from certshift.cli.output import EXIT_FINDINGS, print_utf8
from certshift.cli.stack_file import AS_IN_FILE, StackOptions, connected, open_stack
from certshift.engine.live import Live
from certshift.engine.preflight import require_kinds
from certshift.engine.run import Run
from certshift.engine.subjects import encode
from certshift.errors import InputError
from certshift.plan.formats import as_markdown, as_text
from certshift.plan.gather import entry_plans
from certshift.plan.report import Plan
from certshift.planning import Intent
from certshift.stack.file import Stack, read_stack

_NO_BASE = "`up` also takes off the cluster any entry that was removed from this file. Give --base to see those."
Output = Literal["text", "markdown", "json"]
_FORMATS: dict[Output, Callable[[Plan], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "json": lambda plan: plan.model_dump_json(indent=2),
}


def plan(
    file: Path,
    /,
    *,
    output: Annotated[Output, Parameter(alias="-o")] = "text",
    destroy: bool = False,
    base: Path | None = None,
    options: StackOptions = AS_IN_FILE,
) -> None:
    """Show what `pulumi up` would do for a stack file. Nothing is written, and no Pulumi state is needed.

    Exits with 1 if an entry would be held, and 2 if the file or the cluster cannot be read. For example:

        certshift plan stacks/Pulumi.prod.yaml
        certshift plan stacks/Pulumi.prod.yaml --base ../main/stacks/Pulumi.prod.yaml --output markdown

    Parameters
    ----------
    file
        The stack file.
    output
        The format.
    destroy
        Show going back: what `pulumi destroy` would do.
    base
        The stack file as it was last deployed, in a checkout of its own. Entries that only it has are shown leaving.
    """
    if destroy and base:
        raise InputError("--destroy takes every entry of the file off the cluster, so it cannot be used with --base")
    read, target = open_stack(file, options)
    wanted, dropped = ([], read.intents) if destroy else (read.intents, _only_in(base, read) if base else [])
    with connected(read, target) as (world, cache):
        require_kinds(replace(world, intents=wanted))
        run = Run(Live(cache), world.stack, world.settings, wanted, dropped)
        entries = entry_plans(run, cache.view(), wanted, dropped)
    warnings = (*map(str, read.merged.warnings), *(() if base or destroy else (_NO_BASE,)))
    found = Plan(stack=read.name, command="destroy" if destroy else "up", entries=tuple(entries), warnings=warnings)
    print_utf8(_FORMATS[output](found))
    sys.exit(EXIT_FINDINGS if found.count("held") else 0)


def _only_in(base: Path, read: Stack) -> list[Intent]:
    """An entry that is still written in the file, but cannot be read without Pulumi, has not left."""
    kept, resolved = encode(read.intents).keys(), {intent.declared_as for intent in read.intents}

    def is_unread(intent: Intent) -> bool:
        written = intent.declared_as.name in read.merged.values.get(intent.section, ()) or not read.merged.whole
        return written and intent.declared_as not in resolved

    return [each for each in read_stack(base).intents if not encode([each]).keys() <= kept and not is_unread(each)]
