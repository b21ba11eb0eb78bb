"""Reading the stack file from the configuration that Pulumi hands a program."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import pulumi
from pulumi.runtime.config import CONFIG, get_config_env

from certshift.files.mistakes import FileError, Mistake, Place
from certshift.files.text import shown
from certshift.planning import Settings
from certshift.stack.file import Config, find_project, misspelt_namespace, read_stack_documents
from certshift.stack.load import Resolved, build_stack, resolve_stack
from certshift.stack.merge import PREFIX
from certshift.stack.model import StackFile


def resolve_config(project: Path) -> Resolved:
    """Raises one InputError with every mistake."""
    values = _values()
    misspelt = [Mistake(Place(), (key,), message) for key in _config() if (message := misspelt_namespace(key))]
    try:
        return resolve_stack(values, project, earlier=misspelt)
    except FileError:
        written = _written(project, values)
        if written is None:
            raise
    return resolve_stack(values, project, written.place, written.mistakes or misspelt)


def stack_from_config(project: Path) -> StackFile:
    return build_stack(_values(), project)


def settings_from_config() -> Settings:
    """For a program of the user's own, which may use the other `certshift:` keys as it likes."""
    names = {field.alias for field in Settings.model_fields.values()}
    return build_stack({key: value for key, value in _values().items() if key in names}, Path.cwd()).settings()


def _written(project: Path, values: dict[str, Any]) -> Config | None:
    """The stack's file, for its line numbers. `--config-file` is hidden from a program, so the values must match."""
    with suppress(FileError):
        found = find_project(project)
        if found and (path := found.stack_file(pulumi.get_stack())):
            config = Config(read_stack_documents(path), found, shown(path))
            if _comparable(config.values) == _comparable(values):
                return config
    return None


def _comparable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items() if item not in (None, "")}
    return [_comparable(item) for item in value] if isinstance(value, list) else str(value).lower()


def _config() -> dict[str, Any]:
    return {**get_config_env(), **CONFIG.get()}


def _values() -> dict[str, Any]:
    values = {}
    for key, value in _config().items():
        if key.startswith(PREFIX):
            name = key.removeprefix(PREFIX)
            values[name] = None if value == "" else value
            if isinstance(value, str) and value.startswith(("{", "[", "null")):
                with suppress(ValueError):
                    values[name] = json.loads(value)
    return values
