"""From the Gateway to a ListenerSet. Each function gives the next step, or None when its part is finished."""

from certshift.gateway.checks import evidence, gates, preconditions
from certshift.gateway.checks.writers import would_be_undone
from certshift.gateway.controllers.envoy.overlap import http2_would_be_lost
from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import Masks, choose_masks
from certshift.gateway.schedule.timing import is_being_issued
from certshift.gateway.spec import manifests
from certshift.gateway.spec.kinds import HTTP_ROUTE, LISTENER_SET
from certshift.gateway.spec.records import SetRecord
from certshift.gateway.steps import policies, routes
from certshift.gateway.steps.cleanup import unused_secret
from certshift.gateway.steps.drain import drain_source
from certshift.gateway.steps.edits import ADMIT, SWITCH, Ask
from certshift.gateway.steps.old_certificate import retire, retirement_time
from certshift.gateway.steps.secrets import prepare_secret, source_obstacle
from certshift.kube.objects import Obj
from certshift.kube.writes import Patch, ensure
from certshift.planning import Act, Done, Hold, Step, Wait


def obstacle(move: Move, known: set[str]) -> Wait | Hold | None:
    """What keeps an app from starting, ordered from basic to subtle."""
    return (
        preconditions.namespace_missing(move)
        or preconditions.owner_missing(move)
        or preconditions.listener_ambiguous(move)
        or preconditions.predecessor_leaving(move)
        or preconditions.host_claimed(move)
        or preconditions.names_taken(move)
        or preconditions.controller_too_old(move)
        or preconditions.cannot_be_admitted(move, known)
        or would_be_undone(move)
        or policies.would_lapse(move)
        or source_obstacle(move)
        or http2_would_be_lost(move)
        or preconditions.last_listener(move)
    )


def depart(move: Move) -> Step:
    """The Gateway still serves the host."""
    if move.source is None:
        return _start_new(move)
    masks = routes.NO_MASKS if move.together else choose_masks(move)
    if masks.obstacle and not (move.set and move.admitted):
        return preconditions.no_safe_order(move, masks)
    # With both listeners already admitted and no mask to be had, the conflict does harm now: end it quickly.
    conflict_is_open = bool(masks.obstacle)
    masks = routes.NO_MASKS if conflict_is_open else masks
    if step := preconditions.too_many_parents(move, masks) or _mend_conflict(move, masks) or _unhealthy(move):
        return step
    baseline = () if conflict_is_open else evidence.take_baseline(move, move.source, "before", strict=True)
    if not isinstance(baseline, tuple):
        return baseline
    record = SetRecord(origin=move.origin, baseline=baseline)
    step = (
        prepare_secret(move)
        or policies.carry_over(move)
        or _admit(move)
        or routes.straddle(move, masks)
        or (None if conflict_is_open else gates.routes_not_accepted(move, move.source))
        or write_set(move, record)
        or gates.set_not_ready(move)
        or (None if conflict_is_open or move.together else gates.routes_not_accepted(move, move.target))
        or policies.twins_refused(move, must_be_judged=False)
    )
    return step or switch(move)


def switch(move: Move) -> Ask:
    assert move.old is not None
    admit = "" if move.admitted else move.namespace
    return Ask(SWITCH, f"the Gateway write that removes listener {move.old.name}", remove=move.old.name, admit=admit)


def _mend_conflict(move: Move, masks: Masks) -> Step | None:
    """With the set already there, as when somebody put the listener back, the routes come before all else."""
    if move.set is None or move.together:
        return None
    return routes.straddle(move, masks) or (gates.routes_not_accepted(move, move.source) if masks.by_route else None)


def _unhealthy(move: Move) -> Step | None:
    """Only an app that serves is moved, so that a fault after the switch can be laid to the switch."""
    # Others' writes to the Gateway must not interrupt the wait for a certificate, by whose length they go on.
    if move.under_way or is_being_issued(move):
        return None
    last = move.world.last_decision(move.entry)
    if last and last.step.reason == ADMIT and move.admitted:
        return None  # It passed just before that write, which changed no listener.
    return gates.source_not_serving(move) or gates.routes_not_accepted(move, move.source)


def _admit(move: Move) -> Wait | None:
    if move.admitted or move.together:
        return None
    if move.namespace in move.site.together:
        return Wait("NamespaceBusy", f"other apps in namespace {move.namespace} switch as it is admitted")
    return Ask(ADMIT, f"the Gateway write that admits namespace {move.namespace}", admit=move.namespace)


def _start_new(move: Move) -> Step:
    step = prepare_secret(move) or _admit(move) or own_route(move, move.target.ref())
    step = step or write_set(move, SetRecord(baseline=()))
    assert step is not None
    return step


