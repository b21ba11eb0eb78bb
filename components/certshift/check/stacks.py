"""Judging stack files, and includes that come without theirs."""

import json
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import get_args

from certshift.check.inputs import Input, in_chart
from certshift.check.outcome import Outcome, Problem
from certshift.engine.subjects import SECTIONS
from certshift.files.documents import Document, read_documents
from certshift.files.mistakes import Mistake
from certshift.files.text import read_stream
from certshift.rules.catalog import RULES, judge, read_settings
from certshift.rules.intents import bundle_of
from certshift.rules.rule import Rule
from certshift.stack.file import Config, project_of, stack_name
from certshift.stack.load import Resolved, examine
from certshift.stack.merge import MAX_FILE_BYTES, Merged, add_include
from certshift.stack.model import StackFile

_LARGEST_VARIABLE = 128 * 1024


def check_stack(given: Input, folder: Path | None, settings: list[Rule] | None, outcome: Outcome) -> list[Path]:
    """Returns the files that the stack includes."""
    project, name = project_of(given.path, folder), stack_name(given.path)
    config = Config(_documents(given), project, given.name)
    resolved = config.examine()
    resolved.merged.warnings += _too_big_for_pulumi(config)
    own = given.path.with_name(f"policy.{name}.json")
    if settings is None and own.is_file():
        settings = read_settings(own)
    outcome.found.update(_problems(resolved, config.mistakes, settings, name))
    outcome.stacks += 1
    return resolved.merged.files


def check_include(given: Input, folder: Path | None, settings: list[Rule] | None, outcome: Outcome) -> None:
    merged = Merged(whole=False)
    for document in _documents(given):
        add_include(merged, document)
    resolved = examine(merged, project_of(given.path, folder).folder)
    outcome.found.update(_problems(resolved, [], settings, ""))
    outcome.stacks += 1


def is_ours(given: Input) -> bool:
    """Helm values have `gateways` and `apps` too, but most keys of their entries are not certshift's."""
    known, written = 0, 0
    for document in given.documents:
        for section, entries in document.data.items() if isinstance(document.data, dict) else ():
            field = StackFile.model_fields.get(name := section.removeprefix("certshift:"))
            if field and name in SECTIONS and isinstance(entries, dict):
                fields = {each.alias for each in get_args(field.annotation)[-1].model_fields.values()}
                keys = [key for entry in entries.values() for key in (entry if isinstance(entry, dict) else [""])]
                known, written = known + sum(key in fields for key in keys), written + len(keys)
    return 2 * known > written and not in_chart(given.path) and "values" not in given.path.stem


def _documents(given: Input) -> list[Document]:
    """Read again, since a stack's limit and its plain values differ from a manifest's."""
    return read_documents(read_stream(BytesIO(given.content), given.name, MAX_FILE_BYTES), given.name)


def _too_big_for_pulumi(config: Config) -> Iterator[Mistake]:
    """Pulumi hands a program its configuration in one variable, with each value as JSON text."""
    compact = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
    texts = {key: value if isinstance(value, str) else compact(value) for key, value in config.all.items()}
    size = len(f"PULUMI_CONFIG={compact(texts)}".encode(errors="replace"))
    if size >= _LARGEST_VARIABLE:
        cause = (
            f"this configuration comes to {size // 1024} KiB, and on Linux Pulumi cannot pass a program over 128 KiB"
        )
        yield Mistake(config.place(()), (), f"{cause}; move entries into files listed under certshift:include")


def _problems(resolved: Resolved, earlier: list[Mistake], settings: list[Rule] | None, stack: str) -> Iterator[Problem]:
    # `pulumi up` refuses these whatever the settings say.
    refused = [*earlier, *resolved.merged.mistakes]
    yield from (Problem.of(mistake, "stack-file") for mistake in refused)
    yield from (Problem.of(warning, "stack-file", "advisory") for warning in resolved.merged.warnings)
    already = {(mistake.rule, mistake.path) for mistake in refused}
    for finding in judge(bundle_of(resolved.intents, stack), settings or RULES.values()):
        mistake = resolved.locate(finding)
        if (mistake.rule, mistake.path) not in already:
            yield Problem.of(mistake, finding.rule.name, finding.rule.level)
