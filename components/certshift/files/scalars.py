"""What an unquoted YAML value means. Pulumi and Kubernetes both parse in Go, and differ from PyYAML."""

import re
from contextlib import suppress
from typing import Any


def _spellings(value: object, *words: str) -> dict[str, Any]:
    return {spelling: value for word in words for spelling in (word, word.title(), word.upper())}


_WORDS = _spellings(None, "", "~", "null") | _spellings(True, "true") | _spellings(False, "false")
_KUBERNETES_WORDS = _WORDS | _spellings(True, "y", "yes", "on") | _spellings(False, "n", "no", "off")
_NUMBER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)"
)
_DATE = re.compile(r"[0-9]{4}(-[0-9]{1,2}){2}([Tt ][0-9]{1,2}(:[0-9]{1,2}){2}(\.[0-9]+)?(Z|[-+][0-9:]{5})?)?")
_NUMBER_STARTS = frozenset("+-.0123456789")
_LONGEST_NUMBER = 40


class OddNumber(str):
    """Text such as `0443`, `1.10` or `1e3`, which reading as a number would change."""


class PlainDate(str):
    """Text such as `2026-01-02`, which Pulumi hands a program in another spelling."""


def stack_scalar(text: str) -> Any:
    """`no` and dates stay text, and so does a number that would not be written back the same way."""
    if text in _WORDS:
        return _WORDS[text]
    number = as_number(text)
    if number is None:
        return PlainDate(text) if _DATE.fullmatch(text) else text
    return number if str(number) == text else OddNumber(text)


def kubernetes_scalar(text: str) -> Any:
    if text in _KUBERNETES_WORDS:
        return _KUBERNETES_WORDS[text]
    number = as_number(text)
    return text if number is None else number


def as_number(text: str) -> int | float | None:
    if text[:1] not in _NUMBER_STARTS or len(text) > _LONGEST_NUMBER or not _NUMBER.fullmatch(text):
        return None
    digits = text.replace("_", "")
    with suppress(ValueError):
        return int(digits, 8 if re.fullmatch(r"[-+]?0[0-7]+", digits) else 0)
    with suppress(ValueError):
        return float(digits)
    return None
