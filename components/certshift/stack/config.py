"""Reading the stack file from the configuration that Pulumi hands a program."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pulumi.runtime.config import CONFIG, get_config_env

from certshift.planning import Settings
from certshift.stack.load import build_stack
from certshift.stack.model import StackFile

PREFIX = "certshift:"


def stack_from_config(project: Path) -> StackFile:
    return build_stack(_values(), project)


def settings_from_config() -> Settings:
    """For a program of the user's own, which may use the other `certshift:` keys as it likes."""
    names = {field.alias for field in Settings.model_fields.values()}
    return build_stack({key: value for key, value in _values().items() if key in names}, Path.cwd()).settings()


def _values() -> dict[str, Any]:
    values = {}
    for key, value in (get_config_env() | CONFIG.get()).items():
        if key.startswith(PREFIX):
            name = key.removeprefix(PREFIX)
            values[name] = None if value == "" else value
            if isinstance(value, str) and value.startswith(("{", "[", "null")):
                with suppress(ValueError):
                    values[name] = json.loads(value)
    return values
