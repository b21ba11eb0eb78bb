"""Reading a stack file from disk as Pulumi would, for commands that run without Pulumi."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from certshift.files.documents import Document, read_documents
from certshift.files.mistakes import KeyPath, Mistake, Place, UnreadableError, nearest
from certshift.files.scalars import OddNumber, PlainDate, as_number
from certshift.files.text import read_bytes, shown
from certshift.planning.records import stack_label
from certshift.stack.load import Resolved, checked, examine
from certshift.stack.merge import KEYS, MAX_FILE_BYTES, PREFIX, SECTIONS, merge
from certshift.stack.secrets import is_encrypted, without_secrets

_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml", "Pulumi.json")
_STACK_FILE = re.compile(r"Pulumi\.(.+)\.(?:ya?ml|json)")
_CLUSTER_KEYS = ("kubernetes:kubeconfig", "kubernetes:context", "kubernetes:cluster")


@dataclass(frozen=True)
class Project:
    folder: Path
    name: str = "certshift"
    document: Document | None = None

    def setting(self, key: str) -> Any:
        return self.document.data.get(key) if self.document else None

    def stack_file(self, stack: str) -> Path | None:
        folder = self.folder / str(self.setting("stackConfigDir") or "")
        candidates = (folder / f"Pulumi.{stack}.{suffix}" for suffix in ("yaml", "yml", "json"))
        return next((path for path in candidates if path.is_file()), None)


@dataclass(frozen=True)
class Stack(Resolved):
    """A stack file, read and resolved."""

    project: Project
    name: str
    kubeconfig: str
    """`kubernetes:kubeconfig`: text, or a path that holds from any folder. Empty if unset or encrypted."""
    context: str
    cluster: str
    encrypted: tuple[str, ...]
    """The `kubernetes:` keys that only Pulumi can read. A command must not guess the cluster without them."""
    configured: bool
    """Whether it has any `certshift:` key, even an empty one."""

    @property
    def label(self) -> str:
        """What the stack's objects are labelled with."""
        return stack_label(self.project.name, self.name)


def read_stack_documents(path: Path) -> list[Document]:
    return read_documents(read_bytes(path, shown(path), MAX_FILE_BYTES), shown(path))


def find_project(start: Path) -> Project | None:
    """The nearest Pulumi project at or above a folder."""
    start = start.resolve()
    for path in (folder / name for folder in (start, *start.parents) for name in _PROJECT_FILES):
        if path.is_file():
            documents = read_stack_documents(path)
            if not documents or not isinstance(documents[0].data, dict):
                raise UnreadableError.at(shown(path), 1, "is not a Pulumi project file")
            return Project(path.parent, str(documents[0].data.get("name", "certshift")), documents[0])
    return None


def project_of(path: Path, folder: Path | None = None) -> Project:
    """`folder`, or the project that holds the file, or the working directory's, or else the file's own folder."""
    if folder:
        found = find_project(folder)
        return found if found and found.folder == folder.resolve() else Project(folder.resolve())
    return find_project(path.parent) or find_project(Path.cwd()) or Project(path.parent.resolve())


def stack_name(path: Path) -> str:
    """`prod` for `Pulumi.prod.yaml` or `prod.yaml`."""
    named = _STACK_FILE.fullmatch(path.name)
    return named[1] if named else path.stem


def read_stack(path: Path, folder: Path | None = None) -> Stack:
    """`folder` overrides the project's. Raises UnreadableError, or one FileError with every mistake."""
    project = project_of(path, folder)
    config = Config(read_stack_documents(path), project, shown(path))
    resolved = checked(config.examine(), config.mistakes)
    encrypted = tuple(key for key in _CLUSTER_KEYS if is_encrypted(config.all.get(key)))
    kubeconfig, context, cluster = ("" if key in encrypted else str(config.all.get(key) or "") for key in _CLUSTER_KEYS)
    if kubeconfig and "\n" not in kubeconfig.strip() and not kubeconfig.lstrip().startswith("{"):
        kubeconfig = kubeconfig if kubeconfig.startswith("~") else str(project.folder / kubeconfig)
    parts = resolved.model, resolved.intents, resolved.merged
    return Stack(*parts, project, stack_name(path), kubeconfig, context, cluster, encrypted, bool(config.values))


