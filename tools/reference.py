"""Writes the reference pages from the code: `make reference`. A test fails when they are out of date."""

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cyclopts import App
from pydantic import BaseModel
from rich.console import Console

import certshift
from certshift.cli import app
from certshift.ingress.table import ANNOTATIONS, CONFIG_MAP_KEYS
from certshift.stack.model import StackFile

FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTICE = "`make reference` writes this page from the code."
Schema = dict[str, Any]


def pages() -> dict[str, str]:
    parts = {"stack-file.md": _stack_file(), "api.md": _api(), "cli.md": _cli(), "ingress.md": _ingress()}
    return {name: "\n\n".join(filter(None, page)) + "\n" for name, page in parts.items()}


def _stack_file() -> Iterator[str]:
    schema = StackFile.model_json_schema()
    yield "# Stack file reference"
    yield f"{_NOTICE} [Files](../files.md) has the forms that values may take, and the limits."
    yield "## Top level"
    yield (
        "In a stack file each key has the prefix `certshift:`; in an include it has none. `kubernetes:kubeconfig`, "
        "`context` and `cluster` choose the cluster. Each section is also a stack output, whose entries have `state`, "
        "`reason`, `message` and `probed`."
    )
    yield _keys(schema)
    for name in dict.fromkeys(_reached(schema, schema["$defs"])):
        yield from (f"## {name}", schema["$defs"][name].get("description", ""), _keys(schema["$defs"][name]))


def _reached(schema: Schema, definitions: Schema) -> Iterator[str]:
    for name in re.findall(r'"#/\$defs/(\w+)"', json.dumps(schema.get("properties"))):
        yield from (name, *_reached(definitions[name], definitions))


def _keys(schema: Schema) -> str:
    def default(key: str, field: Schema) -> str:
        if key in schema.get("required", ()):
            return "required"
        value = field.get("default")
        return "" if value in (None, "") or isinstance(value, dict | list) else f"`{json.dumps(value).strip(chr(34))}`"

    rows = (
        (f"`{key}`", _type(field), default(key, field), field.get("description", ""))
        for key, field in schema.get("properties", {}).items()
    )
    return _table(("Key", "Type", "Default", "Meaning"), rows)


def _type(schema: Schema) -> str:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(_type(each) for each in schema["anyOf"] if each.get("type") != "null")
    if words := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        return ", ".join(f"`{word}`" for word in words)
    if isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
        return f"{'list' if 'items' in schema else 'map'} of {_type(inner)}"
    return "duration" if "10m" in schema.get("examples", ()) else str(schema.get("type", "any"))


def _api() -> Iterator[str]:
    named = {name: getattr(certshift, name) for name in vars(certshift)["__all__"]}
    models = {name for name, each in named.items() if inspect.isclass(each) and issubclass(each, BaseModel)}
    yield "# Python API reference"
    yield f"{_NOTICE} Import every name from `certshift`. [Installing](../install.md) has an example program."
    for name, each in named.items():
        if name not in models:
            yield from _described(name, each)
    yield "## Models"
    yield (
        "These are frozen pydantic models. Their arguments are the keys of the [stack file](stack-file.md) in "
        "snake_case, and they accept the camelCase keys too."
    )
    rows = ((f"`{name}`", ", ".join(f"`{key}`" for key in named[name].model_fields)) for name in sorted(models))
    yield _table(("Model", "Arguments"), rows)


def _described(name: str, thing: Any) -> Iterator[str]:
    yield f"## {name}"
    yield inspect.cleandoc(thing.__doc__ or "")
    lines = [] if inspect.isclass(thing) and issubclass(thing, Exception) else [_signature(name, thing)]
    for owner in (each for each in reversed(getattr(thing, "__mro__", ())) if each.__module__.startswith("certshift")):
        lines += [
            f"  .{key}: {_short(inspect.formatannotation(hint))}"
            for key, hint in inspect.get_annotations(owner).items()
            if not key.startswith("_")
        ]
        for key in vars(owner):
            if not key.startswith("_") and inspect.isfunction(method := getattr(owner, key)):
                lines.append(_signature(f"  .{key}", method))
                lines += [f"      {line}" for line in (inspect.getdoc(method) or "").splitlines() if line]
    yield "```text\n" + "\n".join(lines) + "\n```" if lines else ""


def _signature(name: str, callable_: Any) -> str:
    """Names and defaults only: how annotations print differs between versions of Python, and the package is typed."""
    given = [each for each in inspect.signature(callable_).parameters.values() if each.name != "self"]
    plain = inspect.Signature([each.replace(annotation=each.empty) for each in given])
    return name + re.sub(r"<[^>]*>", "...", str(plain))


def _short(annotation: str) -> str:
    return re.sub(r"\b(?:[a-z_]+\.)+", "", annotation)


def _cli() -> Iterator[str]:
    yield "# Command line reference"
    yield f"{_NOTICE} Exit codes: 0 good, 1 findings, 2 wrong usage or unreadable input."
    for words in _commands(app):
        if command := app[words[0]].default_command:
            app[words[0]].help = inspect.getdoc(command) or ""
        console = Console(width=116, color_system=None, force_terminal=False, legacy_windows=False)
        with console.capture() as captured:
            app.help_print(words, console=console)
        text = "\n".join(line.rstrip() for line in captured.get().strip().splitlines())
        yield from (f"## certshift {' '.join(words)}", f"```text\n{text}\n```")


def _ingress() -> Iterator[str]:
    yield "# ingress-nginx's annotations and settings"
    yield (
        f"{_NOTICE} It says what becomes of each when a host [moves](../ingress.md). A name that is not here holds the "
        "host, and so does a value that cannot be read. One that holds is ignored while it is `false`, `off` or `0`."
    )
    yield "## Annotations"
    yield "Each begins with `nginx.ingress.kubernetes.io/`. ingress-nginx reads no others, so they never hold."
    for heading, table in (("", ANNOTATIONS), ("## Keys of the ConfigMap", CONFIG_MAP_KEYS)):
        rows = ((", ".join(f"`{name}`" for name in row.names.split()), row.fate, row.note) for row in table)
        yield from (heading, _table(("Name", "Fate", "How, or why"), rows))


def _commands(parent: App) -> Iterator[list[str]]:
    for name in sorted(name for name in parent if not name.startswith("-")):
        yield from [[name, *rest] for rest in _commands(parent[name])] or [[name]]


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(heads), "|" + "---|" * len(heads), *map(line, rows)])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8")
