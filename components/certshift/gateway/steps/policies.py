"""Policies aimed at the old listener stop applying at the switch, so each gets a copy aimed at the set beforehand."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from certshift.gateway.checks.gates import after_grace
from certshift.gateway.controllers.base import Controller
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import COPIED_CONFIG_MAP
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import GROUP, REFERENCE_GRANT
from certshift.kube.kinds import CONFIG_MAP, Kind
from certshift.kube.objects import (
    Obj,
    annotations_of,
    condition,
    describe,
    dig,
    labels_of,
    merge_patch,
    name_of,
    namespace_of,
)
from certshift.kube.writes import Create, Delete, Patch, Write, manifest
from certshift.planning import Act, Hold, Reason, Wait
from certshift.values import fit_name, short_hash

_COPY_OF = "certshift.io/twin-of"
_TARGET_KEYS = ("targetRef", "targetRefs", "targetSelectors")


class _CannotCarryError(Exception):
    pass


def originals(move: Move) -> list[tuple[Kind, Obj]]:
    return move.view.survey.scoped_to(move.source_listener)


def own_policies(move: Move) -> list[tuple[Kind, Obj]]:
    """What users have aimed at the set themselves."""
    survey = move.view.survey
    found = survey.policies_on(move.app.set_parent) + survey.policies_on(move.app.set_parent, move.target.name)
    return [(kind, policy) for kind, policy in found if not move.app.owns(policy)]


@dataclass
class _Copy:
    """A policy's copy in the app's namespace, with all that lets it reach what the original refers to."""

    move: Move
    controller: Controller
    kind: Kind
    original: Obj
    grants: dict[str, list[Obj]] = field(default_factory=dict)
    config_maps: list[Obj] = field(default_factory=list)

    def objects(self) -> list[tuple[Kind, Obj]]:
        move = self.move
        spec = {key: self._carry(key, value) for key, value in self.original["spec"].items() if key not in _TARGET_KEYS}
        target = {
            "group": GROUP,
            "kind": move.app.set_parent.kind,
            "name": move.intent.name,
            "sectionName": move.target.name,
        }
        metadata = {"labels": move.app.labels, "annotations": {_COPY_OF: describe(self.original)}}
        copy = manifest(
            self.kind, move.namespace, self._name(self.original), metadata, spec=spec | {"targetRefs": [target]}
        )
        from_kind = {"group": self.kind.group, "kind": self.kind.name}
        grants = [
            manifests.grant(move.intent, place, from_kind, to, move.app.labels) for place, to in self.grants.items()
        ]
        return [
            *((REFERENCE_GRANT, grant) for grant in grants),
            *((COPIED_CONFIG_MAP, config_map) for config_map in self.config_maps),
            (self.kind, copy),
        ]

    def _name(self, original: Obj) -> str:
        return fit_name(f"{name_of(original)}-{short_hash(self.move.intent.identity)}")

    def _carry(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._carry(key, item) for item in value]
        if not isinstance(value, dict) or namespace_of(self.original) == self.move.namespace:
            return value
        refers = key.endswith(("Ref", "Refs")) or "kind" in value or self.controller.referent(self.kind, key, value)
        if "name" in value and refers:
            return self._reference(key, value)
        return {name: self._carry(name, item) for name, item in value.items()}

    def _reference(self, key: str, ref: Obj) -> Obj:
        namespace = ref.get("namespace") or namespace_of(self.original)
        if kind := self.controller.referent(self.kind, key, ref):
            if kind == "ClusterTrustBundle":
                return ref
            if namespace != self.move.namespace:
                to = {"group": ref.get("group", ""), "kind": kind, "name": ref["name"]}
                self.grants.setdefault(namespace, []).append(to)
            return ref | {"namespace": namespace}
        # The API lets these name only their own namespace, so the ConfigMap is copied, and again at every `up`.
        local = self.controller.reads_config_map(self.kind, ref)
        found = self.move.cluster.get(CONFIG_MAP, namespace, ref["name"]) if local else None
        if found is None:
            raise _CannotCarryError(f"its {key} {ref['name']} cannot be reached from namespace {self.move.namespace}")
        content = {name: found[name] for name in ("data", "binaryData") if name in found}
        copy = manifest(CONFIG_MAP, self.move.namespace, self._name(found), {"labels": self.move.app.labels}, **content)
        self.config_maps.append(copy)
        return ref | {"name": name_of(copy)}


def _copied_objects(move: Move, controller: Controller) -> list[tuple[Kind, Obj]]:
    # A policy of the user's own on the set is their word for how the app is guarded there.
    replaced = {kind for kind, _ in own_policies(move)} if move.settled else set()
    carried = [(kind, policy) for kind, policy in originals(move) if kind not in replaced]
    return [each for kind, policy in carried for each in _Copy(move, controller, kind, policy).objects()]


def would_lapse(move: Move, controller: Controller) -> Hold | None:
    """A policy that holds now, and that could not be made to hold on the set."""
    survey = move.view.survey
    for kind, policy in originals(move):
        cause = ""
        if not survey.can_target_sets(kind):
            cause = f"the installed {kind.name} CRD cannot target a ListenerSet"
        elif not move.settled and (rival := next((each for other, each in own_policies(move) if other == kind), None)):
            cause = f"{describe(rival)} already targets the ListenerSet"
        try:
            _Copy(move, controller, kind, policy).objects()
        except _CannotCarryError as error:
            cause = cause or str(error)
        if cause:
            return Hold(
                "PolicyNotPortable",
                f"{describe(policy)} is aimed at {move.source_listener} and would stop applying: {cause}",
                f"aim the policy at the app's routes or the whole Gateway, or upgrade {controller.name}",
            )
    return None if move.settled else controller.guard_would_lapse(move)


def carry_over(move: Move, controller: Controller) -> Act | None:
    """Make the copies, and keep them the same as their originals."""
    writes: list[Write] = []
    for kind, wanted in _copied_objects(move, controller):
        live = move.cluster.get(kind, namespace_of(wanted), name_of(wanted))
        content = {key: wanted[key] for key in wanted.keys() - {"apiVersion", "kind", "metadata"}}
        if live is None:
            writes.append(Create(kind, wanted))
        elif changes := merge_patch({key: live[key] for key in content if key in live}, content):
            writes.append(Patch(kind, live, changes))
    names = ", ".join(describe(write.obj) for write in writes)
    return Act("PolicyCarried", f"carried the old listener's policies over: {names}", writes) if writes else None


def copies_refused(move: Move, *, must_be_judged: bool) -> Wait | Hold | None:
    for kind, copy in move.view.survey.made_for(move.app.id):
        if kind == REFERENCE_GRANT:
            continue
        said = [condition(copy, "Accepted", each) for each in dig(copy, "status", "ancestors") or []]
        refused = next((each for each in said if each and each.false and each.reason != "TargetNotFound"), None)
        if refused:
            hold = Hold(
                Reason.POLICY_REFUSED, f"{describe(copy)} is not accepted: {refused}", "repair the original policy"
            )
            return after_grace(move, hold)
        if must_be_judged and not any(each and each.true for each in said):
            return Wait("PolicyPending", f"the controller has not yet accepted {describe(copy)}")
    return None


def would_lapse_going_back(move: Move) -> Hold | None:
    at_source = {kind for kind, _ in originals(move)}
    copies = [(kind, copy) for kind, copy in move.view.survey.made_for(move.app.id) if kind != REFERENCE_GRANT]
    for kind, policy in own_policies(move) + copies:
        if kind not in at_source:
            return Hold(
                "PolicyNotPortable",
                f"{describe(policy)} guards the ListenerSet, and no {kind.name} is aimed at {move.source_listener}",
                "aim one at that listener first, or delete this one",
            )
    return None


def leftovers(move: Move, *, keep: bool) -> list[Write]:
    """Copies and grants to delete. With `keep`, only a grant for a Secret that the set no longer uses."""
    made = move.view.survey.made_for(move.app.id)
    made = [(kind, obj) for kind, obj in made if move.app.owns(obj)]
    if keep:
        wanted = {describe(each) for each in manifests.secret_grants(move.intent, move.target.secrets, {})}
        return [
            Delete(kind, obj)
            for kind, obj in made
            if kind == REFERENCE_GRANT
            and obj["spec"]["from"][0]["kind"] == move.app.set_parent.kind
            and describe(obj) not in wanted
        ]
    copied = any('"ConfigMap"' in json.dumps(obj["spec"]) for kind, obj in made if kind != REFERENCE_GRANT)
    copies = move.cluster.list(COPIED_CONFIG_MAP, move.namespace) if copied else []
    # The ConfigMaps go first: the policies are what shows that there are any.
    return [
        Delete(*each)
        for each in [(COPIED_CONFIG_MAP, copy) for copy in copies if labels_of(copy).items() >= move.app.labels.items()]
        + made
    ]


def policy_warnings(move: Move) -> Iterator[str]:
    for kind, copy in move.view.survey.made_for(move.app.id) if move.settled else ():
        original = annotations_of(copy).get(_COPY_OF)
        if original and original not in {describe(policy) for _, policy in originals(move)}:
            yield f"{original} no longer names the old listener. Its copy {kind.name} {name_of(copy)} still applies."
