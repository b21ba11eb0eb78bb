"""The one reader of YAML and JSON.

It reads libyaml's events: `yaml.compose` cannot stop at a limit, and refuses an anchor that is defined again.
"""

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
_CORE_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = frozenset(_CORE_TAG + name for name in ("int", "float", "bool", "null"))
_TEXT_TAGS = frozenset(("!", *(_CORE_TAG + name for name in ("str", "binary", "timestamp", "value", "merge"))))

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


class _Reader:
    def __init__(self, file: str, scalar: Callable[[str], Any]) -> None:
        self.file, self.scalar = file, scalar
        self.size = self.aliased = self.deepest = 0
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """The value, its size and its height."""

    def read(self, text: str, first_line: int = 1) -> list[Document]:
        self.next: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self.first_line, documents = first_line, []
        while event := self.next():
            if type(event) is yaml.DocumentStartEvent:
                root: Any = self.next()
                self.document = Document(None, self.file, root.start_mark.line + first_line)
                self.document.data = self._value(root, (), self.scalar)
                documents.append(self.document)
        return [document for document in documents if document.data is not None]

    def _value(self, event: Any, path: KeyPath, scalar: Callable[[str], Any]) -> Any:
        kind, line, start = type(event), event.start_mark.line + self.first_line, self.size
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, path, line)
        if kind is yaml.ScalarEvent:
            self._grow(1 + len(event.value) // _CHARACTERS_PER_VALUE, 0, line)
            value, height = self._scalar(event, scalar, line), 0
        else:
            outer, self.deepest = self.deepest, 0
            self._grow(1, len(path) + 1, line)
            value = self._mapping(path) if kind is yaml.MappingStartEvent else self._list(path)
            height, self.deepest = self.deepest - len(path), max(outer, self.deepest)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - start, height
        return value

    def _scalar(self, event: Any, scalar: Callable[[str], Any], line: int) -> Any:
        if _is_plain(event) or event.tag in _TYPED_TAGS:
            return scalar(event.value)
        if event.tag is not None and event.tag not in _TEXT_TAGS:
            raise self._refuse(line, f"the tag {event.tag[:40]} means nothing here; write the value itself")
        return event.value

    def _alias(self, anchor: str, path: KeyPath, line: int) -> Any:
        if anchor not in self.anchors:
            raise self._refuse(
                line, f"no anchor &{anchor[:40]} ends before this alias; if it is text that begins with *, quote it"
            )
        value, size, height = self.anchors[anchor]
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self._refuse(line, f"aliases expand to more than the limit of {MAX_ALIASED_VALUES:,} values")
        self._grow(size, len(path) + height, line)
        return value

    def _list(self, path: KeyPath) -> list[Any]:
        items: list[Any] = []
        lines = self.document.lines[id(items)] = {}
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            lines[len(items)] = event.start_mark.line + self.first_line
            items.append(self._value(event, (*path, len(items)), self.scalar))
        return items

    def _mapping(self, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines = self.document.lines[id(mapping)] = {}
        inherited: list[tuple[str, Any, int]] = []
        while type(event := self.next()) is not yaml.MappingEndEvent:
            line, key = event.start_mark.line + self.first_line, self._value(event, (*path, ""), str)
            if isinstance(key, dict | list):
                raise self._refuse(line, "a key must be text; if this is a template's {{ }}, render it first")
            key = str(key)
            value = self._value(self.next(), (*path, key), self.scalar)
            if key == "<<" and _is_plain(event):
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise self._refuse(line, "<< takes a mapping, or a list of mappings")
                    known = self.document.lines.get(id(other), {})
                    inherited += [(name, item, known.get(name, line)) for name, item in other.items()]
            elif key in mapping:
                message = f"this key is repeated (first on line {lines[key]}); keep one of them"
                self.document.mistakes.append(Mistake(Place(self.file, line), (*path, key), message))
            else:
                mapping[key], lines[key] = value, line
        for key, value, line in inherited:
            if key not in mapping:
                mapping[key], lines[key] = value, line
        return mapping

    def _grow(self, size: int, depth: int, line: int) -> None:
        self.size += size
        if self.size > MAX_VALUES:
            raise self._refuse(line, f"holds more than the limit of {MAX_VALUES:,} values; split it")
        if depth > MAX_DEPTH:
            raise self._refuse(line, _TOO_DEEP)
        if depth > self.deepest:
            self.deepest = depth

    def _refuse(self, line: int, message: str) -> UnreadableError:
        return UnreadableError.at(self.file, line, message)


def _is_plain(event: Any) -> bool:
    return type(event) is yaml.ScalarEvent and event.implicit[0] and event.tag is None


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
