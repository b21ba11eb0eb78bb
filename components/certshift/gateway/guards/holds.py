"""Holds for a host that would be guarded otherwise than it is. Each fix keeps it guarded while it is carried out."""

from collections.abc import Iterator

from certshift.gateway.controllers.base import Controller, Way
from certshift.gateway.guards.guard import Guard, guards_of, originals
from certshift.gateway.guards.paths import route_would_be_bypassed
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Listener, Route
from certshift.gateway.spec.kinds import HTTP_ROUTE
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe, labels_of
from certshift.planning import Hold, Reason


def would_lapse(move: Move, controller: Controller) -> Hold | None:
    """Before a set takes the host."""
    guards = [each for each in guards_of(move, controller) if not each.is_on_routes]
    return (
        unreadable_kind(move)
        or next(_left_on_http(move, controller), None)
        or next(_not_inherited(move), None)
        or next(filter(None, (_missing(each) or _waiting(each) or _not_portable(each) for each in guards)), None)
        or route_would_be_bypassed(move, controller)
        or controller.guard_would_lapse(move, Way.TO_SET)
    )


def would_lapse_going_back(move: Move, controller: Controller) -> Hold | None:
    """A rollback returns to what served a moment ago, so only a policy that came since then bars it."""
    for guard in guards_of(move, controller):
        policy = guard.on_set
        left_behind = guard.fault and not (move.settled or guard.own)
        follows = guard.original is not None and (policy is guard.copy or left_behind)
        if not (guard.is_on_routes or follows) and guard.differ(policy, guard.at_source):
            return _unlike(guard, policy, "the ListenerSet", guard.at_source, move.source_listener)
    if not move.settled:
        return None
    hold = unreadable_kind(move) or route_would_be_bypassed(move, controller)
    return hold or controller.guard_would_lapse(move, Way.BACK)


def lost_guard_would_lapse(move: Move, controller: Controller) -> Hold | None:
    """Before the old listener returns in place of a set that is gone."""
    for guard in guards_of(move, controller):
        own, copied = (each.get(guard.kind.resource) for each in (move.kept.own, move.kept.copied))
        if not guard.is_on_routes and (own or (copied and not guard.original)):
            return Hold(
                Reason.GUARD_MISSING,
                f"{own or copied} guarded {move.hostname} on its ListenerSet, and does not on {move.source_listener}",
                "set `attach: listenerSet` and run `pulumi up`, and go back from there",
            )
    return unreadable_kind(move)


def would_lapse_between(
    move: Move, controller: Controller, now: Listener, then: Listener, *, opening_only: bool = False
) -> Hold | None:
    """Between a listener with TLS and one without, either way. With `opening_only`, a host may gain a policy."""
    view = move.view
    for kind in view.survey.policy_kinds.read:
        guard = Guard(move, controller, kind)
        was, will = (view.governing(kind, each, move.app.set_to_be) for each in (now, then))
        if then.protocol == "HTTP" and (field := controller.policies.needs_tls(kind, was)):
            assert was is not None
            return Hold(
                "PolicyNotPortable",
                f"{describe(was)} guards {move.hostname} with {field}, which nothing does without TLS",
                "keep TLS on for this app",
            )
        was_does, will_do = (controller.policies.apart_from_tls(kind, guard.effect(each)) for each in (was, will))
        if was_does != will_do and (was_does or not opening_only) and not guard.is_on_routes:
            return _unlike(guard, was, f"the {now.protocol} listener", will, then)
    return lost_guard_would_lapse(move, controller) if move.set_lost else unreadable_kind(move)


def drifted(move: Move, controller: Controller) -> Hold | None:
    """At rest: a policy that its author takes to guard the host, and that does not."""
    for guard in (each for each in guards_of(move, controller) if not (each.is_on_routes or each.is_replaced)):
        if guard.fault and guard.original:
            cause = f"{describe(guard.original)} does not apply to {move.app.set_parent} as it now reads: {guard.fault}"
            return Hold(Reason.POLICY_DRIFTED, cause, _portable_fix(guard))
        if hold := _overruled(guard):
            return hold
    return unreadable_kind(move) if any(kind.resource in move.kept.copied for kind in _unreadable(move)) else None


