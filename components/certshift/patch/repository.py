"""Finding the manifest that a live object came from, through the kustomizations that rename it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path

from certshift.check.inputs import Input, files_in, in_chart, read_input
from certshift.check.outcome import Outcome
from certshift.check.overlays import as_flux_applies
from certshift.files.kustomize import FILE_NAMES, Kustomization, Kustomizations, build, kustomization_in, overlays
from certshift.files.mistakes import KeyPath, UnreadableError
from certshift.files.text import shown
from certshift.gateway.observe.survey import targets_of
from certshift.kube.objects import Obj, dig, name_of, namespace_of
from certshift.kube.writes import Patch
from certshift.patch.edits import CannotEditError, fits
from certshift.planning.steps import Guarded
from certshift.planning.targets import merged


@dataclass(frozen=True, eq=False)
class Source:
    obj: Obj
    """As it would be applied."""
    file: Path
    line: int
    path: KeyPath = ()
    overlay: Kustomization | None = None
    written: Obj | None = None
    """Before the overlay, whose own patches know it by that name."""

    @property
    def place(self) -> tuple[Path, int, KeyPath]:
        return self.file, self.line, self.path

    def __str__(self) -> str:
        return f"{shown(self.file)}:{self.line}"


class Repository:
    """The objects of these kinds, and the policies if asked for, that the files under a folder stand for."""

    def __init__(self, root: Path, kinds: Collection[str], *, policies: bool = False) -> None:
        self.root, self.unread = root.resolve(), list[str]()
        self._sources: dict[str, list[Source]] = defaultdict(list)
        reader, given, inputs = Kustomizations(), list[Kustomization](), list[Input]()
        for file in files_in([str(self.root)]):
            try:
                if file.name in FILE_NAMES:
                    given.append(reader.read(file))
                elif not _is_template(file):
                    inputs.append(read_input(file, named=False))
            except UnreadableError as error:
                self.unread.append(str(error))
        tops = overlays([*given, *as_flux_applies(reader, given, inputs, Outcome())])
        wanted = {
            each.path.resolve()
            for each in inputs
            if any(one.type[1] in kinds or (policies and targets_of(one.obj)) for one in each.manifests)
        }
        for top in (each for each in tops if not each.is_component):
            files = {file for each in top.tree for file in each.resources}
            if files & wanted or not all(file.is_relative_to(self.root) for file in files):
                try:
                    self._add(sources_of(top))
                except UnreadableError as error:
                    self.unread.append(str(error))
        used = {file.resolve() for top in tops for each in top.tree for file in each.files}
        for each in inputs:
            if (file := each.path.resolve()) in wanted - used:
                self._add([Source(one.obj, file, one.origin[0].line, one.origin[1]) for one in each.manifests])

    def _add(self, sources: list[Source]) -> None:
        for source in sources:
            self._sources[str(source.obj.get("kind"))].append(source)

    def source_of(self, change: Patch) -> Source:
        """Raises CannotEditError unless exactly one manifest is that of this object."""
        named = [each for each in self._sources[change.kind.name] if is_manifest_of(each.obj, change.obj)]
        named = [each for each in named if not _serves_other_hosts(each.obj, change)]
        if not named:
            raise CannotEditError(f"no manifest under {shown(self.root)} is its source")
        found = _narrowed(named, change)
        source = found[0]
        if others := [each for each in found if each.place != source.place]:
            raise CannotEditError(
                f"{source} and {others[0]} could both be its source; give --repo this cluster's folder"
            )
        return source

    @cached_property
    def _policies(self) -> list[Source]:
        """Without a file that its folder's kustomization does not list, which is how one is switched off."""
        found = (each for sources in self._sources.values() for each in sources if targets_of(each.obj))
        return [each for each in found if each.overlay or not kustomization_in(each.file.parent)]

    def policies_to_come(self, guarded: Guarded) -> list[Source]:
        """Those aimed at the listener that the cluster does not have as they are written."""
        return [
            each
            for each in self._policies
            if _is_aimed_at(each.obj, guarded)
            and not any(
                is_manifest_of(each.obj, live) and fits(each.obj["spec"], live["spec"]) for live in guarded.policies
            )
        ]

    def require_editable(self, source: Source) -> None:
        if not source.file.is_relative_to(self.root):
            raise CannotEditError(f"it lies outside {shown(self.root)}")
        uses = [
            each.overlay for each in self._sources[source.obj["kind"]] if each.place == source.place and each.overlay
        ]
        if len(uses) > 1:
            where = " and ".join(sorted({shown(each.file) for each in uses}))
            raise CannotEditError(f"it is a base that is built more than once, by {where}")


def sources_of(overlay: Kustomization) -> list[Source]:
    found = []
    for each in build(overlay):
        if each.document:
            written = reduce(getitem, each.path, each.document.data)
            found.append(Source(each.obj, each.file, each.document.line, each.path, overlay, written))
    return found


def is_manifest_of(manifest: Obj, live: Obj) -> bool:
    """Where a manifest has no namespace, the tool that applies it gives one."""
    group, name = str(manifest.get("apiVersion")).partition("/")[0], dig(manifest, "metadata", "name")
    return (
        (group, manifest.get("kind")) == (live["apiVersion"].partition("/")[0], live["kind"])
        and fits(name or "", name_of(live))
        and fits(dig(manifest, "metadata", "namespace") or None, namespace_of(live))
    )


def _is_aimed_at(policy: Obj, guarded: Guarded) -> bool:
    home, gateway = dig(policy, "metadata", "namespace") or None, guarded.gateway
    return any(
        (ref.get("kind"), ref.get("sectionName")) == (gateway["kind"], guarded.listener)
        and fits([ref["name"], ref.get("namespace", home)], [name_of(gateway), namespace_of(gateway)])
        for ref in targets_of(policy)
    )


def _serves_other_hosts(manifest: Obj, change: Patch) -> bool:
    """Then it is a namesake on another cluster, even if it is the only one that was found."""
    spec, live = manifest.get("spec") or {}, change.obj.get("spec") or {}
    known = {each["name"]: each.get("hostname") for each in live.get("listeners") or []}
    listeners = [each for each in spec.get("listeners") or [] if isinstance(each, dict) and each.get("name") in known]
    hosts = [*(live.get("hostnames") or []), *(dig(change.changes, "spec", "hostnames") or [])]
    written = spec.get("hostnames") or []
    strange = bool(written and hosts) and not any(fits(each, host) for each in written for host in hosts)
    return strange or not all(fits(each.get("hostname"), known[each["name"]]) for each in listeners)


def _narrowed(found: list[Source], change: Patch) -> list[Source]:
    """A repository for several clusters has several objects of one name. Ours reads like the live one."""
    after = merged(change.obj, change.changes)
    tests = (
        lambda obj: obj["metadata"]["name"] == name_of(change.obj),
        lambda obj: any(fits(obj.get("spec"), each.get("spec")) for each in (change.obj, after)),
        lambda obj: "namespace" in obj["metadata"],
    )
    for test in tests:
        found = [each for each in found if test(each.obj)] or found
    return found


def _is_template(file: Path) -> bool:
    return "templates" in file.parts and in_chart(file)
