"""The one reader of YAML and JSON. It builds values from libyaml's events, to keep lines and to stop at a limit."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from certshift.files.mistakes import KeyPath, Mistake, Place, UnreadableError
from certshift.files.scalars import stack_scalar
from certshift.files.text import decode

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_VALUES = 5_000_000
_CHARACTERS_PER_VALUE = 32
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CORE_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = frozenset(_CORE_TAG + name for name in ("int", "float", "bool", "null"))
_TEXT_TAGS = frozenset(("!", *(_CORE_TAG + name for name in ("str", "binary", "timestamp", "value", "merge"))))
_NO_KEY: Any = object()
_MERGE: Any = object()

Lines = dict[int, dict[Any, int]]
"""By the id of a mapping or a list, the line of each key or item."""


@dataclass
class Document:
    data: Any
    file: str = ""
    line: int = 0
    mistakes: list[Mistake] = field(default_factory=list)
    """Repeated keys. The first of each is kept, so that the rest can still be judged."""
    lines: Lines = field(default_factory=dict, repr=False)

    def place(self, path: KeyPath = ()) -> Place:
        """Where the path's last key is written, or else the nearest key above it."""
        value, line = self.data, self.line
        for key in path:
            found = self.lines.get(id(value), {}).get(key) if isinstance(value, dict | list) else None
            if found is None:
                break
            value, line = value[key], found
        return Place(self.file, line)


def read_documents(content: bytes, file: str, scalar: Callable[[str], Any] = stack_scalar) -> list[Document]:
    """Every document that is not empty. Keys are always text. Raises UnreadableError, which quotes no value."""
    text = decode(content, file)
    try:
        return _Reader(file, scalar).read(text)
    except yaml.YAMLError as error:
        try:
            reader = _Reader(file, scalar)
            return [document for line, value in _json_values(text) for document in reader.read(value, line)]
        except (ValueError, RecursionError, yaml.YAMLError):
            raise _syntax_error(error, text, file) from None


class _Open:
    """A mapping or a list whose end has not come yet."""

    __slots__ = ("anchor", "deepest", "key", "key_line", "line", "lines", "merges", "start", "value")

    def __init__(self, value: Any, line: int, anchor: str | None, start: int, depth: int) -> None:
        self.value, self.line, self.anchor, self.start, self.deepest = value, line, anchor, start, depth
        self.lines: dict[Any, int] = {}
        self.key, self.key_line = _NO_KEY, 0
        self.merges: list[Any] = []