def unreadable_kind(move: Move) -> Hold | None:
    for kind in _unreadable(move):
        return Hold(
            "PolicyUnreadable",
            f"{kind.resource} cannot be listed, so one of them may guard {move.hostname} unseen",
            f"grant the right to get, list and watch {kind.resource} in all namespaces, or repair its API. If no "
            f"{kind.name} guards this Gateway's hosts, list the kind in the gateway's ignorePolicyKinds",
        )
    return None


def policy_warnings(move: Move, controller: Controller) -> Iterator[str]:
    for guard in guards_of(move, controller):
        if move.settled and guard.copy and not guard.original and not guard.is_apps_own:
            yield (
                f"{describe(guard.copy)} has no original any more, and still applies. Edit it in place, and list "
                f"{guard.kind.name} in the app's ownPolicyKinds."
            )
        if not move.settled and guard.original and guard.wanted and controller.policies.keeps_sessions(guard.original):
            yield (
                f"The copy of {describe(guard.original)} has cookies of its own, so users must log in again. To avoid "
                f"that, {select_the_set(move)}."
            )


def _unreadable(move: Move) -> list[Kind]:
    return [kind for kind in move.view.survey.policy_kinds.unreadable if not _is_vouched_for(move, kind)]


def _is_vouched_for(move: Move, kind: Kind) -> bool:
    names = {kind.name, f"{kind.name}.{kind.group}", kind.resource}
    return not names.isdisjoint(move.view.intent.spec.ignore_policy_kinds or ())


def _left_on_http(move: Move, controller: Controller) -> Iterator[Hold]:
    """An app with a `service` that began without TLS has no record of that. Its route shows it."""
    own = None if move.source else move.app.made(HTTP_ROUTE, move.intent.host_name)
    for route in [Route(own)] if own else ():
        for listener in (each for ref in route.parents for each in move.topology.reached_by(route, ref)):
            is_left = listener.protocol == "HTTP" and listener.parent != move.app.set_parent
            if is_left and (hold := would_lapse_between(move, controller, listener, move.target, opening_only=True)):
                yield hold


def _not_inherited(move: Move) -> Iterator[Hold]:
    """Another project finds the hosts of a policy by itself, and may not look under a ListenerSet."""
    survey, source = move.view.survey, move.source_listener
    on_routes = (each for route in move.routes for each in survey.policies_on_route(route.obj))
    for kind, policy in (*move.view.policies, *on_routes):
        if not (survey.is_controllers(kind) or _is_vouched_for(move, kind) or survey.can_target_sets(kind)):
            yield Hold(
                "PolicyNotPortable",
                f"{describe(policy)} applies to {move.hostname}, and its CRD does not know ListenerSets",
                f"upgrade that project. If a {kind.name} is known to apply under a ListenerSet too, list the kind in "
                "the gateway's ignorePolicyKinds",
            )
    first = dict(originals(move))
    for kind, policy in survey.policies_on(source.parent, source.name) if source and first else ():
        if policy is not first[kind] and not survey.is_controllers(kind):
            cause = f"{describe(first[kind])} and {describe(policy)} are both aimed at {source}, and may be merged"
            yield Hold("PolicyNotPortable", cause, "write the two as one policy")


def _missing(guard: Guard) -> Hold | None:
    """The set is made again, as after its namespace was deleted."""
    move, key = guard.move, guard.kind.resource
    was = move.kept.own.get(key) or (None if guard.original else move.kept.copied.get(key))
    if was is None or move.app.set or move.old or guard.own or guard.copy:
        return None
    return Hold(
        Reason.GUARD_MISSING,
        f"{was} guarded {move.hostname} until {move.app.set_parent} was deleted, and would not guard the new one",
        f"first aim a {guard.kind.name} like it at that ListenerSet, which need not exist yet",
    )


