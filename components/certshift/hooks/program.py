"""The Pulumi program that deploys a stack file."""

from pathlib import Path

import pulumi

from certshift.engine.subjects import SECTIONS
from certshift.errors import InputError
from certshift.hooks.config import resolve_config
from certshift.hooks.rollout import StackRollout


def run() -> None:
    """Deploy the stack's `certshift:` configuration, and export each section's reports."""
    project = Path.cwd()
    try:
        stack = resolve_config(project)
    except InputError as error:
        # Pulumi prints a RunError without a traceback.
        raise pulumi.RunError(f"The stack file has mistakes:\n{error}") from None
    for warning in stack.merged.warnings:
        pulumi.log.warn(str(warning))
    # Entries join the rollout directly: Pulumi rewrites its state for each resource, so one per app would not scale.
    rollout = StackRollout("certshift", stack.model.settings())
    for intent in stack.intents:
        rollout.add(intent)
    for section in SECTIONS:
        pulumi.export(section, rollout.section(section))
