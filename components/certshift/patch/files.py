"""Editing one object in a file, in the file's own encoding and line ends."""

import codecs
import json
import re
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import yaml

from certshift.files.documents import read_documents
from certshift.files.mistakes import KeyPath, UnreadableError
from certshift.files.scalars import kubernetes_scalar
from certshift.kube.objects import dig
from certshift.kube.writes import Patch
from certshift.patch.edits import CannotEditError, Edit, edits_for, fits
from certshift.patch.splice import ASIDE, Text

_HOSTNAMES = ("spec", "hostnames")
_DOCUMENT_START = re.compile(r"(?m)^(?=\ufeff?---(?:\s|$))")
_LINE_BREAK = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")
"""As YAML counts them."""


class File:
    """Its documents are edited one by one, and each is known by the line where it first stood."""

    def __init__(self, content: bytes) -> None:
        self._encoding: str = json.detect_encoding(content)
        if self._encoding in ("utf-16", "utf-32") and content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
            self._encoding += "-be"
        self._parts: dict[int, str] = {}
        line = 1
        for part in filter(None, _DOCUMENT_START.split(content.decode(self._encoding))):
            self._parts[line] = part
            line += len(_LINE_BREAK.findall(part))

    @property
    def content(self) -> bytes:
        return "".join(self._parts.values()).encode(self._encoding)

    def edit(self, line: int, path: KeyPath, change: Patch) -> None:
        """`path` leads to the object in its document, which may be a List."""
        first = max(each for each in self._parts if each <= line)
        try:
            self._parts[first] = _edited(self._parts[first], path, change)
        except (yaml.YAMLError, UnreadableError, ValueError, LookupError):
            raise CannotEditError("its YAML has a form that cannot be edited in place, such as an anchor") from None


def _edited(source: str, path: KeyPath, change: Patch) -> str:
    """Hostnames are set aside in a comment, so that they return with their variables and their layout."""
    text = Text(source)
    if ASIDE in source and (wanted := dig(change.changes, *_HOSTNAMES)):
        with suppress(UnreadableError):
            restored = text.bring_back()
            if fits(dig(_at(_read(restored.text), path), *_HOSTNAMES) or [""], wanted) and not path:
                text = restored
    document = _read(text.text)
    if "sops" in document:
        raise CannotEditError("SOPS has encrypted it, and would refuse it after an edit")
    edits, expected = edits_for(_at(document, path), change)
    for edit in edits:
        text.apply(Edit(edit.op, (*path, *edit.path), edit.value), set_aside=edit.path == _HOSTNAMES and not path)
    if path:
        _at(document, path[:-1])[path[-1]] = expected
    if _read(text.text) != (document if path else expected):
        raise CannotEditError("an anchor would carry the edit to another place")
    return text.text


def _read(text: str) -> Any:
    (document,) = read_documents(text.encode(), "", kubernetes_scalar)
    return json.loads(json.dumps(document.data))  # Without the sharing that aliases make.


def _at(document: Any, path: KeyPath) -> Any:
    return reduce(getitem, path, document)
