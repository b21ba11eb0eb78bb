"""What a check found."""

from dataclasses import dataclass, field

from certshift.files.mistakes import Mistake, Place, dotted, printable
from certshift.rules.rule import Level

OWN_RULES = {
    "stack-file": "A stack file says what certshift can act on.",
    "manifest": "A manifest has a type, and no repeated key.",
    "unreadable": "Each file is YAML or JSON within the limits.",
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
    skipped: list[str] = field(default_factory=list)
    """Files with neither a stack nor a Kubernetes object in them."""
    found: set[Problem] = field(default_factory=set)

    @property
    def problems(self) -> list[Problem]:
        return sorted(self.found)

    def exit_code(self, strict: bool) -> int:
        if any(problem.rule == "unreadable" for problem in self.found):
            return 2
        return int(any(strict or problem.level == "mandatory" for problem in self.found))