class Config:
    """The configuration that Pulumi would hand the program: the stack file's, over the project's defaults."""

    def __init__(self, documents: Sequence[Document], project: Project, file: str) -> None:
        self.all: dict[str, Any] = {}
        self.mistakes = [_unprefixed(mistake) for document in documents for mistake in document.mistakes]
        self._file = file
        self._written: dict[str, tuple[Document, KeyPath]] = {}
        self._project = project
        if len(documents) > 1:
            self.mistakes.append(Mistake(documents[1].place(), (), "Pulumi reads only the first document; join them"))
        self._read_stack(documents[0] if documents else Document({}, file))
        self._read_defaults()
        self.values = {key.removeprefix(PREFIX): value for key, value in self.all.items() if key.startswith(PREFIX)}
        self.mistakes += [
            Mistake(self._place(key), (key,), message) for key in self.all if (message := misspelt_namespace(key))
        ]
        self.mistakes += [Mistake(self.place(path), path, message) for path, message in _unclear(self.values, ())]

    def examine(self) -> Resolved:
        """All of the stack that can be read without Pulumi."""
        values, unread = without_secrets(self.values)
        merged = merge(values, self._project.folder, self.place)
        for path in unread:
            what = "the entry, and any that refers to it," if path[0] in SECTIONS and path[1:] else "it"
            message = f"is encrypted, and only Pulumi can read it, so {what} is left out here"
            merged.warnings.append(Mistake(self.place(path), path, message))
        merged.unread = {path[:2] if path[0] in SECTIONS else path[:1] for path in unread}
        merged.whole &= not any(len(path) == 1 and path[0] in (*SECTIONS, "include") for path in merged.unread)
        return examine(merged, self._project.folder)

    def place(self, path: KeyPath) -> Place:
        return self._place(f"{PREFIX}{path[0]}", path[1:]) if path else Place(self._file)

    def _place(self, key: str, below: KeyPath = ()) -> Place:
        if key not in self._written:
            return Place(self._file)
        document, path = self._written[key]
        return document.place(path + below)

    def _read_stack(self, document: Document) -> None:
        top = document.data
        config = top.get("config") or {} if isinstance(top, dict) else None
        if not isinstance(config, dict):
            message = "a stack file is a mapping, whose `config` holds keys such as `certshift:apps`"
            self.mistakes.append(Mistake(document.place(("config",)), (), message))
            return
        for key in top:
            if key.startswith((PREFIX, "kubernetes:")) or key in KEYS:
                message = f"Pulumi does not see this key here; put it under `config`, as {self._full(key, 'certshift')}"
                self.mistakes.append(Mistake(document.place((key,)), (key,), message))
            elif key != "config" and nearest(key, ["config"], 0.8):
                self.mistakes.append(Mistake(document.place((key,)), (key,), "unknown key; did you mean 'config'?"))
        for key, value in config.items():
            full, place = self._full(key, self._project.name), document.place(("config", key))
            if full in self.all:
                self.mistakes.append(Mistake(place, (key,), f"is given twice (first in {self._place(full)})"))
            elif key in SECTIONS and not full.startswith(PREFIX):
                self.mistakes.append(Mistake(place, (key,), f"certshift does not see this key; write {PREFIX}{key}"))
            else:
                self.all[full], self._written[full] = value, (document, ("config", key))

    def _read_defaults(self) -> None:
        defaults = self._project.setting("config")
        if self._project.document is None or not isinstance(defaults, dict):
            return
        for key, value in defaults.items():
            path: KeyPath = ("config", key)
            if isinstance(value, dict):
                inner = "value" if "value" in value else "default"
                value, path = value.get(inner), (*path, inner)
            full = self._full(key, self._project.name)
            if full not in self.all and value is not None:
                self.all[full], self._written[full] = value, (self._project.document, path)

    @staticmethod
    def _full(key: str, namespace: str) -> str:
        return key.replace(":config:", ":", 1) if ":" in key else f"{namespace}:{key}"


def misspelt_namespace(key: str) -> str | None:
    """To certshift, `certshfit:apps` would look like a wish to take every app out of the stack."""
    namespace, _, name = key.partition(":")
    close = len(namespace) <= len(PREFIX) + 1 and nearest(namespace, ["certshift"], 0.85)
    return f"unknown key; did you mean '{PREFIX}{name}'?" if close and name in KEYS and key != PREFIX + name else None


def _unprefixed(mistake: Mistake) -> Mistake:
    match mistake.path:
        case ("config", str(key), *below):
            return Mistake(mistake.place, (key.removeprefix(PREFIX), *below), mistake.message)
    return mistake


def could_become(written: Any, given: Any) -> bool:
    """Whether Pulumi may hand a program `given` for what a stack file says."""
    if is_encrypted(written) or isinstance(written, OddNumber | PlainDate):
        return True
    if isinstance(written, dict) and isinstance(given, dict):
        return all(could_become(written.get(key), given.get(key)) for key in written.keys() | given.keys())
    if isinstance(written, list) and isinstance(given, list):
        return len(written) == len(given) and all(map(could_become, written, given))
    return str("" if written is None else written).lower() == str("" if given is None else given).lower()


def _unclear(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    # Pulumi hands a top-level value over as it was typed.
    if isinstance(value, OddNumber) and len(path) > 1:
        yield path, f"Pulumi reads {value} as the number {as_number(value)}; quote it, or write the number plainly"
    elif isinstance(value, PlainDate) and len(path) > 1:
        yield path, f"Pulumi reads {value} as a time, and rewrites it; quote it"
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unclear(item, (*path, key))
