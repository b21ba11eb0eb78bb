"""Prints what users' programs, stack files and scripts may rely on, one fact a line. Run it in a checkout's root."""

import ast
import inspect
import json
import re
from pathlib import Path

from pydantic import BaseModel

import certshift
from certshift.cli import app
from certshift.rules import pack
from certshift.stack.model import StackFile
from certshift.status.report import Status

REQUIRED = " is required"


def facts() -> set[str]:
    gauges = Path("docs/status.md").read_text().partition("| Gauge |")[2]
    return {
        *(fact for name in vars(certshift)["__all__"] for fact in _python(name, getattr(certshift, name))),
        *_keys("stack", schema := StackFile.model_json_schema(), schema.get("$defs")),
        *_keys("status", schema := Status.model_json_schema(mode="serialization"), schema.get("$defs"), given=False),
        *_commands("command certshift", app),
        *(fact for policy in pack.policies() for fact in _policy(policy)),
        *(f"gauge {name}" for name in re.findall(r"^\| `(\w+)`", gauges, re.M)),
        *(f"reason {code}" for code in literals().intersection(_reasons())),
    }


def literals() -> set[str]:
    """Every whole string in the product's source."""
    trees = (ast.parse(path.read_text()) for path in Path(certshift.__file__).parent.rglob("*.py"))
    values = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {value for value in values if isinstance(value, str)}


def _python(name, thing):
    yield f"python {name}"
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        for key, field in thing.model_fields.items():
            yield from _argument(f"python {name} {key}", field.is_required())
    elif inspect.isclass(thing) and issubclass(thing, Exception):
        yield from (f"python {name} is a {base.__name__}" for base in thing.__mro__[1:-2] if _is_public(base))
    else:
        yield from _parameters(f"python {name}", thing)
        for owner in (each for each in getattr(thing, "__mro__", ()) if each.__module__.startswith("certshift")):
            for key in (key for key in (*inspect.get_annotations(owner), *vars(owner)) if not key.startswith("_")):
                if inspect.isfunction(method := getattr(owner, key, None)):
                    yield from (f"python {name} .{key}", *_parameters(f"python {name} .{key}", method))
                elif key in inspect.get_annotations(owner):
                    yield f"python {name} .{key}"


def _is_public(type_):
    return type_.__module__ == "builtins" or type_.__name__ in vars(certshift)["__all__"]


def _parameters(owner, function):
    given = (each for each in inspect.signature(function).parameters.values() if each.name != "self")
    for position, each in enumerate(given, 1):
        variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        yield from _argument(f"{owner} {each.name}", each.default is each.empty and not variadic)
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{owner} {each.name} is argument {position}"
        if isinstance(each.default, str | int | float):
            yield f"{owner} {each.name} defaults to {each.default!r}"


def _argument(place, required):
    return [place, place + REQUIRED] if required else [place]


def _keys(place, schema, definitions, given=True):
    """`given` is for what users write, where defaults and required keys matter too."""
    inner = [definitions[schema["$ref"].rpartition("/")[2]]] if "$ref" in schema else []
    for each in (*inner, *schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
        if isinstance(each, dict):
            yield from _keys(place, each, definitions, given)
    for word in schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        yield f"{place} may be {word}"
    if given and isinstance(schema.get("default"), str | int | float):
        yield f"{place} defaults to {json.dumps(schema['default'])}"
    for key, field in schema.get("properties", {}).items():
        yield from _argument(f"{place} {key}", given and key in schema.get("required", ()))
        yield from _keys(f"{place} {key}", field, definitions, given)


def _commands(place, command):
    yield place
    for name in (name for name in command if not name.startswith("-")):
        yield from _commands(f"{place} {name}", command[name])
    for each in command.assemble_argument_collection() if command.default_command else ():
        for flag in (flag for flag in each.names if each.show and flag.startswith("-")):
            yield from _argument(f"{place} {flag}", each.required)
            yield from (f"{place} {flag} may be {word}" for word in each.get_choices() or ())


def _policy(policy):
    yield f"policy {policy.name}"
    yield from (f"policy {policy.name} {setting}" for setting in policy.config_schema.properties)


def _reasons():
    """The codes in the first column of the manual's tables of reasons."""
    for path in Path("docs").glob("*.md"):
        for rows in re.findall(r"^\| Reason .*\n((?:\|.*\n)+)", path.read_text(), re.M):
            for row in rows.splitlines():
                yield from re.findall(r"`([A-Z][A-Za-z0-9]+)`", row.split("|")[1])


if __name__ == "__main__":
    print(*sorted(facts()), sep="\n")
