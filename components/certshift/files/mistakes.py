"""A mistake in a file, with its place."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from certshift.errors import InputError

KeyPath = tuple[str | int, ...]
_MOST_SHOWN = 200


@dataclass(frozen=True, order=True)
class Place:
    file: str = ""
    """Empty for values that came from no file."""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Mistake:
    place: Place
    path: KeyPath
    message: str
    rule: str = ""
    """The name of the rule that is broken, if one is."""

    def __str__(self) -> str:
        text = ": ".join(filter(None, (str(self.place), dotted(self.path), self.message)))
        return printable(f"{text} [{self.rule}]" if self.rule else text)


class FileError(InputError):
    """Every mistake that was found, in the order of the files."""

    def __init__(self, *mistakes: Mistake) -> None:
        self.mistakes = sorted(dict.fromkeys(mistakes), key=lambda mistake: mistake.place)
        rest = [f"and {len(self.mistakes) - _MOST_SHOWN} more"] if len(self.mistakes) > _MOST_SHOWN else []
        super().__init__(*map(str, self.mistakes[:_MOST_SHOWN]), *rest)


class UnreadableError(FileError):
    """The file is missing, is not YAML or JSON, or is past a limit, so nothing in it can be judged."""

    @staticmethod
    def at(file: str, line: int, message: str) -> "UnreadableError":
        return UnreadableError(Mistake(Place(file, line), (), message))


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def printable(text: str) -> str:
    """Keep a file's line breaks and terminal escapes out of a one-line message."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def nearest(word: str, valid: Iterable[str], cutoff: float = 0.6) -> str | None:
    folded = {_fold(each): each for each in valid}
    found = get_close_matches(_fold(word[:100]), folded, 1, cutoff)
    return folded[found[0]] if found else None


def _fold(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")
