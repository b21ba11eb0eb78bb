"""Joining a stack's own values with its includes, and remembering where each came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from glob import iglob
from itertools import islice
from pathlib import Path
from typing import Any, get_origin

from certshift.files.documents import Document, read_documents
from certshift.files.explain import describe_value
from certshift.files.mistakes import FileError, KeyPath, Mistake, Place
from certshift.files.text import MIB, read_bytes, shown
from certshift.stack.model import StackFile

PREFIX = "certshift:"
MAX_FILE_BYTES = 8 * MIB
MAX_INCLUDED_FILES = 10_000
MAX_ENTRIES = 10_000
Locator = Callable[[KeyPath], Place]

_ALIASES = {name: each.alias or name for name, each in StackFile.model_fields.items()}
SECTIONS = [_ALIASES[name] for name, each in StackFile.model_fields.items() if get_origin(each.annotation) is dict]
KEYS = list(_ALIASES.values())


@dataclass
class Merged:
    values: dict[str, Any] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    warnings: list[Mistake] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The includes that were read."""
    whole: bool = True
    """False if a part could not be read, so that a reference may only seem to lead nowhere."""
    unread: set[KeyPath] = field(default_factory=set)
    """Settings and entries that are left out, because they are encrypted."""
    _origins: dict[KeyPath, Locator] = field(default_factory=dict)

    def place(self, path: KeyPath) -> Place:
        locate = self._origins.get(path[:2]) or self._origins.get(path[:1]) or self._origins.get(())
        return locate(path) if locate else Place()

    def add(self, values: dict[str, Any], locate: Locator) -> None:
        self._origins.setdefault((), locate)
        for given, value in values.items():
            key = _ALIASES.get(given, given)
            if key in KEYS and value in (None, "", [], {}):
                continue
            if key in SECTIONS:
                self._add_section(key, value, locate)
            elif key in ("allowDelete", "release") and key in self.values:
                self.values[key] = [*_listed(self.values[key]), *_listed(value)]
            elif self._claim((key,), locate):
                self.values[key] = value

    def _add_section(self, section: str, entries: Any, locate: Locator) -> None:
        if not isinstance(entries, dict):
            self.lose(locate((section,)), (section,), f"must map names to entries, and is {describe_value(entries)}")
            return
        for name, entry in entries.items():
            path = section, str(name)
            if not path[1].strip() or not path[1].isprintable() or len(path[1]) > 253:
                self.lose(locate(path), (section,), "an entry's name must be 1 to 253 printable characters")
            elif self._claim(path, locate):
                self.values.setdefault(section, {})[path[1]] = entry

    def _claim(self, path: KeyPath, locate: Locator) -> bool:
        if path not in self._origins:
            self._origins[path] = locate
            return True
        first = str(self.place(path)) or "the stack's configuration"
        self.mistakes.append(Mistake(locate(path), path, f"is given twice (first in {first}); keep one of them"))
        return False

    def lose(self, place: Place, path: KeyPath, message: str) -> None:
        self.whole = False
        self.mistakes.append(Mistake(place, path, message))


def merge(values: dict[str, Any], project: Path, locate: Locator) -> Merged:
    merged = Merged()
    merged.add(values, locate)
    for path in _included(merged, project):
        merged.files.append(path)
        name = shown(path)
        try:
            content = read_bytes(path, name, MAX_FILE_BYTES)
            documents = read_documents(content, name)
        except FileError as error:
            merged.whole = False
            merged.mistakes += error.mistakes
            continue
        if not documents and b"#" not in content:
            # A failed export leaves such a file too.
            message = "this include is blank, so any entry that it had would leave the stack"
            merged.lose(Place(name), (), f"{message}; if that is meant, put a comment in it")
        for document in documents:
            add_include(merged, document)
        _count(merged)
    _count(merged)
    return merged


def _count(merged: Merged) -> None:
    if sum(len(merged.values.get(section, ())) for section in SECTIONS) > MAX_ENTRIES:
        message = f"the stack has more than the limit of {MAX_ENTRIES:,} entries; split it into several stacks"
        raise FileError(Mistake(merged.place(()), (), message))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _included(merged: Merged, project: Path) -> Iterator[Path]:
    seen: set[Path] = set()
    for index, pattern in enumerate(_listed(merged.values.get("include", []))):
        where = merged.place(("include", index)), ("include",)
        if not isinstance(pattern, str) or not pattern.isprintable():
            merged.lose(*where, f"must be a file's path or a pattern, not {describe_value(pattern)}")
            continue
        # Path.glob refuses absolute patterns, and matches editors' hidden backup files.
        found = iglob(pattern.replace("\\", "/"), root_dir=project, recursive=True)  # noqa: PTH207
        matches = sorted(islice(found, MAX_INCLUDED_FILES + 1))
        if len(matches) + len(seen) > MAX_INCLUDED_FILES:
            merged.lose(*where, f"{pattern!r} goes past the limit of {MAX_INCLUDED_FILES:,} included files")
            return
        # A link that leads nowhere is kept, to be reported: leaving it out would drop its entries.
        paths = [path for match in matches if (path := project / match).is_file() or not path.exists()]
        if not paths:
            hint = f"; for the files in a folder, write {pattern.rstrip('/')}/*.yaml" if matches else ""
            merged.lose(*where, f"{pattern!r} matches no file in {project}{hint}")
        for path in paths:
            if path.resolve() not in seen:
                seen.add(path.resolve())
                yield path


def add_include(merged: Merged, document: Document) -> None:
    merged.mistakes += document.mistakes
    if not isinstance(document.data, dict):
        merged.lose(document.place(), (), "an include must be a mapping, with keys such as `apps`")
        return
    for written, value in document.data.items():
        key, place = written.removeprefix(PREFIX), document.place((written,))
        if key == "include":
            merged.lose(place, (key,), "only the stack file may include; list these files there")
        elif key == "config":
            merged.lose(place, (key,), "an include has no `config`; write keys such as `apps` at the top")
        elif not key.startswith("x-"):
            merged.add({key: value}, _under(document, written))


def _under(document: Document, key: str) -> Locator:
    return lambda path: document.place((key, *path[1:]))
