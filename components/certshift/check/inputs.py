"""Finding the files that were asked for, and telling what each holds."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from certshift.engine.subjects import SECTIONS
from certshift.files.documents import Document, read_documents
from certshift.files.kustomize import FILE_NAMES, MAX_FILE_BYTES
from certshift.files.mistakes import KeyPath, Mistake, UnreadableError
from certshift.files.scalars import kubernetes_scalar
from certshift.files.text import read_bytes, read_stream, shown
from certshift.rules.manifest import UNKNOWN, Manifest, get

STDIN = "-"
_SUFFIXES = (".yaml", ".yml", ".json")
_TYPE_FORMS = {
    "apiVersion": (re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*"), "cert-manager.io/v1"),
    "kind": (re.compile(r"[A-Z](?![A-Z]{5,}$)[A-Za-z0-9]*"), "ListenerSet"),
}
_TYPE_KEYS = [re.compile(rf"""^(- )?["']?{key}["']?\s*:|"{key}"\s*:""", re.MULTILINE) for key in _TYPE_FORMS]
_TEMPLATE = re.compile(r"\{[{%]|<%")
_STACK_FILE = re.compile(r"Pulumi\..+\.(ya?ml|json)")


@dataclass(eq=False)
class Input:
    path: Path
    name: str
    content: bytes
    documents: list[Document]
    manifests: list[Manifest] = field(default_factory=list)
    """Each one's origin is its document, and its path there."""
    mistakes: list[Mistake] = field(default_factory=list)
    has_objects: bool = False
    named: bool = True
    """On the command line, and not just found in a folder."""

    @property
    def is_stack(self) -> bool:
        if self.has_objects:
            return False
        tops = [each.data for each in self.documents if isinstance(each.data, dict)]
        configs = [top["config"] for top in tops if isinstance(top.get("config"), dict) and "runtime" not in top]
        if _STACK_FILE.fullmatch(self.path.name):
            return True
        return any(
            key.startswith("certshift:") or key.partition(":")[2] in SECTIONS for each in configs for key in each
        )

    @property
    def is_include(self) -> bool:
        keys = {
            key.removeprefix("certshift:")
            for each in self.documents
            if isinstance(each.data, dict)
            for key in each.data
        }
        named = {key for key in keys if not key.startswith("x-")}
        # Helm values often have a `temporal` or `valkey` block among many others.
        return not self.has_objects and 2 * len(named & SECTIONS.keys()) >= len(named) > 0


def files_in(arguments: Sequence[str]) -> Iterator[Path]:
    """Each file once. A folder stands for its YAML and JSON files, at any depth, less the hidden ones."""
    seen = set()
    for argument in arguments:
        path = Path(argument)
        for each in _walk(path) if argument != STDIN and path.is_dir() else [path]:
            if (identity := each.absolute()) not in seen:
                seen.add(identity)
                yield each


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "node_modules" or (path / "pyvenv.cfg").exists():
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        elif (path.suffix.lower() in _SUFFIXES or path.name in FILE_NAMES) and path.is_file():
            yield path


def read_input(path: Path, named: bool = True) -> Input:
    """Raises UnreadableError, unless the file was found in a folder and is some other program's."""
    from_stdin = str(path) == STDIN
    name = "<stdin>" if from_stdin else shown(path)
    content = (
        read_stream(sys.stdin.buffer, name, MAX_FILE_BYTES) if from_stdin else read_bytes(path, name, MAX_FILE_BYTES)
    )
    try:
        documents = read_documents(content, name, kubernetes_scalar)
    except UnreadableError as error:
        if named or _is_meant_for_us(path, content, error.mistakes[0].place.line):
            raise
        documents = []
    found = Input(path, name, content, documents, named=named)
    for document in found.documents:
        _collect(found, document, document.data, ())
    return found


def _is_meant_for_us(path: Path, content: bytes, broken_line: int) -> bool:
    """Whether a file that does not parse is a broken stack file or manifest, and not a template for one."""
    if _STACK_FILE.fullmatch(path.name):
        return True
    text = content.decode(json.detect_encoding(content), "replace")
    # The parser may give up a few lines after a template's first action.
    near = "\n".join(text.splitlines()[max(broken_line - 4, 0) : broken_line + 1])
    return all(key.search(text) for key in _TYPE_KEYS) and not _TEMPLATE.search(near) and not in_chart(path)


def in_chart(path: Path) -> bool:
    return any((folder / "Chart.yaml").is_file() for folder in path.absolute().parents)


def _collect(found: Input, document: Document, value: Any, path: KeyPath) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            _collect(found, document, item, (*path, index))
    elif isinstance(value, dict) and _is_list(value):
        found.has_objects = True
        # The API server leaves the type off the items of a typed list.
        implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"].removesuffix("List")}
        for index, item in enumerate(value["items"] or []):
            typed = implied | item if isinstance(item, dict) and implied["kind"] else item
            _collect(found, document, typed, (*path, "items", index))
    elif isinstance(value, dict) and _is_object(value):
        found.has_objects = True
        found.manifests.append(Manifest(value, (document, path)))
        # No rule would recognise such an object, so it would pass.
        for key, (form, example) in _TYPE_FORMS.items():
            written = get(value, key)
            if written is not UNKNOWN and not (isinstance(written, str) and form.fullmatch(written)):
                cause = "is missing" if value.get(key) is None else f"is not of the form {example}"
                found.mistakes.append(Mistake(document.place((*path, key)), (*path, key), cause))


def _is_list(value: dict[str, Any]) -> bool:
    kind = value.get("kind")
    return isinstance(kind, str) and kind.endswith("List") and isinstance(value.get("items", 0), list | None)


def _is_object(value: dict[str, Any]) -> bool:
    """A Helm chart's own file has an apiVersion too, some values files have a kind, and SOPS may hide both."""
    return len(value.keys() & {"apiVersion", "kind", "metadata"}) >= 2 and get(value, "kind") is not UNKNOWN
