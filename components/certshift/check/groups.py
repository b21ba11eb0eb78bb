"""Judging manifests in the groups in which they are applied."""

from collections.abc import Iterable
from dataclasses import dataclass

from certshift.certs.kinds import CLUSTER_ISSUER
from certshift.check.inputs import Input
from certshift.check.outcome import Outcome, Problem
from certshift.files.mistakes import dotted
from certshift.gateway.spec.kinds import GATEWAY, GATEWAY_CLASS
from certshift.rules.catalog import RULES, judge
from certshift.rules.manifest import Bundle, Manifest, get, grouped
from certshift.rules.rule import Fault, Rule

_SHARED = {(kind.group, kind.name) for kind in (GATEWAY, GATEWAY_CLASS, CLUSTER_ISSUER)}


@dataclass
class Group:
    manifests: list[Manifest]
    """Each one's origin is the document that it came from, and its path there."""
    applied_together: bool
    built_by: str = ""


def as_written(inputs: list[Input], outcome: Outcome) -> Group:
    for each in inputs:
        note_mistakes(each, outcome)
    return Group([manifest for each in inputs for manifest in each.manifests], len(inputs) == 1)


def note_mistakes(given: Input, outcome: Outcome) -> None:
    mistakes = [*given.mistakes, *(mistake for document in given.documents for mistake in document.mistakes)]
    outcome.found.update(Problem.of(mistake, "manifest") for mistake in mistakes)


def judge_groups(groups: list[Group], settings: list[Rule] | None, outcome: Outcome) -> None:
    shared = _shared(manifest for group in groups for manifest in group.manifests)
    seen: dict[object, Problem] = {}
    for group in groups:
        outcome.manifests += len(group.manifests)
        own, names = set(group.manifests), {_identity(each) for each in group.manifests}
        lent = [each for each in shared if _identity(each) not in names]
        bundle = Bundle([*lent, *group.manifests], applied_together=group.applied_together)
        for rule, fault in judge(bundle, settings or RULES.values()):
            if fault.manifest in own:
                place = fault.manifest.origin[0].place(fault.manifest.origin[1] + fault.path)
                message = fault.message + (f" As built by {group.built_by}." if _is_altered(fault, group) else "")
                # A fault of a base is one finding, however many overlays have it.
                problem = Problem(place, rule.name, rule.level, dotted(fault.path), message)
                seen.setdefault((place, rule.name, fault.message), problem)
    outcome.found.update(seen.values())


def _shared(manifests: Iterable[Manifest]) -> list[Manifest]:
    """A Gateway or an issuer that is the same wherever it is declared is the one that every app refers to."""
    placed = (each for each in manifests if each.type in _SHARED and (each.namespace or each.type[1] != GATEWAY.name))
    return [
        versions[0]
        for versions in grouped((_identity(each), each) for each in placed).values()
        if all(not each.partial and each.obj.get("spec") == versions[0].obj.get("spec") for each in versions)
    ]


def _identity(manifest: Manifest) -> object:
    return manifest.type, manifest.namespace, manifest.name


def _is_altered(fault: Fault, group: Group) -> bool:
    """Whether the source file alone would not show the reader what was judged."""
    document, path = fault.manifest.origin
    return bool(group.built_by) and get(document.data, *path, "spec") != get(fault.manifest.obj, "spec")
