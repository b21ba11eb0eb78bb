"""Making an edit in the text of one YAML document, and leaving every other character as it is.

The libraries that keep comments indent every list afresh, or give a removed item's comment to its neighbour.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from certshift.files.mistakes import KeyPath
from certshift.files.writing import dump, dump_inline
from certshift.patch.edits import CannotEditError, Edit

ASIDE = "# certshift: "
"""Begins each line that is set aside until a later commit."""
_FROM_ALIAS = "it takes that part from an alias"


@dataclass
class _Node:
    start: int
    end: int
    event: Any
    entries: dict[Any, tuple[int, "_Node"]] = field(default_factory=dict)
    """By key or index, where the entry begins and its value."""

    @property
    def is_flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    def spans(self) -> list[tuple[int, int]]:
        return [(start, value.end) for start, value in self.entries.values()]


class Text:
    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._indents_lists = re.search(r"^( *)[\w-]+: *(#.*)?\s*\n\1 +- ", text, re.MULTILINE) is not None
        self._is_json = re.match(r'\W*[{\[]\s*["{]', text) is not None

    def apply(self, edit: Edit, *, set_aside: bool = False) -> None:
        parent, key = self._find(edit.path[:-1]), edit.path[-1]
        if edit.op == "remove":
            if key in parent.entries and "&" in self.text:
                self._hand_on_anchors(parent.entries[key][1], edit.value)
                parent = self._find(edit.path[:-1])
            self._remove(parent, key, edit.value, set_aside)
        elif isinstance(key, str) and key in parent.entries:
            self._replace(parent, key, edit.value)
        else:
            self._add(parent, key, edit.value)

    def bring_back(self) -> "Text":
        return Text(re.sub(rf"(?m)^( *){ASIDE}", r"\1", self.text))

    def _events(self) -> Iterator[Any]:
        """Kubernetes takes a tab between tokens, and PyYAML does not."""
        return iter(yaml.parse(self.text.replace("\t", " "), yaml.BaseLoader))

    def _hand_on_anchors(self, removed: _Node, value: Any) -> None:
        """The first later alias of each anchor in the node becomes that anchor, with its value."""
        values, firsts = dict(_anchors(removed, value)), dict[Any, Any]()
        for event in self._events() if values else ():
            if event.start_mark.index >= removed.end and isinstance(event, yaml.AliasEvent) and event.anchor in values:
                firsts.setdefault(event.anchor, event)
        for name, alias in reversed(firsts.items()):
            self._splice(alias.start_mark.index, alias.end_mark.index, f"&{name} {self._inline(values[name])}")

    def _find(self, path: KeyPath) -> _Node:
        events = self._events()
        node = self._node(next(each for each in events if isinstance(each, yaml.NodeEvent)), events)
        for key in path:
            if key not in node.entries:
                raise CannotEditError(_FROM_ALIAS)
            node = node.entries[key][1]
        if not isinstance(node.event, yaml.CollectionStartEvent):
            raise CannotEditError(_FROM_ALIAS)
        return node

    def _node(self, event: Any, events: Iterator[Any]) -> _Node:
        start = event.start_mark.index
        node = _Node(start, start + len(self.text[start : event.end_mark.index].rstrip()), event)
        if not isinstance(event, yaml.CollectionStartEvent):
            return node
        while not isinstance(each := next(events), yaml.CollectionEndEvent):
            first = self._node(each, events)
            if isinstance(event, yaml.MappingStartEvent):
                node.entries[getattr(each, "value", None)] = first.start, self._node(next(events), events)
            else:
                node.entries[len(node.entries)] = first.start if node.is_flow else self._dash(first.start), first
        node.end = self._node(each, events).end if node.is_flow else node.spans()[-1][1]
        return node

    def _dash(self, item: int) -> int:
        """A comment may stand between a dash and its item."""
        dashes = re.finditer(r"(?m)^[ -]*(-)(?=\s)", self.text[: item + 1])
        return [each.start(1) for each in dashes if each.start(1) < item][-1]

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        """Before the line break."""
        return index + len(re.match(r"[^\r\n]*", self.text[index:])[0])  # type: ignore[index]

    def _splice(self, start: int, end: int, new: str = "") -> None:
        self.text = self.text[:start] + new + self.text[end:]

    def _remove(self, parent: _Node, key: Any, value: Any, set_aside: bool) -> None:
        if key not in parent.entries:
            raise CannotEditError(_FROM_ALIAS)
        spans, index = parent.spans(), list(parent.entries).index(key)
        start, end = spans[index]
        line = self._line_start(start)
        alone = not self.text[line:start].strip()
        if parent.is_flow and index + 1 == len(spans):
            self._splice(spans[index - 1][1] if index else start, end)
        elif len(spans) == 1:
            self._splice(start, end, "[]" if isinstance(key, int) else "{}")
        elif not alone:
            self._splice(start, spans[index + 1][0] if index + 1 < len(spans) else end)
        elif parent.is_flow and self._line_start(spans[index + 1][0]) <= end:
            self._splice(start, spans[index + 1][0])
        elif set_aside and not parent.is_flow:
            lines = self.text[line:end].splitlines(keepends=True)
            marked = (
                each[: start - line] + ASIDE + each[start - line :] if _is_indented(each, start - line) else each
                for each in lines
            )
            self._splice(line, end, "".join(marked))
        else:
            self._remove_lines(self._own_comment(line, start - line, value), self._line_end(end))

    def _own_comment(self, line: int, column: int, value: Any) -> int:
        """A comment above a listener goes with it if it names it. Any other may be about its neighbours too."""
        above = re.search(rf"(?m)(^ {{{column}}}#.*\n)+\Z", self.text[:line])
        if above is None or not isinstance(value, dict) or "hostname" not in value:
            return line
        names = "|".join(re.escape(str(each)) for each in (value.get("name"), str(value["hostname"]).split(".")[0]))
        return above.start() if re.search(rf"(?i)(?<![\w-])({names})(?![\w-])", above[0]) else line

    def _remove_lines(self, start: int, end: int) -> None:
        """With one of the two blank lines around them, if there are two."""
        breaks = re.match(r"(\r?\n)?(\r?\n)?", self.text[end:])
        assert breaks is not None
        if not breaks[1]:
            start = len(self.text[:start].rstrip("\r\n"))
        spaced = re.search(r"\n\r?\n\Z", self.text[:start]) is not None
        self._splice(start, end + len(breaks[0] if spaced else breaks[1] or ""))

    def _replace(self, parent: _Node, key: str, value: Any) -> None:
        start, old = parent.entries[key]
        if isinstance(value, dict | list) or old.start == old.end:
            flow = parent.is_flow or (old.is_flow and bool(old.entries))
            self._splice(start, old.end, self._entry(key, value, start, flow=flow))
        else:
            style = (
                old.event.style if getattr(old.event, "style", None) in ("'", '"') and isinstance(value, str) else None
            )
            self._splice(old.start, old.end, self._inline(value, style))

    def _add(self, parent: _Node, key: Any, value: Any) -> None:
        spans = parent.spans()
        index = key if isinstance(key, int) else len(spans)
        if not spans:
            self._splice(parent.end - 1, parent.end - 1, self._entry(key, value, 0, flow=True, dash=False))
            return
        first = spans[0][0]
        gap = self._newline + re.sub(r"\S", " ", self.text[self._line_start(first) : first])
        if parent.is_flow:
            gap = "," + (gap if self._line_start(first) > parent.start else " ")
            entry, after = self._entry(key, value, first, flow=True, dash=False), spans[index - 1][1]
        else:
            like = isinstance(key, int) and parent.entries[max(index - 1, 0)][1].is_flow
            entry, after = self._entry(key, value, first, flow=like), self._line_end(spans[index - 1][1])
        if index:
            self._splice(after, after, gap + entry)
        else:
            self._splice(first, first, entry + gap)

    def _entry(self, key: Any, value: Any, at: int, *, flow: bool, dash: bool = True) -> str:
        """Its later lines are indented for the column of `at`."""
        if flow:
            head = "- " * dash if isinstance(key, int) else f"{self._inline(key)}: "
            return head + self._inline(value)
        lines = dump([value] if isinstance(key, int) else {key: value}, indent_lists=self._indents_lists).splitlines()
        return (self._newline + " " * (at - self._line_start(at))).join(lines)

    def _inline(self, value: Any, style: str | None = None) -> str:
        if self._is_json:
            return json.dumps(value)
        return dump_inline(value, style)


def _anchors(node: _Node, value: Any) -> Iterator[tuple[str, Any]]:
    if node.event.anchor and not isinstance(node.event, yaml.AliasEvent):
        yield node.event.anchor, value
    for key, (_, inner) in node.entries.items():
        if key != "<<":
            yield from _anchors(inner, value[key])
        elif inner.event.anchor and isinstance(inner.event, yaml.MappingStartEvent):
            yield from _anchors(inner, {name: value[name] for name in inner.entries if name != "<<"})


def _is_indented(line: str, columns: int) -> bool:
    return bool(line.strip()) and not line[:columns].strip()
