"""Reading the stack file from the configuration that Pulumi hands a program."""

import json
from argparse import ArgumentParser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pulumi

from certshift.errors import InputError
from certshift.files.mistakes import FileError, KeyPath, Mistake, Place
from certshift.files.text import shown
from certshift.hooks.inputs import marked
from certshift.hooks.internals import all_config, arguments_of, engine_process, is_secret_config
from certshift.planning import Settings
from certshift.planning.secrets import leaves, redact
from certshift.stack.file import Config, could_become, find_project, misspelt_namespace, read_stack_documents
from certshift.stack.load import Resolved, build_stack, resolve_stack
from certshift.stack.merge import PREFIX, merge
from certshift.stack.secrets import encrypted_paths, without_secrets

_SETTINGS = {field.alias for field in Settings.model_fields.values()}


def resolve_config(project: Path) -> Resolved:
    """Raises one InputError with every mistake."""
    values = _values()
    written = _written(project, values)
    misspelt = [Mistake(Place(), (key,), message) for key in all_config() if (message := misspelt_namespace(key))]
    secrets = _secrets(values, written)
    every = {value for _, value in secrets}
    try:
        if written:
            resolved = resolve_stack(values, project, written.place, written.mistakes or misspelt)
        else:
            resolved = resolve_stack(values, project, earlier=misspelt)
    except InputError as error:
        raise InputError(*(redact(problem, every) for problem in error.problems)) from None
    intents = (
        marked(intent, {value for path, value in secrets if path[:2] == intent.declared_as}, every)
        for intent in resolved.intents
    )
    return replace(resolved, intents=list(intents))


def settings_from_config() -> Settings:
    """For a program of the user's own, which may use the other `certshift:` keys as it likes."""
    return build_stack({key: value for key, value in _values().items() if key in _SETTINGS}, Path.cwd()).settings()


def settings_are_secret() -> bool:
    return any(is_secret_config(f"{PREFIX}{key}") for key in _SETTINGS)


def _secrets(values: dict[str, Any], written: Config | None) -> list[tuple[KeyPath, str]]:
    """Pulumi says only which key has a secret. Unless the stack's file shows where, all its values count."""
    found = []
    for key in (key for key in values if is_secret_config(PREFIX + key)):
        shown_paths = list(encrypted_paths(written.values.get(key), (key,))) if written else []
        for path in shown_paths or [(key,)]:
            value: Any = values
            for step in path:
                value = value[step]
            whole_section = len(path) == 1 and isinstance(value, dict)
            parts = {(key, name): entry for name, entry in value.items()} if whole_section else {path: value}
            found += [(where, leaf) for where, part in parts.items() for leaf in leaves(part)]
    return found


def settings_now(stack: str) -> Settings | None:
    """As the file has them now, for `pulumi destroy`, which runs no program and hands a provider no config.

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
            merged = merge(without_secrets(config.values)[0], project.folder, config.place)
            listed = {key: value for key, value in merged.values.items() if key in _SETTINGS}
            return build_stack(listed, project.folder).settings() if merged.whole else None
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
