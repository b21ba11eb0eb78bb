"""From a file's bytes to its text."""

import json
from pathlib import Path
from typing import BinaryIO

from certshift.files.mistakes import UnreadableError

MIB = 2**20


def read_bytes(path: Path, name: str, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, name, limit)
    except (OSError, ValueError) as error:
        raise UnreadableError.at(name, 0, f"cannot be read: {getattr(error, 'strerror', error)}") from None


def read_stream(stream: BinaryIO, name: str, limit: int) -> bytes:
    content = stream.read(limit + 1)
    if len(content) > limit:
        raise UnreadableError.at(name, 0, f"is larger than the limit of {limit // MIB} MiB; split it")
    return content


def decode(content: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Lines end in a bare line feed."""
    # JSON and YAML tell encodings apart in the same way.
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UnreadableError.at(name, line, "is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    # Joining files with `cat` leaves their marks at the start of a line.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")


def shown(path: Path) -> str:
    """Relative to the working directory, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
