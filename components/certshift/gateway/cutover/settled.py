"""The stages that keep a moved app as the stack wants it. A hold here leaves it on its ListenerSet."""

from certshift.gateway.checks import at_rest, evidence, gates, preconditions
from certshift.gateway.cutover.forward import admit
from certshift.gateway.cutover.stage import Cutover, stage
from certshift.gateway.guards import holds as guards
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.steps import (
    cleanup,
    kept,
    listener_set,
    policies,
    policy_edits,
    retirement,
    routes,
    secrets,
    setbacks,
    witness,
)
from certshift.gateway.steps.edits import HEAD_START_SECONDS
from certshift.gateway.steps.listener_set import write_record, write_route, write_set
from certshift.planning import Done, Hold, Reason, Step, Wait
from certshift.planning.reasons import HARM


@stage("keep the namespace admitted")
def keep_admitted(cutover: Cutover) -> Step | None:
    return preconditions.cannot_be_admitted(cutover.move, cutover.schedule.known) or admit.step(cutover)


@stage("keep the routes on the ListenerSet")
def keep_routes(cutover: Cutover) -> Step | None:
    move = cutover.move
    if parents.are_settled(move):
        return None
    # A route that is on the set loses nothing by waiting, and must not overtake the removal of the old listener.
    served = not any(parents.is_undone(move, route) for route in move.routes)
    return (gates.gateway_unseen(move.view) if served else None) or routes.restore(
        move, parents.on_set, "the ListenerSet"
    )


@stage("keep the policy copies")
def keep_policies(cutover: Cutover) -> Step | None:
    move, controller = cutover.move, cutover.controller
    return policy_edits.follow_originals(move, controller) or kept.keep_record(move, controller)


@stage("check the policies")
def check_policies(cutover: Cutover) -> Step | None:
    """Late, so that a policy that cannot be copied does not keep the certificate from being looked after."""
    move, controller = cutover.move, cutover.controller
    hold = policy_edits.edit_refused(move, controller) or guards.drifted(move, controller)
    hold = hold or policy_edits.bridge_barred(move, controller)
    return hold or policies.copies_refused(move, controller, must_be_judged=False)


@stage("keep the certificate and the ListenerSet")
def keep_certificate(cutover: Cutover) -> Step | None:
    move = cutover.move
    step = (
        preconditions.owner_missing(move)
        or preconditions.names_taken(move)
        or write_route(move, move.target.ref())
        or secrets.secret_precondition(move)
        or cutover.controller.would_degrade(move)
        or secrets.prepare_secret(move, cutover.schedule.over_limit.get(move))
        or setbacks.recalled(move)
        or _change_secret(move)
        or write_set(move, move.record)
        or gates.set_not_serving(move)
        or _prove_secret(move)
        or listener_set.upkeep(move, cutover.controller)
        or secrets.still_blocked(move)
    )
    # A host that is not guarded as it should be is the graver news.
    graver = check_policies.step(cutover) if isinstance(step, Hold) and step.reason not in HARM else None
    return graver if isinstance(graver, Hold) else step


def _change_secret(move: Move) -> Step | None:
    live = move.live_target
    if live is None or live.secrets == move.target.secrets:
        return None
    # Another of the app's hosts may just have written the set. Its stale status must not pass for a broken listener.
    if unseen := gates.set_unseen(move):
        return unseen
    serving = gates.set_is_serving(move)
    baseline = evidence.take_baseline(move, live, f"before {move.target.secrets}", strict=False) if serving else ()
    if not isinstance(baseline, tuple):
        return baseline
    if serving and move.waited(Reason.SECRET_COPIED) < HEAD_START_SECONDS:
        return Wait(Reason.SECRET_COPIED, "a moment, for the controller to see the Secret before the set names it")
    refs = live.spec["tls"]["certificateRefs"] if serving else []
    previous = {"previous_secret": next(iter(refs), None), "previous_others": tuple(refs[1:]) or None}
    return write_set(move, move.record.model_copy(update={"baseline": baseline} | previous))


def _prove_secret(move: Move) -> Step | None:
    if move.record.baseline is None or move.live_target is None:
        return None
    proven = move.record.model_copy(update={"baseline": None, "previous_secret": None, "previous_others": None})
    return evidence.got_worse(
        move, move.record.baseline, move.live_target, f"with {move.live_target.secrets}"
    ) or write_record(
        move, proven, "SecretChanged", f"{move.app.set_parent} serves from Secret {'/'.join(move.target.secrets[0])}"
    )


@stage("delete what is no longer used")
def clean_up(cutover: Cutover) -> Step | None:
    move = cutover.move
    return witness.remove(move) or setbacks.forget(move) or cleanup.unused_secret(move) or retirement.retire(move)


@stage("report")
def report(cutover: Cutover) -> Done | Wait:
    move = cutover.move
    verdict = at_rest.on_set(move)
    if isinstance(verdict, Wait):
        return verdict
    how = verdict.words
    due = retirement.retirement_time(move)
    retiring = f" The old Certificate is retired by the first `up` after {due:%F %H:%M} UTC." if due else ""
    return Done("OnListenerSet", f"{move.app.set_parent} serves {move.hostname}. {how}.{retiring}", "onListenerSet")
