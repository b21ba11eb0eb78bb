"""One check of many files. Each stack and each Kustomize overlay is judged by itself, and other manifests together."""

from collections.abc import Sequence
from pathlib import Path

from certshift.check.groups import as_written, judge_groups
from certshift.check.inputs import Input, files_in, read_input
from certshift.check.outcome import Outcome
from certshift.check.overlays import build_overlays
from certshift.errors import InputError
from certshift.files.kustomize import FILE_NAMES
from certshift.rules.rule import Rule


def check_files(arguments: Sequence[str], settings: list[Rule] | None = None, project: Path | None = None) -> Outcome:
    """Without `settings`, a stack has those in `policy.STACK.json` beside its file, if there is one."""
    outcome, inputs = Outcome(), []
    try:
        paths = list(files_in(arguments))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None
    named = set(map(Path, arguments))
    for path in paths:
        if path.name not in FILE_NAMES:
            with outcome.noting_unreadable():
                inputs.append(read_input(path, path in named))
    kustomizations = [path for path in paths if path.name in FILE_NAMES]
    groups, inputs = build_overlays(kustomizations, inputs, outcome)
    judge_groups([*groups, as_written([each for each in inputs if each.has_objects], outcome)], settings, outcome)
    others = [each for each in inputs if not each.has_objects]
    if any(each.is_stack or each.is_include for each in others):
        others = _check_stacks(others, settings, project, outcome)
    outcome.skipped = [each.name for each in others if not each.path.match("policy.*.json")]
    if len(others) == len(paths):
        raise InputError(
            f"there is no stack file and no Kubernetes object in {', '.join(outcome.skipped or arguments)}"
        )
    return outcome


def _check_stacks(
    inputs: list[Input], settings: list[Rule] | None, project: Path | None, outcome: Outcome
) -> list[Input]:
    """Returns the inputs that are no part of a stack."""
    # The stack's model takes longer to import than a few thousand manifests take to judge.
    from certshift.check.stacks import check_include, check_stack, is_ours

    included: set[Path] = set()
    for each in inputs:
        if each.is_stack:
            with outcome.noting_unreadable():
                included.update(path.resolve() for path in check_stack(each, project, settings, outcome))
    loose = [each for each in inputs if not each.is_stack and each.path.resolve() not in included]
    includes = [each for each in loose if each.is_include and (each.named or is_ours(each))]
    for each in includes:
        with outcome.noting_unreadable():
            check_include(each, project, settings, outcome)
    return [each for each in loose if each not in includes]
