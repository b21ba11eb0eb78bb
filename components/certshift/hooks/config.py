"""Reading the stack file from the configuration that Pulumi hands a program."""

import json
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

import pulumi

from certshift.errors import InputError
from certshift.files.mistakes import FileError, Mistake, Place
from certshift.files.text import shown
from certshift.hooks.internals import all_config, arguments_of, engine_process
from certshift.planning import Settings
from certshift.stack.file import Config, could_become, find_project, misspelt_namespace, read_stack_documents
from certshift.stack.load import Resolved, build_stack, resolve_stack
from certshift.stack.merge import PREFIX, merge


def resolve_config(project: Path) -> Resolved:
    """Raises one InputError with every mistake."""
    values = _values()
    misspelt = [Mistake(Place(), (key,), message) for key in all_config() if (message := misspelt_namespace(key))]
    if written := _written(project, values):
        return resolve_stack(values, project, written.place, written.mistakes or misspelt)
    return resolve_stack(values, project, earlier=misspelt)


def settings_from_config() -> Settings:
    """For a program of the user's own, which may use the other `certshift:` keys as it likes."""
    names = {field.alias for field in Settings.model_fields.values()}
    return build_stack({key: value for key, value in _values().items() if key in names}, Path.cwd()).settings()


def allowed_deletes(stack: str) -> tuple[str, ...] | None:
    """`allowDelete` as the file has it now, for `pulumi destroy`, which runs no program and hands a provider no config.

    None if it is not certain which file Pulumi was given, or what it says.
    """
    with suppress(OSError, InputError):
        engine, project = engine_process(), find_project(Path.cwd())
        if engine is None or project is None:
            return None
        flags = ArgumentParser(add_help=False, allow_abbrev=False)
        flags.add_argument("--config-file")
        given = flags.parse_known_args(arguments_of(engine))[0].config_file
        path = engine / "cwd" / given if given else project.stack_file(stack)
        config = Config(read_stack_documents(path), project, str(path)) if path else None
        if config and config.values and not config.mistakes:
            merged = merge(config.values, project.folder, config.place)
            listed = {key: value for key, value in merged.values.items() if key == "allowDelete"}
            return build_stack(listed, project.folder).allow_delete if merged.whole else None
    return None


def _written(project: Path, values: dict[str, Any]) -> Config | None:
    """The stack's file, for its lines and for what Pulumi would misread.

    `--config-file` is hidden from a program, so the values must match.
    """
    with suppress(FileError):
        found = find_project(project)
        if found and (path := found.stack_file(pulumi.get_stack())):
            config = Config(read_stack_documents(path), found, shown(path))
            if could_become(config.values, values):
                return config
    return None


def _values() -> dict[str, Any]:
    values = {}
    for key, value in all_config().items():
        if key.startswith(PREFIX):
            name = key.removeprefix(PREFIX)
            values[name] = None if value == "" else value
            if isinstance(value, str) and value.startswith(("{", "[", "null")):
                with suppress(ValueError):
                    values[name] = json.loads(value)
    return values
