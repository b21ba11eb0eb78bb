"""Judging stack files, and includes that come without theirs."""

from collections.abc import Iterator
from pathlib import Path

from certshift.check.inputs import Input
from certshift.check.outcome import Outcome, Problem
from certshift.files.documents import read_documents
from certshift.files.mistakes import Mistake
from certshift.rules.catalog import Setting, default_settings, judge, read_settings
from certshift.rules.intents import bundle_of
from certshift.stack.file import Config, project_of, stack_name
from certshift.stack.load import Resolved, examine
from certshift.stack.merge import Merged, add_include, merge


def check_stack(given: Input, folder: Path | None, settings: list[Setting] | None, outcome: Outcome) -> list[Path]:
    """Returns the files that the stack includes."""
    project, name = project_of(given.path, folder), stack_name(given.path)
    config = Config(read_documents(given.content, given.name), project, given.name)
    resolved = examine(merge(config.values, project.folder, config.place), project.folder)
    own = given.path.with_name(f"policy.{name}.json")
    if settings is None:
        settings = read_settings(own) if own.is_file() else default_settings()
    outcome.add(_problems(resolved, config.mistakes, settings, name))
    outcome.stacks += 1
    return resolved.merged.files


def check_include(given: Input, folder: Path | None, settings: list[Setting] | None, outcome: Outcome) -> None:
    merged = Merged(whole=False)
    for document in read_documents(given.content, given.name):
        add_include(merged, document)
    resolved = examine(merged, project_of(given.path, folder).folder)
    outcome.add(_problems(resolved, [], settings or default_settings(), ""))
    outcome.stacks += 1


def _problems(resolved: Resolved, earlier: list[Mistake], settings: list[Setting], stack: str) -> Iterator[Problem]:
    # `pulumi up` refuses these whatever the settings say.
    refused = [*earlier, *resolved.merged.mistakes]
    yield from (Problem.of(mistake, "stack-file") for mistake in refused)
    already = {(mistake.rule, mistake.path) for mistake in refused}
    for finding in judge(bundle_of(resolved.intents, stack), settings):
        mistake = resolved.locate(finding)
        if (mistake.rule, mistake.path) not in already:
            yield Problem.of(mistake, finding.rule.name, finding.level)