def _waiting(guard: Guard) -> Hold | None:
    """A policy that is aimed at the set before the set has the host."""
    move = guard.move
    if guard.own is None or move.source_listener is None or guard.kind.resource in move.kept.own:
        return None
    if guard.is_replaced or not guard.differ(guard.own, guard.at_source) or (move.set_lost and not guard.original):
        return None
    now = describe(guard.at_source) if guard.at_source else f"no {guard.kind.name}"
    return Hold(
        "PolicyNotPortable",
        f"{describe(guard.own)} already targets the ListenerSet, and is unlike what applies now: {now}",
        f"take {move.app.set_parent} out of its targets until the app has moved",
    )


def _not_portable(guard: Guard) -> Hold | None:
    if not (guard.fault and guard.original):
        return None
    cause = (
        f"{describe(guard.original)} is aimed at {guard.move.source_listener} and would stop applying: {guard.fault}"
    )
    return Hold("PolicyNotPortable", cause, _portable_fix(guard))


def _portable_fix(guard: Guard) -> str:
    if guard.move.view.survey.can_target_sets(guard.kind) and guard.move.view.survey.is_controllers(guard.kind):
        return select_the_set(guard.move)
    return f"{_on_routes(guard)}upgrade to a {guard.kind.name} that can target a ListenerSet"


def select_the_set(move: Move) -> str:
    label = labels_of(move.app.set_to_be)[APP_LABEL]
    selector = f"{{kind: ListenerSet, matchLabels: {{{APP_LABEL}: '{label}'}}, namespaces: {{from: All}}}}"
    return f"keep its targets and add `targetSelectors: [{selector}]`, so that it needs no copy"


def _on_routes(guard: Guard) -> str:
    if not guard.move.view.survey.can_target(guard.kind, "HTTPRoute"):
        return ""
    return (
        f"give each of the app's routes a {guard.kind.name} that does the same, with no mergeType, and then list the "
        "kind in the app's ownPolicyKinds; or "
    )


def _unlike(guard: Guard, was: Obj | None, where: str, will: Obj | None, then: Listener | None) -> Hold:
    name = guard.kind.name
    now = f"{describe(was)} guards {where}" if was else f"No {name} applies to {where}"
    coming = f"{describe(will)}, which applies to {then}, is unlike that" if will else f"no {name} is aimed at {then}"
    # Any other listener serves other hosts too, which a policy for this one must not reach.
    alone = then is not None and then.hostname == guard.move.hostname
    fix = f"have a {name} like this host's present one decide on listener {then.name}" if then and alone else ""
    return Hold("PolicyNotPortable", f"{now}, and {coming}", fix or f"{_on_routes(guard)}leave the app as it is")


def _overruled(guard: Guard) -> Hold | None:
    move, name = guard.move, guard.kind.name
    other = guard.original or guard.copy
    if guard.own and other and guard.differ(guard.own, other):
        winner, loser = (guard.own, other) if guard.on_set is guard.own else (other, guard.own)
        return Hold(
            Reason.POLICY_CONFLICT,
            f"{describe(loser)} has no effect on {move.hostname}, where {describe(winner)} decides",
            f"put all that must hold in {describe(guard.own)}, and then list {name} in the app's ownPolicyKinds",
        )
    wide = guard.at_source if guard.copy and not (guard.original or move.name_reused or guard.is_apps_own) else None
    if guard.copy and wide and guard.differ(wide, guard.copy):
        return Hold(
            Reason.POLICY_CONFLICT,
            f"{describe(wide)} has no effect on {move.hostname}, where {describe(guard.copy)} outlived its original",
            f"aim a {name} with all that must hold at listener {move.source_listener and move.source_listener.name} "
            "again, which the copy then follows",
        )
    return None
