"""The values of a stack file that `pulumi config set --secret` has encrypted."""

from collections.abc import Iterator
from typing import Any

from certshift.files.mistakes import KeyPath
from certshift.planning.secrets import HIDDEN


def is_encrypted(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"secure"}


def encrypted_paths(value: Any, path: KeyPath = ()) -> Iterator[KeyPath]:
    if is_encrypted(value):
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from encrypted_paths(item, (*path, key))


def without_secrets(values: dict[str, Any]) -> tuple[dict[str, Any], list[KeyPath]]:
    """What a command can read without Pulumi, and the encrypted values that it cannot do without.

    Nothing is decided by a value in an operator's `spec`, or by which path is requested.
    """
    unread = []

    def readable(value: Any, path: KeyPath) -> Any:
        if is_encrypted(value) and path:
            if path[2:3] == ("spec",) or path[2:4] == ("resource", "spec"):
                return HIDDEN
            if path[2:] != ("probe", "path"):
                unread.append(path)
            return None
        if isinstance(value, dict):
            return {key: readable(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [readable(item, (*path, index)) for index, item in enumerate(value)]
        return value

    return readable(values, ()), unread
