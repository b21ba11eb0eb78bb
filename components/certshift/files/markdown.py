"""Other people's words in Markdown, where they must not turn into links, mentions or HTML."""

import re

from certshift.files.mistakes import printable

# GitHub makes links and mentions of these even when they are escaped, but not in a code span.
_ACTIVE = re.compile(r"((?:[A-Za-z][\w+.-]{0,20}://|www\.|[@#])(?:[\w@#:/.%?=+-]*[\w/])?|:[\w+-]+:)")
_MARKUP = re.compile(r"[\\`*_\[\]|~$!&<>]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escaped(text: str) -> str:
    parts = _ACTIVE.split(printable(text).strip())
    # Two code spans that touch would be read as one.
    spans = "".join(
        f"\0{part}\1" if number % 2 else _MARKUP.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), part)
        for number, part in enumerate(parts)
    )
    inline = spans.replace("\1\0", "").replace("\0", "`").replace("\1", "`")
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", inline)


def code(value: object) -> str:
    text = " ".join(str(value).split())
    ticks = "`" * (_longest_ticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_ticks(text) + 1)
    return f"{fence}{language}\n{text}{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall(r"`+", text)), default=0)
