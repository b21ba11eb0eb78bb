"""The base model and the scalar types that every part of the stack file shares."""

import hashlib
import inspect
import re
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, get_args, get_origin

import durationpy
import idna
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel


def _for_readers(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Adds each field's docstring. Pydantic could, but would read the source of every model at every start."""
    from docstring_parser import Docstring, attrdoc

    written = Docstring()
    for base in model.__mro__[: model.__mro__.index(Model)]:
        attrdoc.add_attribute_docstrings(base, written)
    descriptions = {each.arg_name: inspect.cleandoc(each.description or "") for each in written.params}
    for name, field in model.model_fields.items():
        described = schema["properties"][field.alias or name]
        described |= {"description": descriptions[name]} if name in descriptions else {}
        # Pydantic would write `PT1H`, and Pulumi hands a policy its schema's defaults as settings.
        if isinstance(default := field.default, timedelta):
            whole_days = default.days and not default.seconds
            described["default"] = f"{default.days}d" if whole_days else format_duration(default)


@dataclass(frozen=True)
class Deferred:
    """A spec that was given a Pulumi Output. The component that takes it validates it once the value is known."""

    fields: dict[str, Any]


def _is_deferred(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_is_deferred, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Deferred | Awaitable) or type(value).__module__ == "pulumi.output"


class Model(BaseModel):
    """Immutable, camelCase in files and snake_case in Python. An unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        json_schema_extra=_for_readers,
    )

    def __new__(cls, /, **fields: Any) -> Any:
        return Deferred(fields) if fields and _is_deferred(fields) else super().__new__(cls)

    @model_validator(mode="before")
    @classmethod
    def _as_people_write_it(cls, data: Any) -> Any:
        """A key with nothing after it means the default, and one item may stand for a list of one."""
        if not isinstance(data, dict):
            return data
        fields, values = _fields_by_key(cls), {}
        for key, value in data.items():
            if key not in fields:
                values[key] = value
            elif value is not None:
                name, annotation = fields[key]
                if name in values:
                    raise ValueError(f"{name} is given twice, in two spellings; keep one of them")
                values[name] = _fit(value, annotation)
        return values


@cache
def _fields_by_key(model: type[BaseModel]) -> dict[str, tuple[str, Any]]:
    fields = [(name, field.alias or name, field.annotation) for name, field in model.model_fields.items()]
    return {key: (alias, annotation) for name, alias, annotation in fields for key in (name, alias)}


def _fit(value: Any, annotation: Any) -> Any:
    if isinstance(value, str):
        if get_origin(annotation) is tuple:
            return [value]
        if get_origin(annotation) is Literal:
            return next((word for word in get_args(annotation) if str(word).lower() == value.lower()), value)
    elif isinstance(value, bool) and _is_integer(annotation):
        # Pydantic would take true for 1, but refuses the word.
        return str(value).lower()
    return value


def _is_integer(annotation: Any) -> bool:
    members = [get_args(each)[0] if get_origin(each) is Annotated else each for each in get_args(annotation)]
    return annotation is int or (int in members and bool not in members)


# durationpy also takes weeks, months and years, which Go does not.
_DURATION = re.compile(r"[-+]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)([nmu\u00b5\u03bc]?s|[mhd])){1,50})")
_LONGEST_GO_DURATION = timedelta(microseconds=2**63 // 1000)


@lru_cache(maxsize=256)
def parse_duration(text: str, *, days: bool = True) -> timedelta:
    """Read a Go duration. With `days`, the unit `d` is allowed too, which Kubernetes objects do not accept."""
    if not _DURATION.fullmatch(text.strip()):
        raise ValueError(f"{text!r} is not a duration; write a number with a unit, such as 30s, 10m or 2160h")
    if not days and "d" in text:
        raise ValueError(f"{text!r} is not a Go duration, which has no unit for days; write it in hours")
    duration: timedelta = durationpy.from_str(text.strip())
    if abs(duration) > _LONGEST_GO_DURATION:
        raise ValueError(f"{text!r} is longer than the longest Go duration, about 292 years")
    return duration


def format_duration(duration: timedelta) -> str:
    """Write a duration as Go does for a second or more (`1h0m0s`), so that the API server stores it unchanged."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    minutes, rest = divmod(rest, timedelta(minutes=1))
    seconds = f"{rest.total_seconds():.6f}".rstrip("0").rstrip(".")
    head = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{'-' if duration < timedelta() else ''}{head}{seconds}s"


def _duration(value: object) -> timedelta:
    duration = value if isinstance(value, timedelta) else parse_duration(str(value))
    if duration < timedelta():
        raise ValueError(f"{value!r} is negative")
    return duration


Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(format_duration, return_type=str, when_used="json"),
    WithJsonSchema({"type": "string", "examples": ["10m", "90d", "2160h"]}),
]

_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_LABELS = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"


def normalize_hostname(text: str) -> str:
    """Return the lower-case ASCII form of a hostname, with no trailing dot. A leading `*.` is kept."""
    name = text.strip()
    if "/" in name:
        raise ValueError(f"{text!r} is a URL; give only its hostname, with no scheme or path")
    if ":" in name:
        raise ValueError(f"{text!r} has a port or is an address; give only the hostname")
    wildcard = "*." if name.startswith("*.") else ""
    name = name.removeprefix(wildcard)
    try:
        name = (name.lower() if name.isascii() else idna.encode(name, uts46=True).decode()).removesuffix(".")
    except idna.IDNAError as error:
        raise ValueError(f"{text!r} is not a hostname: {error}") from None
    if len(wildcard + name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise ValueError(f"{text!r} is not a hostname: use letters, digits, hyphens and dots, 63 at most in a label")
    if name.rpartition(".")[2].isdigit():
        raise ValueError(f"{text!r} is an address, not a hostname")
    return wildcard + name


def _name(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > 253 or not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} must be {rule}")
        return text

    return AfterValidator(check)


def split_address(text: str, default_port: int | None = None) -> tuple[str, int | None]:
    """Split `HOST`, `HOST:PORT` or `[IPV6]:PORT`."""
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([^\s:/\[\]]+))(?::([0-9]{1,5}))?", text)
    if not found or (found[3] and not 0 < int(found[3]) < 65536):
        raise ValueError(f"{text!r} is not an address; write HOST:PORT, or [ADDRESS]:PORT for IPv6")
    return found[1] or found[2], int(found[3]) if found[3] else default_port


def _address(text: str) -> str:
    split_address(text)
    return text


Hostname = Annotated[str, AfterValidator(normalize_hostname)]
DnsLabel = Annotated[str, _name(_LABEL, "1 to 63 lower-case letters, digits or inner hyphens")]
ObjectName = Annotated[str, _name(_LABELS, "1 to 253 lower-case letters, digits, inner hyphens or dots")]
Address = Annotated[str, AfterValidator(_address)]
Port = Annotated[int, Field(ge=1, le=65535)]


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def fit_name(name: str, limit: int = 253) -> str:
    """Shorten a name to a limit, keeping different names different."""
    return name if len(name) <= limit else f"{name[: limit - 11].rstrip('.-_')}-{short_hash(name)}"
