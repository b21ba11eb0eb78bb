"""Making the due changes in a repository's files, and checking that they build to what was meant."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from certshift.errors import InputError
from certshift.files.kustomize import MAX_FILE_BYTES
from certshift.files.mistakes import UnreadableError
from certshift.files.text import read_bytes, shown
from certshift.kube.objects import Obj
from certshift.kube.writes import Patch
from certshift.patch.edits import CannotEditError, edits_for, fits
from certshift.patch.files import File
from certshift.patch.repository import Repository, Source, is_manifest_of, sources_of
from certshift.planning import Commit, Decision
from certshift.planning.commits import changes_of
from certshift.planning.secrets import HIDDEN

Placed = tuple[Patch, Source]


@dataclass
class Result:
    edited: list[Placed] = field(default_factory=list)
    present: list[Placed] = field(default_factory=list)
    """In the files already, and not yet on the cluster."""
    reverted: list[Placed] = field(default_factory=list)
    """On the cluster, and not in the files."""
    policies: list[Source] = field(default_factory=list)
    """In the files and not on the cluster, and aimed at a listener that a host is about to leave."""
    by_hand: list[tuple[Patch, Source | None, str]] = field(default_factory=list)
    """With why no file could be edited."""
    unread: list[str] = field(default_factory=list)


def patch_repository(root: Path, decisions: Sequence[Decision]) -> Result:
    if not (changes := changes_of(decisions)):
        return Result()
    commits = [each.step for each in decisions if isinstance(each.step, Commit)]
    premises = [premise for each in commits for premise in each.premises]
    guarded = [each.guarded for each in commits if each.guarded]
    repository = Repository(root, {change.kind.name for change in (*changes, *premises)}, policies=bool(guarded))
    result, due = Result(unread=repository.unread), list[Placed]()
    for premise in premises:
        with suppress(CannotEditError):
            found = repository.source_of(premise)
            result.reverted += [(premise, found)] if edits_for(found.obj, premise)[0] else []
    result.policies = list(dict.fromkeys(policy for each in guarded for policy in repository.policies_to_come(each)))
    if result.reverted or result.policies:
        return result
    for change in changes:
        source = None
        try:
            source = repository.source_of(change)
            if HIDDEN in json.dumps(change.changes):
                raise CannotEditError("the change has a secret that only Pulumi can read")
            if edits := edits_for(source.obj, change)[0]:
                repository.require_editable(source)
            (due if edits else result.present).append((change, source))
        except CannotEditError as error:
            result.by_hand.append((change, source, str(error)))
    if result.present:
        return result  # A commit is on its way, and the entries that it is for would miss the next one.
    while faults := _try(due):
        result.by_hand += [(*due[index], why) for index, why in faults.items()]
        due = [each for index, each in enumerate(due) if index not in faults]
    result.edited = due
    return result


def _try(due: Sequence[Placed]) -> dict[int, str]:
    """Writes all of the changes or none. Returns, by index, why some cannot be made."""
    before = {file: read_bytes(file, shown(file), MAX_FILE_BYTES) for file in {source.file for _, source in due}}
    files, faults = {file: File(content) for file, content in before.items()}, {}
    for index, (change, source) in enumerate(due):
        try:
            files[source.file].edit(source.line, source.path, change)
        except CannotEditError as error:
            faults[index] = str(error)
    if faults:
        return faults
    written, kept = [], False
    try:
        for path, file in files.items():
            written.append(path)  # Even a write that fails may have emptied it.
            _write(path, file.content)
        faults = _misbuilt(due)
        kept = not faults
    finally:
        for path in () if kept else written:
            _write(path, before[path])
    return faults


def _misbuilt(due: Sequence[Placed]) -> dict[int, str]:
    """An overlay's own patches may override an edit, or count on a list item's place."""
    built: dict[object, list[Obj]] = {}
    faults = {}
    for index, (change, source) in enumerate(due):
        if source.overlay is None:
            continue
        if source.overlay not in built:
            try:
                built[source.overlay] = [each.obj for each in sources_of(source.overlay)]
            except UnreadableError:
                built[source.overlay] = []
        if not any(_has(each, source, change) for each in built[source.overlay] if is_manifest_of(each, change.obj)):
            faults[index] = f"{shown(source.overlay.file)} would then build something else"
    return faults


def _has(built: Obj, source: Source, change: Patch) -> bool:
    try:
        return fits(built, edits_for(source.obj, change)[1]) and not edits_for(built, change)[0]
    except CannotEditError:
        return False


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {shown(path)}: {error.strerror}") from None
