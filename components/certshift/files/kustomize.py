"""Building a kustomization with `kubectl kustomize`, and tracing each object to the document that it came from.

The build runs on a copy that lacks whatever needs the network, Helm, a plugin or a decryption key. So it reads the
same in every place, and runs nothing that a repository names.
"""

# ruff: noqa: PTH110, PTH113
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from certshift.errors import InputError
from certshift.files.documents import Document, read_documents
from certshift.files.mistakes import KeyPath, UnreadableError
from certshift.files.scalars import kubernetes_scalar
from certshift.files.text import MIB, read_bytes, shown

FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MAX_FILE_BYTES = 64 * MIB
_BUILD_SECONDS = 120
_ORIGIN = "config.kubernetes.io/origin"
_RESOURCE_KEYS = ("resources", "bases", "components")
_RUN_PROGRAMS = ("helmCharts", "helmGlobals", "helmChartInflationGenerator", "generators", "validators")
_BASE_KEYS = (*_RESOURCE_KEYS, "transformers")
_SPELLINGS = {key.lower(): key for key in (*_BASE_KEYS, *_RUN_PROGRAMS, "openapi")}
"""Kustomize reads a key in any case."""
_URL = re.compile(r"(?i)https?://")
_REMOTE = re.compile(r"(?i)git::|[a-z]+://|[\w.-]+@[\w.-]+[:/]|[\w-]+(\.[\w-]+)+[/:]\S*(//|\?)|github\.com[/:]")
_ENVIRONMENT = {"KUBECONFIG": os.devnull, "GIT_ALLOW_PROTOCOL": "none"}
_ENCRYPTED = re.compile(rb"^kind: ['\"]?ENC\[", re.MULTILINE)


@dataclass(frozen=True)
class Built:
    obj: dict[str, Any]
    """As it would be applied."""
    file: Path
    document: Document | None
    """What it was made from, in `file`. None if a generator of the kustomization in `file` made it."""
    path: KeyPath = ()
    """Its place in that document, which may be a List."""


def kustomization_in(folder: Path) -> Path | None:
    return next((folder / name for name in FILE_NAMES if os.path.isfile(folder / name)), None)


@dataclass(eq=False)
class Kustomization:
    file: Path
    spec: dict[str, Any] = field(default_factory=dict)
    """Without what was left out."""
    resources: list[Path] = field(default_factory=list)
    """Its own files of whole objects."""
    files: list[Path] = field(default_factory=list)
    """Those, and its patches and the like."""
    bases: list["Kustomization"] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    original: "Kustomization | None" = None
    """What its file says, if this is an edit of that."""

    @property
    def is_component(self) -> bool:
        return self.spec.get("kind") == "Component"

    @cached_property
    def tree(self) -> list["Kustomization"]:
        """Itself and all that it builds on, each once."""
        found = [self]
        for each in found:
            found += [base for base in dict.fromkeys(each.bases) if base not in found]
        return found


