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


@dataclass(frozen=True)
class Rule:
    name: str
    """Stable: settings files and code scanners refer to it."""
    summary: str
    check: Callable[..., Iterable[Fault]]
    """Takes a manifest of one of `kinds`, or the bundle if the rule is `related`; and then the options."""
    kinds: tuple[Kind, ...] = ()
    """Empty for any."""
    related: bool = False
    """Whether it compares objects."""
    options: type[Options] = Options
    level: Level = "mandatory"
    enforced: bool = False
    """Components refuse to break it, whether or not a policy pack runs."""
    enforced_options: Options | None = None
    """What components judge by, if not the defaults."""

    def faults(self, bundle: Bundle, options: Any) -> Iterator[Fault]:
        subjects = [bundle] if self.related else bundle.of(*self.kinds) if self.kinds else bundle.all
        for subject in subjects:
            for fault in self.check(subject, options):
                if not matches(options.exempt, str(fault.manifest)):
                    yield fault


@dataclass(frozen=True)
class Finding:
    rule: Rule
    level: Level
    fault: Fault

    @property
    def message(self) -> str:
        """The object, the field, the cause and the fix, on one line."""
        manifest, path, cause, fix = self.fault
        return printable(": ".join(filter(None, (str(manifest), dotted(path), f"{cause}. Fix: {fix}."))))


def matches(patterns: Iterable[str], *names: str | None) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names if name is not None)
