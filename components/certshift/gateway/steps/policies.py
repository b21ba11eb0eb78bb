"""Policies aimed at the old listener stop applying at the switch, so each gets a twin aimed at the set beforehand."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from certshift.gateway.checks.gates import patiently
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import COPIED_CONFIG_MAP
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import ENVOY_GROUP, GROUP, REFERENCE_GRANT, SECURITY_POLICY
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
    selects,
)
from certshift.kube.writes import Create, Delete, Patch, Write, manifest
from certshift.planning import Act, Hold, Wait
from certshift.values import fit_name, short_hash

_TWIN_OF = "certshift.io/twin-of"
_TARGET_KEYS = ("targetRef", "targetRefs", "targetSelectors")
_SECRET_KEYS = (
    *("users", "credentialRefs", "clientSecret", "clientIDRef"),
    *("caCertificateRef", "caCertificateRefs", "refs", "pullSecretRef"),
)
_DEFAULT_KIND = dict.fromkeys(_SECRET_KEYS, "Secret") | dict.fromkeys(("backendRef", "backendRefs"), "Service")


class _CannotCarryError(Exception):
    pass


def scoped_to(move: Move, listener: Listener | None) -> list[tuple[Kind, Obj]]:
    """Of each kind, the policy that holds for this one listener: the oldest."""
    found: dict[Kind, Obj] = {}
    for kind, policy in move.site.survey.policies_on(listener.parent, listener.name) if listener else ():
        found.setdefault(kind, policy)
    return list(found.items())


def own_policies(move: Move) -> list[tuple[Kind, Obj]]:
    """What users have aimed at the set themselves."""
    survey = move.site.survey
    found = survey.policies_on(move.set_parent) + survey.policies_on(move.set_parent, move.target.name)
    return [(kind, policy) for kind, policy in found if not move.owns(policy)]


@dataclass
class _Twin:
    """A policy's copy in the app's namespace, with all that lets it reach what the original refers to."""

    move: Move
    kind: Kind
    original: Obj
    grants: dict[str, list[Obj]] = field(default_factory=dict)
    config_maps: list[Obj] = field(default_factory=list)

    def objects(self) -> list[tuple[Kind, Obj]]:
        move = self.move
        spec = {key: self._carry(key, value) for key, value in self.original["spec"].items() if key not in _TARGET_KEYS}
        target = {"group": GROUP, "kind": move.set_parent.kind, "name": move.app.name, "sectionName": move.target.name}
        metadata = {"labels": move.labels, "annotations": {_TWIN_OF: describe(self.original)}}
        twin = manifest(
            self.kind, move.namespace, self._name(self.original), metadata, spec=spec | {"targetRefs": [target]}
        )
        from_kind = {"group": self.kind.group, "kind": self.kind.name}
        grants = [manifests.grant(move.app, place, from_kind, to, move.labels) for place, to in self.grants.items()]
        return [
            *((REFERENCE_GRANT, grant) for grant in grants),
            *((COPIED_CONFIG_MAP, config_map) for config_map in self.config_maps),
            (self.kind, twin),
        ]

    def _name(self, original: Obj) -> str:
        return fit_name(f"{name_of(original)}-{short_hash(self.move.app.identity)}")

    def _carry(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._carry(key, item) for item in value]
        if not isinstance(value, dict) or namespace_of(self.original) == self.move.namespace:
            return value
        if "name" in value and (key in _DEFAULT_KIND or key.endswith(("Ref", "Refs")) or "kind" in value):
            return self._reference(key, value)
        return {name: self._carry(name, item) for name, item in value.items()}

    def _reference(self, key: str, ref: Obj) -> Obj:
        namespace = ref.get("namespace") or namespace_of(self.original)
        if self.kind.group == ENVOY_GROUP and key in _DEFAULT_KIND:
            if ref.get("kind") == "ClusterTrustBundle":
                return ref
            if namespace != self.move.namespace:
                to = {"group": ref.get("group", ""), "kind": ref.get("kind", _DEFAULT_KIND[key]), "name": ref["name"]}
                self.grants.setdefault(namespace, []).append(to)
            return ref | {"namespace": namespace}
        # The API lets these name only their own namespace, so the ConfigMap is copied, and again at every `up`.
        local = self.kind.group == ENVOY_GROUP and ref.get("kind") == "ConfigMap"
        found = self.move.cluster.get(CONFIG_MAP, namespace, ref["name"]) if local else None
        if found is None:
            raise _CannotCarryError(f"its {key} {ref['name']} cannot be reached from namespace {self.move.namespace}")
        content = {name: found[name] for name in ("data", "binaryData") if name in found}
        copy = manifest(CONFIG_MAP, self.move.namespace, self._name(found), {"labels": self.move.labels}, **content)
        self.config_maps.append(copy)
        return ref | {"name": name_of(copy)}


def _twin_objects(move: Move) -> list[tuple[Kind, Obj]]:
    # A policy of the user's own on the set is their word for how the app is guarded there.
    replaced = {kind for kind, _ in own_policies(move)} if move.settled else set()
    originals = [(kind, policy) for kind, policy in scoped_to(move, move.source) if kind not in replaced]
    return [each for kind, policy in originals for each in _Twin(move, kind, policy).objects()]


def would_lapse(move: Move) -> Hold | None:
    """A policy that holds now, and that could not be made to hold on the set."""
    survey = move.site.survey
    for kind, policy in scoped_to(move, move.source):
        cause = ""
        if not survey.can_target_sets(kind):
            cause = f"the installed {kind.name} CRD cannot target a ListenerSet"
        elif not move.settled and (rival := next((each for other, each in own_policies(move) if other == kind), None)):
            cause = f"{describe(rival)} already targets the ListenerSet"
        try:
            _Twin(move, kind, policy).objects()
        except _CannotCarryError as error:
            cause = cause or str(error)
        if cause:
            return Hold(
                "PolicyNotPortable",
                f"{describe(policy)} is aimed at {move.source} and would stop applying: {cause}",
                "aim the policy at the app's routes or the whole Gateway, or upgrade to Envoy Gateway 1.9",
            )
    return None if move.settled else _merging(move) or _patched(move)


def _merging(move: Move) -> Hold | None:
    survey = move.site.survey
    aimed = [each for route in move.routes for each in _on_route(move, route.obj)]
    for kind, policy in aimed:
        if policy["spec"].get("mergeType") and not survey.can_target_sets(kind):
            return Hold(
                "PolicyNotPortable",
                f"{describe(policy)} has a mergeType, and Envoy Gateway 1.8 ignores it on a route under a ListenerSet",
                "write the policy out in full without mergeType, or upgrade to Envoy Gateway 1.9",
            )
    return None


def _on_route(move: Move, route: Obj) -> Iterator[tuple[Kind, Obj]]:
    survey = move.site.survey
    for section in ("", *(rule["name"] for rule in route["spec"].get("rules") or [] if "name" in rule)):
        yield from survey.policies_on(Parent.of(route), section)
    for kind, policy in survey.selecting_policies:
        selectors = [each for each in policy["spec"]["targetSelectors"] if each.get("kind") == route["kind"]]
        if namespace_of(policy) == namespace_of(route) and any(selects(each, labels_of(route)) for each in selectors):
            yield kind, policy


def _patched(move: Move) -> Hold | None:
    if move.source is None:
        return None
    name = f"{move.site.parent.namespace}/{move.site.parent.name}/{move.source.name}"
    for policy, patches in move.site.survey.patch_policies:
        if f'{name}"' in patches or f"{name}/" in patches:
            cause = f"{describe(policy)} patches Envoy's configuration by the name {name}, which the set will not have"
            return Hold("PolicyNotPortable", cause, "replace the patch with a policy, or remove it")
    return None


def carry_over(move: Move) -> Act | None:
    """Make the twins, and keep them the same as their originals."""
    writes: list[Write] = []
    for kind, wanted in _twin_objects(move):
        live = move.cluster.get(kind, namespace_of(wanted), name_of(wanted))
        content = {key: wanted[key] for key in wanted.keys() - {"apiVersion", "kind", "metadata"}}
        if live is None:
            writes.append(Create(kind, wanted))
        elif changes := merge_patch({key: live[key] for key in content if key in live}, content):
            writes.append(Patch(kind, live, changes))
    names = ", ".join(describe(write.obj) for write in writes)
    return Act("PolicyCarried", f"carried the old listener's policies over: {names}", writes) if writes else None


def twins_refused(move: Move, *, must_be_judged: bool) -> Wait | Hold | None:
    for kind, twin in move.site.survey.made_for(move.id):
        if kind == REFERENCE_GRANT:
            continue
        said = [condition(twin, "Accepted", each) for each in dig(twin, "status", "ancestors") or []]
        refused = next((each for each in said if each and each.false and each.reason != "TargetNotFound"), None)
        if refused:
            hold = Hold("PolicyRefused", f"{describe(twin)} is not accepted: {refused}", "repair the original policy")
            return patiently(move, hold)
        if must_be_judged and not any(each and each.true for each in said):
            return Wait("PolicyPending", f"the controller has not yet accepted {describe(twin)}")
    return None


def would_lapse_going_back(move: Move) -> Hold | None:
    at_source = {kind for kind, _ in scoped_to(move, move.source)}
    twins = [(kind, twin) for kind, twin in move.site.survey.made_for(move.id) if kind != REFERENCE_GRANT]
    for kind, policy in own_policies(move) + twins:
        if kind not in at_source:
            return Hold(
                "PolicyNotPortable",
                f"{describe(policy)} guards the ListenerSet, and no {kind.name} is aimed at {move.source}",
                "aim one at that listener first, or delete this one",
            )
    return None


def leftovers(move: Move, *, keep: bool) -> list[Write]:
    """Twins, grants and copies to delete. With `keep`, only a grant for a Secret that the set no longer uses."""
    made = move.site.survey.made_for(move.id)
    made = [(kind, obj) for kind, obj in made if move.owns(obj)]
    if keep:
        wanted = manifests.secret_grant(move.app, move.labels)
        return [
            Delete(kind, obj)
            for kind, obj in made
            if kind == REFERENCE_GRANT
            and obj["spec"]["from"][0]["kind"] == move.set_parent.kind
            and (wanted is None or describe(obj) != describe(wanted))
        ]
    copied = any('"ConfigMap"' in json.dumps(obj["spec"]) for kind, obj in made if kind != REFERENCE_GRANT)
    copies = move.cluster.list(COPIED_CONFIG_MAP, move.namespace) if copied else []
    # The copies go first: the twins are what shows that there are any.
    return [Delete(*each) for each in [(COPIED_CONFIG_MAP, copy) for copy in copies if move.owns(copy)] + made]


def policy_warnings(move: Move) -> Iterator[str]:
    for kind, policy in scoped_to(move, move.source) if not move.settled else ():
        if kind.name == SECURITY_POLICY.name and dig(policy, "spec", "oidc"):
            yield f"The twin of {describe(policy)} has cookies of its own, so users must log in again."
    for kind, twin in move.site.survey.made_for(move.id) if move.settled else ():
        original = annotations_of(twin).get(_TWIN_OF)
        if original and original not in {describe(policy) for _, policy in scoped_to(move, move.source)}:
            yield f"{original} no longer names the old listener. Its twin {kind.name} {name_of(twin)} still applies."
