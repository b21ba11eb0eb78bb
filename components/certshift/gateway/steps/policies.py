"""Policies aimed at the old listener stop applying at the switch, so each gets a copy aimed at the set beforehand."""

import json
from collections.abc import Mapping, Sequence

from certshift.gateway.checks.gates import after_grace
from certshift.gateway.controllers.base import Controller
from certshift.gateway.guards.guard import Guard, guards_of, is_accepted, refusal
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import verdicts
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import GROUP, HTTP_ROUTE, LISTENER_SET, OWN_CONFIG_MAP, REFERENCE_GRANT
from certshift.gateway.steps.edits import HEAD_START_SECONDS
from certshift.kube.kinds import Kind
from certshift.kube.objects import (
    Obj,
    annotations_of,
    contains,
    describe,
    labels_of,
    merge_patch,
    name_of,
    namespace_of,
    owner_reference,
)
from certshift.kube.writes import Create, Delete, Patch, Write, ensure, manifest
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.records import owned_labels


def carry_over(move: Move, controller: Controller) -> Act | None:
    """During a move. Make the copies, and keep them the same as their originals."""
    writes: list[Write] = []
    for guard in guards_of(move, controller):
        writes += support_writes(guard)
        if guard.wanted and not guard.fault:
            writes += copy_writes(guard.kind, guard.copy, guard.wanted.policy)
        elif not (guard.original or move.app.set or move.set_lost) and move.source_listener:
            writes += [Delete(guard.kind, each) for each in guard.made]
    reason = Reason.POLICY_DRIFTED if move.on_set else Reason.POLICY_CARRIED
    return act(reason, "carried the old listener's policies over", writes)


def act(reason: Reason, doing: str, writes: Sequence[Write]) -> Act | None:
    names = ", ".join(describe(write.obj) for write in writes)
    return Act(reason, f"{doing}: {names}", writes) if writes else None


def pending(policy: Obj) -> Wait:
    return Wait(Reason.POLICY_PENDING, f"the controller has not yet judged {describe(policy)}")


def noted(obj: Obj, notes: Mapping[str, str | None]) -> Obj:
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations_of(obj) | dict(notes)}}


def idle_route(move: Move, name: str, owner: Obj) -> list[Write]:
    """One on the set's listener for a policy to apply to. It has no backend, so it opens nothing."""
    rule = {"matches": [{"path": {"type": "Exact", "value": f"/.well-known/certshift/{name}"}}]}
    labels = owned_labels(move.world.stack) | {manifests.WITNESS_LABEL: move.app.id}
    metadata = {"labels": labels, "ownerReferences": [owner_reference(owner)]}
    wanted = manifest(
        HTTP_ROUTE, move.namespace, name, metadata, spec={"parentRefs": [move.target.ref()], "rules": [rule]}
    )
    return ensure(HTTP_ROUTE, move.cluster.get(HTTP_ROUTE, move.namespace, name), wanted)


def head_start(move: Move, after: Reason) -> Wait | None:
    """No status shows that the controller has seen a grant, or a policy whose target is still to come."""
    if move.follows_within(Reason.POLICY_WRITTEN, HEAD_START_SECONDS) or move.follows(after):
        return Wait(Reason.POLICY_WRITTEN, "a moment, for the controller to see what was written for the policies")
    return None


def supports(guard: Guard) -> list[tuple[Kind, Obj]]:
    """The grants and ConfigMaps through which the original applies to the set."""
    move, original = guard.move, guard.original
    if original is None or not guard.selects_set or guard.is_replaced or namespace_of(original) == move.namespace:
        return guard.wanted.supports if guard.wanted and not guard.fault else []
    spec = {
        "from": [{"group": guard.kind.group, "kind": guard.kind.name, "namespace": namespace_of(original)}],
        "to": [{"group": GROUP, "kind": LISTENER_SET.name, "name": move.app.set_parent.name}],
    }
    name = f"certshift-{guard.kind.name.lower()}-{move.app.id}"
    return [(REFERENCE_GRANT, manifest(REFERENCE_GRANT, move.namespace, name, {"labels": move.app.labels}, spec=spec))]


def await_supports(guard: Guard) -> Wait | None:
    """After the move, before a write that counts on them."""
    return head_start(guard.move, Reason.POLICY_DRIFTED) if supports(guard) else None


def support_writes(guard: Guard) -> list[Write]:
    get = guard.move.cluster.get
    found = ((kind, get(kind, namespace_of(each), name_of(each)), each) for kind, each in supports(guard))
    return [write for each in found for write in copy_writes(*each)]


def copy_writes(kind: Kind, live: Obj | None, wanted: Obj) -> list[Write]:
    """A copy keeps its name when another original takes over, since of two copies the older would count."""
    if live is None:
        return [Create(kind, wanted)]
    content = {key: wanted[key] for key in wanted.keys() - {"apiVersion", "kind", "metadata", "status"}}
    changes = merge_patch({key: live[key] for key in content if key in live}, content)
    marks = {key: value for key, value in wanted["metadata"].items() if key in ("labels", "annotations")}
    if not contains(live["metadata"], marks):
        changes["metadata"] = marks
    return [Patch(kind, live, changes)] if changes else []


def copies_refused(move: Move, controller: Controller, *, must_be_judged: bool) -> Wait | Hold | None:
    for guard in guards_of(move, controller):
        if guard.copy and guard.on_set is guard.copy and not guard.is_on_routes:
            if refused := refusal(guard.copy):
                cause = f"{describe(guard.copy)} is not accepted: {refused}"
                return after_grace(move, Hold(Reason.POLICY_REFUSED, cause, "repair the original policy"))
            if must_be_judged and not is_accepted(guard.copy):
                return Wait(Reason.POLICY_PENDING, f"the controller has not yet accepted {describe(guard.copy)}")
        original = guard.original if guard.selects_set and not guard.is_replaced else None
        if must_be_judged and original and not verdicts(original, move.app.set_parent):
            waited_for = f"{describe(original)} on {move.app.set_parent}"
            return Wait(Reason.POLICY_PENDING, f"the controller has not yet judged {waited_for}")
    return None


def copied_config_maps(move: Move) -> list[Obj]:
    made = move.view.survey.made_for(move.app.id)
    if not any('"ConfigMap"' in json.dumps(obj["spec"]) for kind, obj in made if kind != REFERENCE_GRANT):
        return []
    found = move.cluster.list(OWN_CONFIG_MAP, move.namespace)
    return [
        each for each in found if labels_of(each).items() >= move.app.labels.items() and name_of(each) != move.kept_name
    ]


def unused_secret_grants(move: Move) -> list[Write]:
    wanted = {describe(each) for each in manifests.secret_grants(move.intent, move.target.secrets, {})}
    return [
        Delete(kind, obj)
        for kind, obj in move.app.policies_and_grants
        if kind == REFERENCE_GRANT
        and obj["spec"]["from"][0]["kind"] == move.app.set_parent.kind
        and describe(obj) not in wanted
    ]


def leftovers(move: Move) -> list[Write]:
    # The ConfigMaps go first: the policies are what shows that there are any.
    config_maps = [(OWN_CONFIG_MAP, each) for each in copied_config_maps(move)]
    return [Delete(*each) for each in config_maps + move.app.policies_and_grants]
