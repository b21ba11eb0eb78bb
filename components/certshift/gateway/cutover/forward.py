"""The stages from the Gateway up to the switch to a ListenerSet. `table` has their order."""

from dataclasses import replace
from datetime import timedelta

from certshift.files.mistakes import counted
from certshift.gateway.checks import evidence, external_dns, fields, gates, preconditions, takeover
from certshift.gateway.checks.writers import would_be_undone
from certshift.gateway.controllers.base import Controller
from certshift.gateway.cutover.stage import Cutover, CutoverOrder, stage
from certshift.gateway.guards import holds as guards
from certshift.gateway.guards.guard import originals
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import NO_REWRITES
from certshift.gateway.spec.records import SetRecord
from certshift.gateway.steps import kept, policies, routes, secrets, setbacks, shim
from certshift.gateway.steps.drain import drain_seconds, too_long
from certshift.gateway.steps.edits import GatewayEdit, remove_listener
from certshift.gateway.steps.listener_set import write_route, write_set
from certshift.kube.objects import describe
from certshift.planning import Hold, Reason, Step, Wait
from certshift.values import format_duration


def precondition(move: Move, controller: Controller, known: frozenset[str]) -> Wait | Hold | None:
    """What keeps an app from starting, ordered from basic to subtle."""
    return (
        preconditions.namespace_missing(move)
        or preconditions.owner_missing(move)
        or preconditions.listener_ambiguous(move)
        or preconditions.predecessor_leaving(move)
        or preconditions.host_claimed(move)
        or preconditions.names_taken(move)
        or takeover.host_would_be_taken(move, controller.peers())
        or controller.unsupported()
        or fields.field_would_be_lost(move)
        or preconditions.cannot_be_admitted(move, known)
        or would_be_undone(move)
        or guards.would_lapse(move, controller)
        or secrets.secret_precondition(move)
        or controller.would_degrade(move)
        or setbacks.recalled(move)
    )


@stage("check the routes")
def check_routes(cutover: Cutover) -> Step | None:
    move, needed = cutover.move, cutover.needed
    if (hold := preconditions.too_many_parents(move, needed)) or move.under_way:
        return hold
    drained = move.source_listener if move.shared else None
    return external_dns.record_would_change(move, needed) or (
        too_long(move, drained, drain_seconds(move.view, cutover.controller)) if drained else None
    )


@stage("check that the conflict is open")
def check_conflict(cutover: Cutover) -> Step | None:
    move = cutover.move
    if not (move.app.set and move.admitted):
        return preconditions.no_safe_order(move, cutover.needed)
    return preconditions.too_many_parents(move, NO_REWRITES) or routes.attach_to_both(
        move, NO_REWRITES, cutover.claimed
    )


@stage("mend the routes")
def mend_conflict(cutover: Cutover) -> Step | None:
    """With the set already there, as when somebody put the listener back, the routes come before all else."""
    move = cutover.move
    if move.app.set is None:
        return None
    step = routes.attach_to_both(move, cutover.needed, cutover.claimed)
    return step or (gates.routes_not_accepted(move, move.source_listener) if cutover.needed.by_route else None)


@stage("check that the host is served")
def check_source(cutover: Cutover) -> Step | None:
    """Only an app that serves is moved, so that a fault after the switch can be laid to the switch."""
    move = cutover.move
    # Others' writes to the Gateway must not interrupt the wait for a certificate, by whose length they go on.
    if move.under_way or move.is_being_issued:
        return None
    if move.follows(Reason.NAMESPACE_ADMITTED) and move.admitted:
        return None  # It passed just before that write, which changed no listener.
    return gates.source_not_serving(move) or gates.routes_not_accepted(move, move.source_listener)


def _baseline(move: Move) -> evidence.Baseline | Wait | Hold:
    begun = move.record.moved_at or move.record.baseline is not None
    if begun and move.old and move.view.lacks_certificate(move.old):
        return move.record.baseline or ()  # It was put back after its Secret was retired, and answers nothing.
    return evidence.take_baseline(move, move.source_listener, f"before {evidence.circumstances(move)}", strict=True)


