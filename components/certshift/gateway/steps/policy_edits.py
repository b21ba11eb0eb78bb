"""After the move, each copy follows its original. An edit is judged before it serves, or else undone if refused."""

import json
from dataclasses import replace

from certshift.gateway.controllers.base import Controller
from certshift.gateway.guards.guard import Guard, guards_of, refusal
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import verdicts
from certshift.gateway.spec.kinds import LISTENER_SET, OWN_CONFIG_MAP, REFERENCE_GRANT
from certshift.gateway.spec.manifests import NEW_GUARD
from certshift.gateway.spec.records import PolicyEdit
from certshift.gateway.steps import policy_bridges, policy_trials
from certshift.gateway.steps.edits import HEAD_START_SECONDS
from certshift.gateway.steps.policies import (
    act,
    await_supports,
    copied_config_maps,
    copy_writes,
    noted,
    pending,
    support_writes,
    supports,
)
from certshift.kube.objects import Obj, describe, dig, merge_patch
from certshift.kube.writes import Delete, Patch, Write, annotate
from certshift.planning import Act, Hold, Reason, Wait
from certshift.values import short_hash


def follow_originals(move: Move, controller: Controller) -> Act | Wait | None:
    guards = guards_of(move, controller)
    if not (guards or policy_bridges.spent_route(move, guards)) or move.app.is_being_deleted:
        return None
    step = next(filter(None, map(_follow, guards)), None) or _tidy(move, guards)
    # The status comes before the proxy has the configuration, and requests may be compared next.
    if step is None and move.follows_within(Reason.POLICY_PENDING, HEAD_START_SECONDS):
        return Wait(Reason.POLICY_PENDING, "a moment, for the proxy to get the edited policy")
    return step


def edit_refused(move: Move, controller: Controller) -> Hold | None:
    for guard in guards_of(move, controller):
        tried = guard.copy and _is_edited(guard)
        known = _objection(guard)
        hold = policy_trials.refused(known) if known else policy_trials.objection(guard) if tried else None
        if guard.original and hold:
            what = f"{describe(guard.original)} was not copied as it now reads, and the host is guarded as before"
            return replace(hold, cause=f"{what}: {hold.cause}")
    return None


def bridge_barred(move: Move, controller: Controller) -> Hold | None:
    return next(filter(None, map(policy_bridges.obstacle, guards_of(move, controller))), None)


def _follow(guard: Guard) -> Act | Wait | None:
    move, live = guard.move, guard.copy
    if live and (edit := PolicyEdit.read(live)) and edit.previous:
        return _judge(guard, live, edit)
    if (undoing := policy_bridges.take_back(guard)) or _objection(guard):
        return undoing
    if granting := act(Reason.POLICY_DRIFTED, "wrote what an edited policy refers to", support_writes(guard)):
        return granting
    if live and guard.heir and not verdicts(guard.heir, move.app.set_parent):
        return pending(guard.heir)
    if policy_bridges.obstacle(guard):
        return None
    if guard.is_copy_on_listener and policy_bridges.is_up(guard):
        return policy_bridges.await_drain(guard)
    if bridge := policy_bridges.aside(guard):
        return policy_bridges.cross(guard, bridge)
    return _copy(guard, guard.wanted.policy) if guard.wanted and not guard.fault else None


def _copy(guard: Guard, wanted: Obj) -> Act | Wait | None:
    live, doing = guard.copy, "brought a policy's copy up to date"
    if live and _is_edited(guard):
        if (trial := policy_trials.try_edit(guard)) or policy_trials.objection(guard):
            return trial
        if both := policy_bridges.with_both_guards(guard):
            wanted, doing = both, policy_bridges.PUT_UP
        wanted = noted(wanted, PolicyEdit(previous=live["spec"]).annotations())
    step = act(Reason.POLICY_DRIFTED, doing, copy_writes(guard.kind, live, wanted))
    return step and (await_supports(guard) or step)


def _is_edited(guard: Guard) -> bool:
    return guard.wanted is not None and not guard.fault and guard.wanted.policy["spec"] != dig(guard.copy, "spec")


def _objection(guard: Guard) -> str:
    """What is known against an edit. A host that had such a policy gets even a broken one, which shuts it."""
    move, wanted, live = guard.move, guard.wanted, guard.copy
    if not (wanted and guard.original and _is_edited(guard)) or (not live and guard.kind.resource in move.kept.copied):
        return ""
    edit = PolicyEdit.read(live)
    if edit and edit.refused == _digest(guard):
        return edit.cause or ""
    if missing := [name for name, found in wanted.found().items() if found is None]:
        return f"{missing[0]} does not exist"
    refused = refusal(guard.original)
    if refused and refused.reason != "Conflicted":
        return f"it is not accepted: {refused}"
    return guard.controller.policies.would_shut_out(move, guard.kind, guard.original)


def _digest(guard: Guard) -> str:
    """Changes with the edit, and with anything that it refers to."""
    assert guard.wanted is not None
    versions = {name: dig(found, "metadata", "resourceVersion") for name, found in guard.wanted.found().items()}
    return short_hash(json.dumps([guard.wanted.policy["spec"], versions], sort_keys=True))


def _judge(guard: Guard, live: Obj, edit: PolicyEdit) -> Act | Wait:
    if (refused := refusal(live)) and refused.reason != "Conflicted":
        digest = _digest(guard) if guard.wanted and (policy_bridges.is_up(guard) or not _is_edited(guard)) else None
        notes = PolicyEdit(refused=digest, cause=f"it is not accepted: {refused}").annotations() | {NEW_GUARD: None}
        undo = Patch(
            guard.kind, live, {"metadata": {"annotations": notes}, "spec": merge_patch(live["spec"], edit.previous)}
        )
        return Act(Reason.POLICY_PENDING, f"undid a refused edit of {describe(live)}", [undo])
    if not verdicts(live):
        return pending(live)
    forget = annotate(guard.kind, live, {PolicyEdit.annotation: None})
    return Act(Reason.POLICY_PENDING, f"saw the edit of {describe(live)} accepted", [forget])


def _tidy(move: Move, guards: list[Guard]) -> Act | None:
    spare: list[Write] = [Delete(guard.kind, each) for guard in guards for each in _spare(guard)]
    # What a copy refers to stays for as long as the copy may.
    if not spare and all(not each.copy or (each.wanted and not (each.fault or _is_edited(each))) for each in guards):
        used = {describe(each) for guard in guards for _, each in supports(guard)}
        grants = [
            each for each in move.app.policies_and_grants if each[0] == REFERENCE_GRANT and _serves_a_copy(each[1])
        ]
        found = [*grants, *((OWN_CONFIG_MAP, each) for each in copied_config_maps(move))]
        spare = [Delete(kind, each) for kind, each in found if describe(each) not in used]
    return act(
        Reason.POLICY_PENDING,
        "deleted what no longer guards the host",
        spare or policy_bridges.spent_route(move, guards),
    )


def _serves_a_copy(grant: Obj) -> bool:
    """One that lets an original reach the set stays, even once that names the old listener no more."""
    return all(grant["spec"][side][0]["kind"] != LISTENER_SET.name for side in ("from", "to"))


def _spare(guard: Guard) -> list[Obj]:
    """The copy goes once the controller has taken in the policy that follows it, and every connection has that."""
    if guard.is_heir_ready and not policy_bridges.aside(guard):
        return guard.made
    return [each for each in guard.made if each is not guard.copy and not (each is guard.trial and _is_edited(guard))]
