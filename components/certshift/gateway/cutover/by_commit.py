"""How the table's stages are reordered where Git owns the Gateway or a route.

Each write is as safe as before. The order only gathers those that are Git's into three commits.
"""

from dataclasses import replace

from certshift.acme.solvers import pick_solver
from certshift.gateway.checks import gates
from certshift.gateway.cutover import back, forward, settled, verify
from certshift.gateway.cutover.stage import Cutover, Stage, Stages, stage
from certshift.gateway.guards.holds import drifted
from certshift.gateway.steps.drain import start_drain
from certshift.gateway.steps.edits import GatewayEdit
from certshift.kube.objects import labels_of
from certshift.pki.issuers import find_issuer
from certshift.planning import Act, Reason, Step


@stage("admit the namespace", lambda each: f"Admitting namespace {each.move.namespace} is the switch.")
def admit_at_switch(cutover: Cutover) -> Step | None:
    """For a host with no listener to remove. A drain that is a commit too begins in the same one."""
    move = cutover.move
    if waiting := gates.set_not_ready(move, refused=True):
        return waiting
    drain = start_drain(move) if move.shared and move.has_rewrites else None
    edit = GatewayEdit(Reason.NAMESPACE_ADMITTED, f"the Gateway write that admits namespace {move.namespace}")
    if isinstance(drain, GatewayEdit) and drain.by_commit:
        edit = replace(edit, repoint=drain.repoint, first=drain.first)
    elif isinstance(drain, GatewayEdit) and drain.reason == Reason.RECORD_UPDATED:
        return drain
    return replace(edit, admit=move.namespace)


@stage(verify.confirm.name, verify.confirm.says)
def confirm_after_drain(cutover: Cutover) -> Step | None:
    """The record of the move then shows that the drain is over, which no later run could tell."""
    step = verify.confirm.step(cutover)
    return (verify.drain.step(cutover) if isinstance(step, Act) and cutover.move.shared else None) or step


@stage("check that no policy was left behind")
def check_guarded(cutover: Cutover) -> Step | None:
    """One that cannot be copied may have come while the switch was open, and only going back puts it in force."""
    hold = drifted(cutover.move, cutover.controller)
    return hold if hold and hold.reason == Reason.POLICY_DRIFTED else None


def reordered(cutover: Cutover, given: Stages) -> Stages:
    move, stages = cutover.move, list(given)
    if forward.attach_routes in stages and not _challenge_would_shadow(cutover):
        _put(stages, forward.attach_routes, before=stages[stages.index(forward.take_baseline) + 1])
    if forward.admit in stages and move.waits_for_admission:
        stages = [forward.make_refused_set if each is forward.make_set else each for each in stages]
        stages = [*(each for each in stages if each is not forward.admit), admit_at_switch]
    if verify.confirm in stages:
        # The routes are restored only once the move is on record, so that no rollback can cross that commit.
        later = (verify.drain, verify.restore_routes, verify.confirm)
        stages = [*(each for each in stages if each not in later), confirm_after_drain]
        stages.insert(stages.index(forward.update_policies) + 1, check_guarded)
    if settled.keep_routes in stages:
        _put(stages, settled.keep_routes, before=settled.report)
    if back.save_baseline in stages:
        _put(stages, back.attach_routes, before=back.save_baseline)
    return tuple(stages)


def _put(stages: list[Stage], moved: Stage, *, before: Stage) -> None:
    stages.remove(moved)
    stages.insert(stages.index(before), moved)


def _challenge_would_shadow(cutover: Cutover) -> bool:
    """An HTTP-01 solver's route lists the host, and would take it from a route that matches on the header."""
    move, ref = cutover.move, cutover.move.intent.issuer
    issuer = find_issuer(ref, move.namespace, move.world) if ref and cutover.needed.host_match else None
    labels = [labels_of(slot.wanted) for slot in move.certificates if slot.wanted]
    return issuer is not None and any("http01" in (pick_solver(issuer, move.hostname, each) or {}) for each in labels)