@stage("note how the host answers")
def take_baseline(cutover: Cutover) -> Step | None:
    baseline = _baseline(cutover.move)
    return None if isinstance(baseline, tuple) else baseline


def _certificate_words(cutover: Cutover) -> str:
    return " ".join(secrets.in_words(cutover.move, slot) for slot in cutover.move.certificates)


@stage("get the certificate", _certificate_words)
def get_certificate(cutover: Cutover) -> Step | None:
    step = secrets.prepare_secret(cutover.move, cutover.schedule.over_limit.get(cutover.move))
    return (_meanwhile(cutover) if step and step.reason == Reason.SECRET_UNSEEN else None) or step


def _meanwhile(cutover: Cutover) -> Step | None:
    """The later steps that need no certificate and change nothing that serves."""
    move = cutover.move
    if move.old is None or move.app.set or move.by_commit:
        return None
    admitting = admit.step(cutover)
    return kept.keep_record(move, cutover.controller) or (admitting if isinstance(admitting, GatewayEdit) else None)


def _policy_words(cutover: Cutover) -> str:
    names = ", ".join(describe(policy) for _, policy in originals(cutover.move))
    return names and f"Carried over first: {names}."


@stage("copy the listener's policies", _policy_words)
def copy_policies(cutover: Cutover) -> Step | None:
    move, controller = cutover.move, cutover.controller
    step = kept.keep_record(move, controller) or policies.carry_over(move, controller)
    # With no old listener to lose to, a set serves from the moment that it is made.
    return step or (None if move.old or move.app.set else policies.head_start(move, Reason.POLICY_CARRIED))


@stage("keep the policy copies")
def update_policies(cutover: Cutover) -> Step | None:
    return policies.carry_over(cutover.move, cutover.controller)


def _admit_words(cutover: Cutover) -> str:
    return (
        "" if cutover.move.admitted or cutover.together else f"The Gateway admits namespace {cutover.move.namespace}."
    )


@stage("admit the namespace", _admit_words)
def admit(cutover: Cutover) -> Step | None:
    namespace = cutover.move.namespace
    if cutover.move.admitted or cutover.together:
        return None
    if namespace in cutover.schedule.together:
        return Wait(Reason.NAMESPACE_BUSY, f"other apps in namespace {namespace} switch as it is admitted")
    return GatewayEdit(
        Reason.NAMESPACE_ADMITTED, f"the Gateway write that admits namespace {namespace}", admit=namespace
    )


def _attach_words(cutover: Cutover) -> str:
    needed = cutover.needed
    how = "match on the host header" if needed.host_match else "set their hostnames aside" if needed.by_route else ""
    return f"Meanwhile the routes name both listeners{how and f', and {how}'}." if cutover.move.routes else ""


@stage("attach the routes to both listeners", _attach_words)
def attach_routes(cutover: Cutover) -> Step | None:
    move = cutover.move
    step = routes.attach_to_both(move, cutover.needed, cutover.claimed)
    return step or gates.routes_not_accepted(move, move.source_listener)


def _write_with_baseline(cutover: Cutover) -> Step | None:
    move, baseline = cutover.move, _baseline(cutover.move)
    if not isinstance(baseline, tuple):
        return baseline
    return cutover.controller.set_must_wait(move) or write_set(move, SetRecord(origin=move.origin, baseline=baseline))


@stage("make the ListenerSet")
def make_set(cutover: Cutover) -> Step | None:
    move = cutover.move
    step = _write_with_baseline(cutover) or gates.set_not_ready(move, refused=False)
    return step or gates.routes_not_accepted(move, move.target)


@stage("make the ListenerSet")
def make_waiting_set(cutover: Cutover) -> Step | None:
    """The old listener keeps the host to itself, so the set accepts no route for it before the switch."""
    return _write_with_baseline(cutover) or gates.set_not_ready(cutover.move, refused=False)


