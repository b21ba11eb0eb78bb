"""Pydantic's errors in the stack file's own words, with the nearest valid key."""

from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from certshift.files.mistakes import KeyPath, nearest

_LONGEST_SENTENCE = 600
_WANTED = {
    "model_type": "a mapping of keys",
    "dict_type": "a mapping of keys",
    "tuple_type": "a list",
    "list_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
}


def explain(error: ValidationError, model: type[BaseModel]) -> Iterator[tuple[KeyPath, str]]:
    errors = error.errors(include_url=False)
    unknown = {each["loc"]: _keys_at(model, each["loc"][:-1]) for each in errors if each["type"] == "extra_forbidden"}
    meant = {path: nearest(str(path[-1]), keys) for path, keys in unknown.items()}
    misspelt = {(*path[:-1], key) for path, key in meant.items()}
    for each in errors:
        path = each["loc"]
        if path in unknown:
            yield path, unknown_key(meant[path], unknown[path])
        elif each["type"] != "missing":
            yield path, _sentence(each)
        elif path not in misspelt:
            yield path, "is missing"


def unknown_key(meant: str | None, valid: list[str]) -> str:
    if meant:
        return f"unknown key; did you mean {meant!r}?"
    return f"unknown key; the keys here are {', '.join(valid)}" if valid else "unknown key"


def _sentence(error: Mapping[str, Any]) -> str:
    kind, given = error["type"], error["input"]
    if kind in _WANTED:
        return f"must be {_WANTED[kind]}, not {describe_value(given)}"
    if kind == "literal_error":
        expected = error["ctx"]["expected"]
        meant = nearest(str(given), expected.split("'")[1::2]) if isinstance(given, str) else None
        return f"must be {expected}, not {describe_value(given)}" + (f"; did you mean {meant!r}?" if meant else "")
    said = str(error["msg"]).removeprefix("Value error, ").replace("Input should", "must")
    # A validator quotes the value, which may be a whole file pasted into the wrong place.
    return said if len(said) <= _LONGEST_SENTENCE else f"{said[:40]}...{said[-160:]}"


def describe_value(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return "empty" if value is None else str(value).lower()
    return repr(value) if len(str(value)) <= 80 else "a long text"


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _keys_at(arguments[0], path)
    if origin in (Union, UnionType):
        return [key for member in arguments for key in _keys_at(member, path)]
    if origin in (dict, tuple, list):
        return _keys_at(arguments[1 if origin is dict else 0], path[1:]) if path else []
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return []
    fields = annotation.model_fields
    if not path:
        return [field.alias or name for name, field in fields.items()]
    inner = [field.annotation for name, field in fields.items() if path[0] in (name, field.alias)]
    return _keys_at(inner[0], path[1:]) if inner else []