class Kustomizations:
    """Reads each kustomization once. Every path that it gives is resolved."""

    def __init__(self) -> None:
        self._read: dict[Path, Kustomization] = {}

    def read(self, file: Path) -> Kustomization:
        """Raises UnreadableError."""
        file = file.parent.resolve() / file.name
        if file not in self._read:
            spec: Any = next((each.data for each in _documents(file)), {})
            if not isinstance(spec, dict):
                raise UnreadableError.at(shown(file), 1, "a kustomization is one mapping")
            self._read[file] = found = Kustomization(file)
            try:
                self._fill(found, spec)
            except UnreadableError:
                del self._read[file]
                raise
        return self._read[file]

    def over(self, base: Kustomization, spec: Mapping[str, Any]) -> Kustomization:
        """The base as Flux edits it before a build: a list is added to, and any other key is replaced."""
        found = Kustomization(base.file, left_out=list(base.left_out), original=base)
        added = {
            key: [*own, *value]
            for key, value in spec.items()
            if isinstance(value, list) and isinstance(own := base.spec.get(key), list)
        }
        self._fill(found, base.spec | dict(spec) | added)
        return found

    def _fill(self, found: Kustomization, spec: dict[str, Any]) -> None:
        folder = found.file.parent
        spec = {_SPELLINGS.get(str(key).lower(), key): value for key, value in spec.items()}
        # A schema at a URL only changes how lists of unknown kinds are merged.
        unusable = (*_RUN_PROGRAMS, *(["openapi"] if "://" in str(spec.get("openapi")) else []))
        found.left_out += [key for key in unusable if spec.get(key)]
        found.spec = {key: self._local(value, key, found) for key, value in spec.items() if key not in unusable}
        for key, value in found.spec.items():
            for path in _paths(value, folder):
                if os.path.isfile(path):
                    found.files.append(path)
                    if key in _RESOURCE_KEYS:
                        found.resources.append(path.resolve())
                    elif key == "transformers":
                        named = _paths([each.data for each in _documents(path)], folder)
                        found.files += filter(os.path.isfile, named)
                elif key in _BASE_KEYS and (base := kustomization_in(path)):
                    found.bases.append(self.read(base))

    def _local(self, value: Any, key: str, owner: Kustomization) -> Any:
        """Without the list items that cannot be had here."""
        if isinstance(value, dict):
            return {name: self._local(item, str(name).lower(), owner) for name, item in value.items()}
        if not isinstance(value, list) or key == "literals":
            return value
        kept, folder = [], owner.file.parent
        for item in value:
            fields = {str(name).lower(): each for name, each in item.items()} if isinstance(item, dict) else {key: item}
            names = [(fields[each], each) for each in (key, "path", "env") if isinstance(fields.get(each), str)]
            gone = [name for name, under in names if _is_out_of_reach(name, under, folder)]
            if not gone and key == "transformers" and isinstance(item, str):
                gone = [item for each in self._configurations(item, folder) if _is_plugin(each) or _fetches(each)]
            owner.left_out += gone[:1]
            kept += [] if gone else [self._local(item, key, owner)]
        return kept

    def _configurations(self, transformer: str, folder: Path) -> list[Any]:
        """They are in a file, are built by a kustomization, or are the text itself."""
        if base := kustomization_in(folder / transformer):
            return [each.obj for each in build(self.read(base))]
        if os.path.isfile(folder / transformer):
            found = _documents(folder / transformer)
        else:
            found = read_documents(transformer.encode(errors="replace"), f"a transformer in {shown(folder)}", str)
        return [each.data for each in found]


def overlays(kustomizations: Iterable[Kustomization]) -> list[Kustomization]:
    """Those that no other builds on. Of a cycle, which no build survives, all are given."""
    given = list(dict.fromkeys(kustomizations))
    inner = {base for each in given for base in each.tree[1:] if each not in base.tree}
    edited = {each.original for each in given}
    return [each for each in given if each not in inner and each not in edited]


def build(kustomization: Kustomization) -> list[Built]:
    """Raises UnreadableError if Kustomize refuses it, and InputError if there is no kubectl."""
    name, home = shown(kustomization.file), kustomization.file.parent
    with TemporaryDirectory(prefix="certshift-") as scratch:
        copy, top = Path(scratch).resolve() / "copy", Path(scratch).resolve() / "top"
        _stage(kustomization, copy, top)
        command = ["kubectl", "kustomize", "--load-restrictor=LoadRestrictionsNone", str(top)]
        try:
            done = subprocess.run(command, capture_output=True, timeout=_BUILD_SECONDS, env=os.environ | _ENVIRONMENT)
        except OSError as error:
            raise InputError(f"{name}: building it takes kubectl on PATH ({error.strerror}); install it") from None
        except subprocess.TimeoutExpired:
            raise UnreadableError.at(name, 0, f"Kustomize did not finish in {_BUILD_SECONDS} s") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").rpartition("error: ")[2].replace(f"{copy}{home}/", "")
        cause = " ".join(said.replace(str(copy), "").rpartition("': ")[2].split())
        raise UnreadableError.at(name, 0, f"Kustomize cannot build it: {cause[:300]}")
    sources: dict[Path, list[Document]] = {}
    built = []
    for document in read_documents(done.stdout, name, kubernetes_scalar):
        origin = _take_origin(document.data)
        file = Path(os.path.normpath(top / (origin.get("path") or origin.get("configuredIn") or ".")))
        file = Path(home.anchor, file.relative_to(copy)).resolve() if copy in file.parents else kustomization.file
        if "path" in origin and file not in sources:
            sources[file] = _documents(file)
        built.append(Built(document.data, file, *_source_of(document.data, sources.get(file, []))))
    return built


