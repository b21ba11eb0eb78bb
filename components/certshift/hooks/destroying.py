"""The stack file during `pulumi destroy`, which runs no program and hands a provider no configuration."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from certshift.errors import InputError
from certshift.hooks.internals import arguments_of, engine_process
from certshift.stack.file import Config, find_project, read_stack_documents
from certshift.stack.load import build_stack
from certshift.stack.merge import merge

_FLAG = "--config-file"


def allowed_deletes(stack: str) -> tuple[str, ...] | None:
    """`allowDelete` as the file has it now. None if it is not certain which file Pulumi was given, or what it says."""
    with suppress(OSError, InputError):
        engine, project = engine_process(), find_project(Path.cwd())
        if engine is None or project is None:
            return None
        given = config_file_in(arguments_of(engine))
        path = engine / "cwd" / given if given else project.stack_file(stack)
        config = Config(read_stack_documents(path), project, str(path)) if path else None
        if config and config.values and not config.mistakes:
            merged = merge(config.values, project.folder, config.place)
            listed = {key: value for key, value in merged.values.items() if key == "allowDelete"}
            return build_stack(listed, project.folder).allow_delete if merged.whole else None
    return None


def config_file_in(arguments: Sequence[str]) -> str:
    given = ""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if before == _FLAG or argument.startswith(f"{_FLAG}="):
            given = argument.removeprefix(f"{_FLAG}=")
    return given
