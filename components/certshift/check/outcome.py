"""What a check found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from certshift.files.mistakes import FileError, Mistake, Place, dotted, printable
from certshift.rules.rule import Level

OWN_RULES = {
    "stack-file": "A stack file says what certshift can act on.",
    "manifest": "A manifest has a type, and no repeated key.",
    "unreadable": "Each file is YAML or JSON within the limits, and each kustomization builds.",
}
"""Checks of the files themselves, which have no settings."""


@dataclass(frozen=True, order=True)
class Problem:
    place: Place
    rule: str
    level: Level
    path: str
    """Of the stack file's key or the manifest's field."""
    message: str
    """It stands alone, so it repeats the path."""

    @staticmethod
    def of(mistake: Mistake, rule: str, level: Level = "mandatory") -> "Problem":
        path = dotted(mistake.path)
        message = printable(f"{path}: {mistake.message}" if path else mistake.message)
        return Problem(mistake.place, mistake.rule or rule, level, path, message)


@dataclass
class Outcome:
    stacks: int = 0
    manifests: int = 0
    kustomizations: int = 0
    built_in_part: list[str] = field(default_factory=list)
    """Kustomizations that also name what cannot be had here, such as a chart or a remote base."""
    not_built: list[str] = field(default_factory=list)
    """Those that need it, as when they patch it."""
    skipped: list[str] = field(default_factory=list)
    """Files with neither a stack nor a Kubernetes object in them."""
    found: set[Problem] = field(default_factory=set)

    @contextmanager
    def noting_unreadable(self) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            self.found.update(Problem.of(mistake, "unreadable") for mistake in error.mistakes)

    @property
    def problems(self) -> list[Problem]:
        return sorted(self.found)

    def exit_code(self, strict: bool) -> int:
        if any(problem.rule == "unreadable" for problem in self.found):
            return 2
        return int(any(strict or problem.level == "mandatory" for problem in self.found))