class _Reader:
    def __init__(self, file: str, scalar: Callable[[str], Any]) -> None:
        self.file, self.scalar = file, scalar
        self.size = self.aliased = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """The value, its size and its height."""
        self.open: list[_Open] = []
        self.document = Document(None)

    def read(self, text: str, first_line: int = 1) -> list[Document]:
        documents = []
        for event in iter(_Parser(text).get_event, None):
            kind, line = type(event), event.start_mark.line + first_line
            if kind is yaml.ScalarEvent:
                self._add(self._scalar(event, line), line)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._start({} if kind is yaml.MappingStartEvent else [], event.anchor, line)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._end()
            elif kind is yaml.AliasEvent:
                self._add(self._alias(event.anchor, line), line)
            elif kind is yaml.DocumentStartEvent:
                self.document = Document(None, self.file)
            elif kind is yaml.DocumentEndEvent and self.document.data is not None:
                documents.append(self.document)
            if self.size > MAX_VALUES:
                raise self._refuse(line, f"holds more than the limit of {MAX_VALUES:,} values; split it")
        return documents

    def _scalar(self, event: Any, line: int) -> Any:
        value, size = event.value, 1 + len(event.value) // _CHARACTERS_PER_VALUE
        self.size += size
        plain = event.implicit[0] and event.tag is None
        if self.open and self.open[-1].key is _NO_KEY and type(self.open[-1].value) is dict:
            if plain and value == "<<":
                return _MERGE
        elif plain or event.tag in _TYPED_TAGS:
            value = self.scalar(value)
        elif event.tag is not None and event.tag not in _TEXT_TAGS:
            raise self._refuse(line, f"the tag {event.tag[:40]} means nothing here; write the value itself")
        if event.anchor:
            self.anchors[event.anchor] = value, size, 0
        return value

    def _alias(self, anchor: str, line: int) -> Any:
        if anchor not in self.anchors:
            raise self._refuse(
                line, f"no anchor &{anchor[:40]} ends before this alias; if it is text that begins with *, quote it"
            )
        value, size, height = self.anchors[anchor]
        self.size += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self._refuse(line, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values")
        self._reach(len(self.open) + height, line)
        return value

    def _start(self, value: Any, anchor: str | None, line: int) -> None:
        self.open.append(_Open(value, line, anchor, self.size, 0))
        self.size += 1
        self._reach(len(self.open), line)

    def _reach(self, depth: int, line: int) -> None:
        if depth > MAX_DEPTH:
            raise self._refuse(line, _TOO_DEEP)
        if self.open and depth > self.open[-1].deepest:
            self.open[-1].deepest = depth

    def _end(self) -> None:
        done = self.open.pop()
        for merged in done.merges:
            for key, value in merged.items():
                if key not in done.value:
                    done.value[key] = value
                    done.lines[key] = self.document.lines.get(id(merged), {}).get(key, done.line)
        self.document.lines[id(done.value)] = done.lines
        if done.anchor:
            self.anchors[done.anchor] = done.value, self.size - done.start, done.deepest - len(self.open)
        self._reach(done.deepest, done.line)
        self._add(done.value, done.line)

    def _add(self, value: Any, line: int) -> None:
        if not self.open:
            self.document.data, self.document.line = value, line
            return
        into = self.open[-1]
        if type(into.value) is list:
            into.lines[len(into.value)] = line
            into.value.append(value)
        elif into.key is _NO_KEY:
            if isinstance(value, dict | list):
                raise self._refuse(line, "a key must be text; if this is a template's {{ }}, render it first")
            into.key, into.key_line = value if value is _MERGE else str(value), line
        else:
            self._set(into, value)
            into.key = _NO_KEY

    def _set(self, into: _Open, value: Any) -> None:
        if into.key is _MERGE:
            merged = value if isinstance(value, list) else [value]
            if not all(isinstance(each, dict) for each in merged):
                raise self._refuse(into.key_line, "<< takes a mapping, or a list of mappings")
            into.merges += merged
        elif into.key in into.value:
            path = tuple(len(each.value) if type(each.value) is list else each.key for each in self.open)
            message = f"this key is repeated (first on line {into.lines[into.key]}); keep one of them"
            place = Place(self.file, into.key_line)
            self.document.mistakes.append(Mistake(place, tuple(k for k in path if isinstance(k, str | int)), message))
        else:
            into.value[into.key], into.lines[into.key] = value, into.key_line

    def _refuse(self, line: int, message: str) -> UnreadableError:
        return UnreadableError.at(self.file, line, message)


_BLANK = re.compile(r"\s*")
_ESCAPE = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\.|[\x7f-\x9f]")


def _json_values(text: str) -> Iterator[tuple[int, str]]:
    """JSON that libyaml refuses (values one after another, surrogate pairs, leading tabs), respelled for it."""
    decoder, line, end, counted = json.JSONDecoder(), 1, 0, 0
    while (blank := _BLANK.match(text, end)) and (start := blank.end()) < len(text):
        if text[start] not in "{[":
            raise ValueError("not JSON")
        line, counted = line + text.count("\n", counted, start), start
        end = decoder.raw_decode(text, start)[1]
        yield line, _ESCAPE.sub(_respell, text[start:end])


def _respell(found: re.Match[str]) -> str:
    return found[0] if len(found[0]) == 2 else "\\U{:08x}".format(ord(json.loads(f'"{found[0]}"')))


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> UnreadableError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, bad.start()) + 1 if bad else 0
        return UnreadableError.at(file, line, "holds a control character, which YAML forbids; is it a text file?")
    line = error.problem_mark.line + 1
    if "nesting depth" in str(error.problem):
        return UnreadableError.at(file, line, _TOO_DEEP)
    # The parser often gives up one line after the fault.
    near = text.split("\n", line)[max(line - 2, 0) : line]
    message = f"is not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line + 1 != line:
        message += f", {error.context} that begins on line {error.context_mark.line + 1}"
    hint = next((hint for each in reversed(near) for pattern, hint in _HINTS if re.search(pattern, each[:1000])), None)
    return UnreadableError.at(file, line, f"{message}; {hint}" if hint else message)


_HINTS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"\xa0", "use plain spaces, not no-break spaces"),
    (r"^```", "remove the Markdown fence"),
    (r"^\s*//", "a comment begins with #"),
    (r"^(<{7}|={7}|>{7})", "resolve the merge conflict"),
    (r"\{\{", "if this is a template, render it first"),
    (r"[\s\[,]\*[.*/]", "quote a value that begins with *"),
)
