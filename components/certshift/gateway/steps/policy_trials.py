"""Having the controller judge an edited policy where it decides no request of the app's."""

from certshift.gateway.guards.guard import TRIAL_ROUTE, Guard, is_accepted, refusal
from certshift.gateway.guards.holds import select_the_set
from certshift.gateway.spec.kinds import GROUP, HTTP_ROUTE
from certshift.gateway.steps.policies import act, await_supports, copy_writes, idle_route, pending
from certshift.kube.objects import Obj, describe, name_of
from certshift.planning import Act, Hold, Reason, Wait
from certshift.planning.records import is_ours
from certshift.values import fit_name, short_hash


def try_edit(guard: Guard) -> Act | Wait | None:
    """None once the trial has a verdict, and where there can be none."""
    wanted, trial = _wanted(guard), guard.trial
    if wanted is None:
        return None
    if step := act(Reason.POLICY_DRIFTED, "put an edited policy on trial", copy_writes(guard.kind, trial, wanted)):
        return await_supports(guard) or step
    assert trial is not None
    if step := None if _is_outranked_on_set(guard) else _make_route(guard, trial):
        return step
    return None if is_accepted(trial) or refusal(trial) else pending(trial)


def refused(cause: str) -> Hold:
    return Hold(Reason.POLICY_REFUSED, cause, "repair the original policy")


def objection(guard: Guard) -> Hold | None:
    """What the trial found. An edit that can have none must at least open nothing if it is refused."""
    assert guard.wanted is not None and guard.copy is not None
    wanted, trial = _wanted(guard), guard.trial
    verdict = refusal(trial) if wanted and trial and not copy_writes(guard.kind, trial, wanted) else None
    if verdict and verdict.reason != "Conflicted":
        return refused(f"it is not accepted: {verdict}")
    harmless = guard.controller.policies.may_serve_untried(guard.kind, guard.copy["spec"], guard.wanted.policy["spec"])
    if (wanted and not verdict) or harmless:
        return None
    return Hold(
        Reason.POLICY_REFUSED,
        "it cannot be tried first, and requests could pass unchecked if the controller refused it",
        select_the_set(guard.move)
        if guard.move.view.survey.is_controllers(guard.kind)
        else f"give the set its own {guard.kind.name} like it, and list the kind in the app's ownPolicyKinds",
    )


def _wanted(guard: Guard) -> Obj | None:
    assert guard.wanted is not None
    if _is_outranked_on_set(guard):
        kind, name = guard.move.app.set_parent.kind, guard.move.app.set_parent.name
    elif _can_have_route(guard):
        kind, name = HTTP_ROUTE.name, _route_name(guard)
    else:
        return None
    policy = guard.wanted.policy
    metadata = policy["metadata"] | {"name": fit_name(f"{name_of(policy)}-trial")}
    spec = policy["spec"] | {"targetRefs": [{"group": GROUP, "kind": kind, "name": name}]}
    return policy | {"metadata": metadata, "spec": spec}


def _is_outranked_on_set(guard: Guard) -> bool:
    """Then a trial that is aimed at the whole set changes nothing in the proxy."""
    move = guard.move
    alone = len(move.topology.listeners[move.app.set_parent]) == 1 and guard.own is None and guard.is_copy_on_listener
    return alone and guard.controller.policies.judges_outranked(guard.kind)


def _route_name(guard: Guard) -> str:
    return f"{TRIAL_ROUTE}{short_hash(f'{guard.move.app.id} {guard.kind.resource}')}"


def _route(guard: Guard) -> Obj | None:
    return guard.move.cluster.get(HTTP_ROUTE, guard.move.namespace, _route_name(guard))


def _can_have_route(guard: Guard) -> bool:
    move, live = guard.move, _route(guard)
    return (
        move.view.survey.can_target(guard.kind, HTTP_ROUTE.name)
        and move.live_target is not None
        and move.topology.allows(move.live_target, HTTP_ROUTE.name, move.namespace)
        and (live is None or is_ours(live, move.world.stack))
        and not move.was_refused(Reason.TRIAL_ROUTE_MADE)
    )


def _make_route(guard: Guard, trial: Obj) -> Act | None:
    """Kubernetes deletes it with the trial."""
    writes = idle_route(guard.move, _route_name(guard), trial)
    message = f"made a route with no backend, for {describe(trial)} to be judged on"
    return Act(Reason.TRIAL_ROUTE_MADE, message, writes, optional=True) if writes else None
