"""One check of many files. Manifests are judged together, and each stack by itself."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from certshift.check.inputs import Input, files_in, read_input
from certshift.check.outcome import Outcome, Problem
from certshift.errors import InputError
from certshift.files.mistakes import FileError, dotted
from certshift.rules.catalog import RULES, judge
from certshift.rules.manifest import Bundle
from certshift.rules.rule import Rule


def check_files(arguments: Sequence[str], settings: list[Rule] | None = None, project: Path | None = None) -> Outcome:
    """Without `settings`, a stack has those in `policy.STACK.json` beside its file, if there is one."""
    outcome, inputs = Outcome(), []
    try:
        paths = list(files_in(arguments))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
    for path in paths:
        with _noting_unreadable(outcome):
            inputs.append(read_input(path))
    _check_manifests([each for each in inputs if each.has_objects], settings or list(RULES.values()), outcome)
    others = [each for each in inputs if not each.has_objects]
    if any(each.is_stack or each.is_include for each in others):
        others = _check_stacks(others, settings, project, outcome)
    outcome.skipped = [each.name for each in others if not each.path.match("policy.*.json")]
    if len(others) == len(paths):
        raise InputError(
            f"there is no stack file and no Kubernetes object in {', '.join(outcome.skipped or arguments)}"
        )
    return outcome


def _check_manifests(inputs: list[Input], settings: list[Rule], outcome: Outcome) -> None:
    for each in inputs:
        mistakes = [*each.mistakes, *(mistake for document in each.documents for mistake in document.mistakes)]
        outcome.found.update(Problem.of(mistake, "manifest") for mistake in mistakes)
    bundle = Bundle(manifest for each in inputs for manifest in each.manifests)
    outcome.manifests = len(bundle.all)
    for rule, fault in judge(bundle, settings):
        place = fault.manifest.origin[0].place(fault.manifest.origin[1] + fault.path)
        outcome.found.add(Problem(place, rule.name, rule.level, dotted(fault.path), fault.message))


def _check_stacks(
    inputs: list[Input], settings: list[Rule] | None, project: Path | None, outcome: Outcome
) -> list[Input]:
    """Returns the inputs that are no part of a stack."""
    # The stack's model takes longer to import than a few thousand manifests take to judge.
    from certshift.check.stacks import check_include, check_stack

    included: set[Path] = set()
    for each in inputs:
        if each.is_stack:
            with _noting_unreadable(outcome):
                included.update(path.resolve() for path in check_stack(each, project, settings, outcome))
    loose = [each for each in inputs if not each.is_stack and each.path.resolve() not in included]
    for each in loose:
        if each.is_include:
            with _noting_unreadable(outcome):
                check_include(each, project, settings, outcome)
    return [each for each in loose if not each.is_include]


@contextmanager
def _noting_unreadable(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        outcome.found.update(Problem.of(mistake, "unreadable") for mistake in error.mistakes)