@stage("make the ListenerSet", lambda _: "The Gateway refuses the ListenerSet until the switch.")
def make_refused_set(cutover: Cutover) -> Step | None:
    return _write_with_baseline(cutover) or gates.set_not_ready(cutover.move, refused=True)


@stage("update the ListenerSet", lambda _: "Both listeners claim the host now, so the switch comes at once.")
def make_conflicting_set(cutover: Cutover) -> Step | None:
    move = cutover.move
    return write_set(move, SetRecord(origin=move.origin, baseline=())) or gates.set_not_ready(move, refused=False)


def _route_words(cutover: Cutover) -> str:
    service = cutover.move.intent.spec.service
    return f"It gets a route to Service {service.name}." if service else ""


@stage("make the route", _route_words)
def make_route(cutover: Cutover) -> Step | None:
    return write_route(cutover.move, cutover.move.target.ref(), keep_http=True)


@stage("make the ListenerSet")
def make_new_set(cutover: Cutover) -> Step | None:
    return write_set(cutover.move, SetRecord(baseline=()))


@stage("attach the routes to the ListenerSet")
def attach_to_lost_set(cutover: Cutover) -> Step | None:
    """Before the set, so that it never accepts a connection without its routes' guards."""
    return None if cutover.move.by_commit else routes.restore(cutover.move, parents.on_set, "the ListenerSet")


@stage("make the ListenerSet", lambda _: "Its ListenerSet is gone, and is made again as it was.")
def make_lost_set(cutover: Cutover) -> Step | None:
    return write_set(cutover.move, SetRecord(origin=cutover.move.origin, baseline=()))


def _switch_words(cutover: Cutover) -> str:
    move, words = cutover.move, "One Gateway write removes the old listener."
    old = move.origin.certificate if move.origin else None
    if shim.is_shims(old):
        return f"{words} cert-manager then takes the host out of the Certificate that it made from the Gateway."
    if move.source and old and not set(move.target.secrets) & set(move.source.secrets[:1]):
        if not (window := move.view.intent.spec.rollback_window):
            return f"{words} The old Certificate and its Secret are then deleted, unless something else needs them."
        length = format_duration(window) if window % timedelta(days=1) else counted(window.days, "day", "days")
        return f"{words} The old Certificate is kept for {length}, for going back."
    return words


@stage("remove the old listener", _switch_words)
def switch(cutover: Cutover) -> Step | None:
    move = cutover.move
    assert move.old is not None
    refused = policies.copies_refused(move, cutover.controller, must_be_judged=False)
    edit = remove_listener(move.old, admit="" if move.admitted else move.namespace)
    # A commit may be merged days later, and the shim cannot be kept from the Gateway's other hosts for so long.
    pausing = None if move.git.has_listener(move.old) else shim.pause(move)
    return refused or pausing or replace(edit, urgent=cutover.order is CutoverOrder.END_CONFLICT)


@stage("hand the old Certificate back to the Gateway shim")
def resume_shim(cutover: Cutover) -> Step | None:
    return shim.resume(cutover.move)


@stage("remove a listener that was put back")
def remove_again(cutover: Cutover) -> Step | None:
    """It has taken a moved host, and may lack the routes or the Secret to serve it. The set can, at once."""
    move = cutover.move
    if not (move.old and move.record.moved_at and move.admitted) or move.by_commit:
        return None
    all_on_set = all(parents.has_set_ref(move, route) for route in move.routes)
    none_on_old = not any(parents.has_source_ref(move, route) for route in move.routes)
    as_settled = not (move.has_rewrites or gates.routes_unseen(move))
    if not all_on_set or not (as_settled or none_on_old or gates.source_lacks_secret(move)):
        return None
    return copy_policies.step(cutover) or replace(remove_listener(move.old), urgent=True)