def own_route(move: Move, parent: Obj) -> Act | None:
    if move.source or not move.app.spec.service:
        return None
    live = move.cluster.get(HTTP_ROUTE, move.namespace, move.app.name)
    writes = ensure(HTTP_ROUTE, live, manifests.route(move.app, [parent], move.metadata))
    return (
        Act("RouteMade", f"routed {move.hostname} to Service {move.app.spec.service.name}", writes) if writes else None
    )


def write_set(move: Move, record: SetRecord) -> Act | None:
    wanted = manifests.listener_set(move.app, move.target.spec, move.metadata | {"annotations": record.annotations()})
    writes = ensure(LISTENER_SET, move.set, wanted)
    return Act("SetWritten", f"{'updated' if move.set else 'made'} {move.set_parent}", writes) if writes else None


def write_record(move: Move, record: SetRecord, reason: str, message: str) -> Act | None:
    assert move.set is not None
    change = Patch(LISTENER_SET, move.set, {"metadata": {"annotations": record.annotations()}})
    return Act(reason, message, [change]) if record != move.record else None


def arrive(move: Move) -> Step:
    """The set has the host, and that has yet to be proven."""
    assert move.live_target is not None
    baseline, listener = move.record.baseline or (), move.live_target
    step: Step | None = _admit(move) or gates.gateway_unseen(move.site) or gates.set_not_serving(move)
    if step is None and any(route.record or route.parents != parents.on_set(move, route) for route in move.routes):
        masked = any(map(move.masks, move.routes))
        step = (
            gates.routes_not_accepted(move, listener)
            or evidence.got_worse(move, baseline, listener, "after")
            or (drain_source(move) if move.shared and masked else None)
            or routes.settle(move, parents.on_set, "the ListenerSet alone")
        )
    # A kept certificate looks the same on both listeners, so only a later look can show that Envoy has switched.
    step = (
        step
        or gates.routes_not_accepted(move, listener)
        or policies.twins_refused(move, must_be_judged=True)
        or evidence.got_worse(move, baseline, listener, "settled", passes=2)
        or (None if baseline else evidence.not_answering(move, listener, "settled"))
    )
    record = SetRecord(origin=move.origin, moved_at=move.world.now, probed=evidence.probes_wanted(move))
    step = step or write_record(move, record, "Moved", f"{move.set_parent} serves {move.hostname}")
    assert step is not None
    return step


def maintain(move: Move, known: set[str]) -> Step:
    """The set serves. A hold from here on leaves it attached."""
    strays = any(route.parents != parents.on_set(move, route) for route in move.routes)
    step = (
        preconditions.cannot_be_admitted(move, known)
        or _admit(move)
        or (
            routes.settle(move, parents.on_set, "the ListenerSet")
            if strays or any(map(move.masks, move.routes))
            else None
        )
        or policies.would_lapse(move)
        or policies.carry_over(move)
        or preconditions.owner_missing(move)
        or preconditions.names_taken(move)
        or own_route(move, move.target.ref())
        or source_obstacle(move)
        or prepare_secret(move)
        or _change_secret(move)
        or write_set(move, move.record)
        or gates.set_not_serving(move)
        or _prove_secret(move)
        or unused_secret(move)
        or retire(move)
    )
    return step or _serving(move)


def _change_secret(move: Move) -> Step | None:
    live = move.live_target
    if live is None or live.secrets == move.target.secrets:
        return None
    serving = gates.set_is_serving(move)
    baseline = evidence.take_baseline(move, live, "before", strict=False) if serving else ()
    if not isinstance(baseline, tuple):
        return baseline
    previous = live.spec["tls"]["certificateRefs"][0] if serving else None
    return write_set(move, move.record.model_copy(update={"baseline": baseline, "previous_secret": previous}))


def _prove_secret(move: Move) -> Step | None:
    if move.record.baseline is None or move.live_target is None:
        return None
    proven = move.record.model_copy(update={"baseline": None, "previous_secret": None})
    return evidence.got_worse(move, move.record.baseline, move.live_target, "new secret") or write_record(
        move, proven, "SecretChanged", f"{move.set_parent} serves from Secret {'/'.join(move.app.secret)}"
    )


def undo_secret_change(move: Move) -> Act | None:
    live, previous = move.live_target, move.record.previous_secret
    if move.set is None or live is None or previous is None:
        return None
    record = move.record.model_copy(update={"baseline": None, "previous_secret": None})
    listener = live.spec | {"tls": live.spec["tls"] | {"certificateRefs": [previous]}}
    changes = {"metadata": {"annotations": record.annotations()}, "spec": {"listeners": [listener]}}
    return Act("SecretRestored", f"went back to Secret {previous['name']}", [Patch(LISTENER_SET, move.set, changes)])


def _serving(move: Move) -> Done:
    how = "A real request confirmed it" if move.record.probed else "This was checked by status alone"
    due = retirement_time(move)
    retiring = f" The old Certificate is retired by the first `up` after {due:%F %H:%M} UTC." if due else ""
    return Done("OnListenerSet", f"{move.set_parent} serves {move.hostname}. {how}.{retiring}", "onListenerSet")
