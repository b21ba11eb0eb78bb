"""nginx's regular expressions, which are PCRE, as Envoy's, which are RE2."""

import re
import warnings
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from certshift.kube.objects import Obj

_parser = import_module("re._parser")
_NOT_IN_RE2 = {
    "ASSERT": "a lookaround",
    "ASSERT_NOT": "a lookaround",
    "FAILURE": "a lookaround",
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a condition",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}
_CANDIDATES = "a1-/._ "
_CLASSES = {"DIGIT": r"\d", "NOT_DIGIT": r"\D", "WORD": r"\w", "NOT_WORD": r"\W", "SPACE": r"\s", "NOT_SPACE": r"\S"}


def unportable(pattern: str) -> str:
    """Why Envoy would not read the pattern as nginx does, or nothing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            tree = _parser.parse(pattern)
    except (re.error, FutureWarning, OverflowError, RecursionError) as error:
        return f"it cannot be read: {error}"
    return next((f"RE2 has no form of {_NOT_IN_RE2[op]}" for op in _operators(tree) if op in _NOT_IN_RE2), "")


def unportable_path(pattern: str) -> str:
    """nginx anchors only the first of a path's alternatives, and matches the path after decoding it."""
    if why := unportable(pattern):
        return why
    depth = 0
    for token in re.findall(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|.", pattern):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            return "it has an alternative outside any group"
    return "" if re.fullmatch(r"[!-$&-~]{1,900}", pattern) else "it is too long, or has a character that clients encode"


def _operators(node: Any) -> Iterator[str]:
    if isinstance(node, _parser.SubPattern):
        for op, argument in node:
            yield str(op)
            yield from _operators(argument)
    elif isinstance(node, tuple | list):
        for each in node:
            yield from _operators(each)


def fixed_start(pattern: str) -> str:
    """Text that every match begins with, in lower case."""
    start = ""
    for op, argument in _parser.parse(pattern):
        if str(op) != "LITERAL":
            break
        start += chr(argument)
    return start.lower()


def examples(pattern: str) -> list[str]:
    """A short text and a longer one that the pattern is likely to match."""
    return list(dict.fromkeys(_example(_parser.parse(pattern), full) for full in (False, True)))


def _example(tree: Any, full: bool) -> str:
    text = ""
    for op, argument in tree:
        match str(op):
            case "LITERAL":
                text += chr(argument)
            case "ANY" | "NOT_LITERAL":
                text += "b" if argument == ord("a") else "a"
            case "IN":
                own = [chr(each if isinstance(each, int) else each[0]) for op, each in argument if str(op) in _SPANS]
                text += next((each for each in (*own, *_CANDIDATES) if _in_class(each, argument)), "")
            case "BRANCH":
                text += _example(argument[1][0 if full else -1], full)
            case "SUBPATTERN":
                text += _example(argument[-1], full)
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _example(argument[2], full) * min(max(argument[0], full), argument[1], 100)
    return text


_SPANS = ("LITERAL", "RANGE")


def _in_class(character: str, members: Any) -> bool:
    found = negated = False
    for op, argument in members:
        match str(op):
            case "NEGATE":
                negated = True
            case "LITERAL":
                found |= ord(character) == argument
            case "RANGE":
                found |= argument[0] <= ord(character) <= argument[1]
            case "CATEGORY":
                found |= bool(re.match(_CLASSES[str(argument).removeprefix("CATEGORY_")], character))
    return found != negated


def above(number: int) -> str:
    """Matches the decimal numbers that are greater."""
    digits = str(number)
    same_length = [
        f"{digits[:index]}[{int(digit) + 1}-9][0-9]{{{len(digits) - index - 1}}}"
        for index, digit in enumerate(digits)
        if digit != "9"
    ]
    return f"0*(?:{'|'.join([f'[1-9][0-9]{{{len(digits)},}}', *same_length])})"


def same_path(one: Obj, other: Obj) -> bool:
    """Whether two matches stand for one path of an Ingress, although only one may have been made an expression."""
    types = {one["type"], other["type"]}
    texts = {re.sub(r"^\(\?i+\)(.*)\.\*$", r"\1", each["value"]).removesuffix("/") for each in (one, other)}
    return len(texts) == 1 and types != {"Exact", "PathPrefix"}