def _stage(kustomization: Kustomization, copy: Path, top: Path) -> None:
    def place(path: Path) -> Path:
        target = copy / path.relative_to(path.anchor)
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    for each in kustomization.tree:
        for file in each.files:
            place(file).write_bytes(read_bytes(file, shown(file), MAX_FILE_BYTES))
        spec = each.spec | {key: _resolved(each, key) for key in _BASE_KEYS if isinstance(each.spec.get(key), list)}
        # Kustomize refuses one that is empty, as it may be after all that was left out.
        place(each.file).write_text(json.dumps({"buildMetadata": ["originAnnotations"]} | spec, ensure_ascii=False))
    inner = os.path.relpath(place(kustomization.file).parent, top)
    outer = {"buildMetadata": ["originAnnotations"], "resources": [inner]}
    top.mkdir()
    (top / FILE_NAMES[0]).write_text(json.dumps(outer, ensure_ascii=False))


def _resolved(kustomization: Kustomization, key: str) -> list[Any]:
    """The copy has no symbolic links, so a base that is reached through one is named by its real place."""
    folder = kustomization.file.parent
    return [
        os.path.relpath((folder / each).resolve(), folder)
        if isinstance(each, str) and kustomization_in(folder / each)
        else each
        for each in kustomization.spec[key]
    ]


def _is_out_of_reach(name: str, key: str, folder: Path) -> bool:
    name = name.partition("=")[2] if key == "files" and "=" in name else name
    path = folder / name
    if _URL.match(name) or not os.path.exists(path):
        # What a generator reads is often a secret, which Git ignores.
        return bool(_REMOTE.match(name)) or key in ("files", "envs", "env")
    return key in _RESOURCE_KEYS and path.is_file() and bool(_ENCRYPTED.search(read_bytes(path, name, MAX_FILE_BYTES)))


def _is_plugin(configuration: Any) -> bool:
    return isinstance(configuration, dict) and configuration.get("apiVersion", "builtin") != "builtin"


def _fetches(value: Any, key: str = "") -> bool:
    """Whether a transformer's configuration names a file by its URL."""
    if isinstance(value, dict):
        return any(_fetches(item, str(name).lower()) for name, item in value.items())
    if isinstance(value, list):
        return any(_fetches(item, key) for item in value)
    return key.endswith(("path", "paths")) and bool(_URL.match(str(value)))


def _paths(value: Any, folder: Path) -> Iterator[Path]:
    """Each text, as the file that it may name. `os.path` takes text that is no possible name, where pathlib raises."""
    if isinstance(value, str):
        yield from (Path(os.path.normpath(folder / each)) for each in {value, value.partition("=")[2]} if each)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths(item, folder)


def _documents(file: Path) -> list[Document]:
    return read_documents(read_bytes(file, shown(file), MAX_FILE_BYTES), shown(file), kubernetes_scalar)


def _take_origin(obj: dict[str, Any]) -> dict[str, Any]:
    metadata = obj.get("metadata") or {}
    written = (metadata.get("annotations") or {}).pop(_ORIGIN, "")
    if not metadata.get("annotations"):
        metadata.pop("annotations", None)
    return next((each.data for each in read_documents(written.encode(), _ORIGIN, str)), {})


def _source_of(obj: dict[str, Any], documents: list[Document]) -> tuple[Document | None, KeyPath]:
    """Of the same kind, with the longest name that a prefix and a suffix can make the object's."""

    def likeness(written: dict[str, Any]) -> tuple[bool, int, bool]:
        own, built = written.get("metadata") or {}, obj["metadata"]
        name = str(own.get("name"))
        within = name in str(built.get("name"))
        return written.get("kind") == obj["kind"], len(name) * within, own.get("namespace") == built.get("namespace")

    found = [(likeness(written), each, path) for each in documents for written, path in _objects(each.data, ())]
    return max(found, key=lambda each: each[0])[1:] if found else (None, ())


def _objects(value: Any, path: KeyPath) -> Iterator[tuple[dict[str, Any], KeyPath]]:
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from _objects(item, (*path, "items", index))
    elif isinstance(value, dict):
        yield value, path
