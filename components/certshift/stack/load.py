"""From the values of a stack file to its model and its intents, with every mistake found in one run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from certshift.files.explain import explain
from certshift.files.mistakes import FileError, KeyPath, Mistake, Place
from certshift.planning import Intent
from certshift.rules.intents import bundle_of, enforced_findings
from certshift.rules.rule import Finding
from certshift.stack.merge import SECTIONS, Locator, Merged, merge
from certshift.stack.model import StackFile


@dataclass(frozen=True)
class Resolved:
    """All that is right in a stack, beside its mistakes."""

    model: StackFile
    intents: list[Intent]
    merged: Merged

    def locate(self, finding: Finding) -> Mistake:
        """At the entry's key that is named like the field at fault, or else at the entry."""
        entry = tuple(finding.fault.manifest.origin)
        written = self.merged.values[entry[0]][entry[1]]
        paths = [path for path in _paths(written) if path[-1:] == finding.fault.path[-1:]]
        place = self.merged.place(entry + paths[0] if len(paths) == 1 else entry)
        return Mistake(place, entry, finding.fault.message, finding.rule.name)


def build_stack(values: dict[str, Any], project: Path) -> StackFile:
    """`values` are the `certshift:` keys without their prefix. Raises one InputError with every mistake."""
    return resolve_stack(values, project).model


def resolve_stack(
    values: dict[str, Any], project: Path, locate: Locator = lambda _: Place(), earlier: Sequence[Mistake] = ()
) -> Resolved:
    """`earlier` mistakes are raised with those found here."""
    return checked(examine(merge(values, project, locate), project), earlier)


def checked(resolved: Resolved, earlier: Sequence[Mistake]) -> Resolved:
    if earlier or resolved.merged.mistakes:
        raise FileError(*earlier, *resolved.merged.mistakes)
    return resolved


def examine(merged: Merged, project: Path) -> Resolved:
    """Adds to `merged.mistakes`, and raises none."""
    model, left_out = _validate(merged)
    intents, problems = model.resolve(project)
    # A reference to something that is wrong itself is not a second mistake.
    echoes = [f"{path[1]!r} is not under certshift:{path[0]}" for path in left_out if len(path) == 2]
    if not merged.whole or any(isinstance(merged.values.get(str(key)), dict) for key, *below in left_out if not below):
        echoes.append(" is not under certshift:")
    for problem in problems:
        if " is not under " not in problem or not any(echo in problem for echo in echoes):
            path, message = _entry_of(problem, merged)
            merged.mistakes.append(Mistake(merged.place(path), path, message))
    resolved = Resolved(model, intents, merged)
    merged.mistakes += map(resolved.locate, enforced_findings(bundle_of(intents)))
    return resolved


def _validate(merged: Merged) -> tuple[StackFile, set[KeyPath]]:
    """The model of all that is right, and the settings and entries that had to be left out of it."""
    values, left_out = _without(merged.values, merged.unread), set(merged.unread)
    while True:
        try:
            return StackFile.model_validate(values), left_out
        except ValidationError as error:
            found = list(explain(error, StackFile))
        merged.mistakes += [Mistake(merged.place(path), path, message) for path, message in found]
        wrong = {path[:2] if path and path[0] in SECTIONS else path[:1] for path, _ in found}
        if () in wrong or wrong <= left_out:
            return StackFile(), left_out
        left_out |= wrong
        values = _without(values, wrong)


def _without(values: dict[str, Any], paths: set[KeyPath]) -> dict[str, Any]:
    kept = {key: value for key, value in values.items() if (key,) not in paths}
    for section in kept.keys() & SECTIONS:
        kept[section] = {key: entry for key, entry in kept[section].items() if (section, key) not in paths}
    return kept


def _entry_of(problem: str, merged: Merged) -> tuple[KeyPath, str]:
    """Resolvers begin each problem with `SECTION.NAME: `."""
    entry, _, message = problem.partition(": ")
    section, _, name = entry.partition(".")
    known = section in SECTIONS and name in merged.values.get(section, ())
    return ((section, name), message) if known else ((), problem)


def _paths(value: Any) -> Iterator[KeyPath]:
    for key, item in value.items() if isinstance(value, dict) else ():
        yield (key,)
        yield from ((key, *below) for below in _paths(item))
