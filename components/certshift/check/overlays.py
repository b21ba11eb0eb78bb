"""From a repository's kustomizations to the groups of manifests that they build."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from certshift.check.groups import Group, note_mistakes
from certshift.check.inputs import Input, read_input
from certshift.check.outcome import Outcome
from certshift.files.documents import Document
from certshift.files.kustomize import Built, Kustomization, Kustomizations, build, kustomization_in, overlays
from certshift.files.mistakes import UnreadableError
from certshift.files.text import shown
from certshift.rules.manifest import Manifest, text

_FLUX = ("kustomize.toolkit.fluxcd.io", "Kustomization")
_FLUX_KEYS = ("namePrefix", "nameSuffix", "patches", "components")


def build_overlays(files: list[Path], inputs: list[Input], outcome: Outcome) -> tuple[list[Group], list[Input]]:
    """Also returns the inputs that no kustomization takes in."""
    if not files:
        return [], inputs
    reader, given = Kustomizations(), []
    for file in files:
        with outcome.noting_unreadable():
            given.append(reader.read(file))
    given += as_flux_applies(reader, given, inputs, outcome)
    tops = overlays(given)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = [None if each.is_component else pool.submit(build, each) for each in tops]
        groups = [_group(each, built, outcome) for each, built in zip(tops, builds, strict=True)]
    every = {each for top in tops for each in top.tree}
    used = {file.resolve() for each in every for file in each.files}
    whole = {file for each in every for file in each.resources}
    for each in inputs:
        if each.path.resolve() in whole:
            note_mistakes(each, outcome)
    return groups, [each for each in inputs if each.path.resolve() not in used]


def as_flux_applies(
    reader: Kustomizations, given: list[Kustomization], inputs: list[Input], outcome: Outcome
) -> list[Kustomization]:
    """Flux's own Kustomization may give a folder its namespace, patches and components."""
    known, found = {each.file: each for each in given}, []
    for source in inputs:
        for flux in source.manifests:
            if flux.type != _FLUX or not (path := text(flux.obj, "spec", "path")):
                continue
            # The path starts at the repository's root, which is some folder above this file.
            places = (kustomization_in(root / path.lstrip("/")) for root in source.path.resolve().parents)
            if base := next((known[file.resolve()] for file in places if file and file.resolve() in known), None):
                spec = {key: flux.obj["spec"][key] for key in _FLUX_KEYS if flux.obj["spec"].get(key)}
                if namespace := flux.obj["spec"].get("targetNamespace"):
                    spec["namespace"] = namespace
                with outcome.noting_unreadable():
                    found.append(reader.over(base, spec))
    return found


def _group(kustomization: Kustomization, building: Future[list[Built]] | None, outcome: Outcome) -> Group:
    name = shown(kustomization.file)
    in_part = any(each.left_out for each in kustomization.tree)
    with suppress(UnreadableError) if in_part else outcome.noting_unreadable():
        if building:
            manifests = [_manifest(each) for each in building.result()]
            outcome.kustomizations += 1
            outcome.built_in_part += [name] * in_part
            return Group(manifests, True, name)
    outcome.not_built += [name] * (in_part and building is not None)
    # A patch may change any of these, and the namespace is the kustomization's to give.
    manifests = []
    for file in dict.fromkeys(file for each in kustomization.tree for file in each.resources):
        with outcome.noting_unreadable():
            manifests += [Manifest(each.obj, each.origin, partial=True) for each in read_input(file).manifests]
    for each in manifests:
        each.namespace = None
    return Group(manifests, True)


def _manifest(built: Built) -> Manifest:
    return Manifest(built.obj, (built.document or Document(None, shown(built.file), 1), built.path))
