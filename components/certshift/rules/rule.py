"""What a rule is, and what it finds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

from certshift.files.mistakes import KeyPath, dotted, printable
from certshift.kube.kinds import Kind
from certshift.rules.manifest import Bundle, Manifest
from certshift.values import Model

Level = Literal["mandatory", "advisory", "disabled"]


class Options(Model):
    """The settings that every rule has."""

    exempt: tuple[str, ...] = ()
    """Objects that the rule skips, as patterns such as `Certificate legacy/*`."""


class Fault(NamedTuple):
    manifest: Manifest
    path: KeyPath
    cause: str
    fix: str

    @property
    def message(self) -> str:
        """The object, the field, the cause and the fix, on one line."""
        parts = str(self.manifest), dotted(self.path), f"{self.cause}. Fix: {self.fix}."
        return printable(": ".join(filter(None, parts)))


Check = Callable[[Any, Any], Iterable[Fault]]


@dataclass(frozen=True)
class Rule:
    name: str
    """Stable: settings files and code scanners refer to it."""
    summary: str
    check: Check
    kinds: tuple[Kind, ...]
    """Empty for any."""
    related: bool
    """Whether it compares objects."""
    options: Options
    enforced: bool
    """Components refuse to break it, whether or not a policy pack runs."""
    enforced_options: Options
    level: Level = "mandatory"

    def faults(self, bundle: Bundle) -> Iterator[Fault]:
        subjects = [bundle] if self.related else bundle.of(*self.kinds) if self.kinds else bundle.all
        found = (fault for subject in subjects for fault in self.check(subject, self.options))
        return (fault for fault in found if not matches(self.options.exempt, str(fault.manifest)))


def rule(
    name: str, *kinds: Kind, enforced: bool = False, enforced_options: Options | None = None
) -> Callable[[Check], Rule]:
    """Marks a function of a manifest of one of `kinds`, or of the bundle, and of its options."""

    def declare(check: Check) -> Rule:
        subject, options, _ = check.__annotations__.values()
        related, usual = subject is Bundle, options()
        return Rule(name, check.__doc__ or name, check, kinds, related, usual, enforced, enforced_options or usual)

    return declare


class Finding(NamedTuple):
    rule: Rule
    fault: Fault


def matches(patterns: Iterable[str], *names: str | None) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names if name is not None)
