"""From a file's bytes to its text, and writing files without overwriting any."""

import json
from collections.abc import Container
from pathlib import Path
from typing import BinaryIO

from certshift.errors import InputError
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


def write_new(folder: Path, wanted: dict[str, bytes], essential: Container[str], advice: str) -> list[str]:
    """Returns the files that are there with other contents, and are kept. If one is essential, nothing is written."""
    try:
        present = [name for name in wanted if (folder / name).exists()]
        kept = [name for name in present if (folder / name).read_bytes() != wanted[name]]
        if taken := [name for name in kept if name in essential]:
            raise InputError(f"{folder} already has its own {', '.join(taken)}; {advice}")
        for name in wanted.keys() - present:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as stream:
                stream.write(wanted[name])
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from None
    return kept
