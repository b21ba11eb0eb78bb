"""Decisions for the `gateways` and `apps` sections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from certshift.errors import UnreadableError
from certshift.gateway import made_gateway
from certshift.gateway.checks.gates import gateway_unseen
from certshift.gateway.controllers.base import Controller
from certshift.gateway.controllers.registry import POLICY_GROUPS, controller_of
from certshift.gateway.cutover.outline import deletion
from certshift.gateway.from_ingress import removal
from certshift.gateway.from_ingress.certificate import give_back
from certshift.gateway.observe.app import AppView
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import Survey
from certshift.gateway.observe.topology import Parent, Topology
from certshift.gateway.schedule.apps import Plan, plan_apps
from certshift.gateway.schedule.batch import gateway_step
from certshift.gateway.schedule.commits import decide
from certshift.gateway.schedule.orders import Orders
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.steps import cleanup, curtain
from certshift.kube.objects import condition
from certshift.planning import Decision, Done, Hold, Reason, Step, Wait, World
from certshift.planning.steps import unreadable


def converge(world: World) -> Iterator[Decision]:
    orders, decisions = Orders(world), list[Decision]()
    for intent, apps, view in _views(world, world.wanted(GatewayIntent), world.wanted(AppIntent)):
        try:
            decisions += list(_converge(world, intent, apps, view, orders))
        except UnreadableError as error:
            decisions += [Decision(each.entry, unreadable(error)) for each in (*apps, intent)]
    yield from decisions[:-1]
    yield from (replace(last, warnings=[*last.warnings, *orders.summary()]) for last in decisions[-1:])


def _converge(
    world: World, intent: GatewayIntent, apps: list[AppIntent], view: GatewayView | None, orders: Orders
) -> Iterator[Decision]:
    making = made_gateway.make(intent, view, world)
    if view is None or isinstance(making, Hold):
        step = making or Hold("GatewayNotFound", f"Gateway {intent.identity} does not exist", _NOT_FOUND_FIX)
        yield Decision(intent.entry, step, preview=f"will make Gateway {intent.identity}.")
        follow = step if isinstance(step, Hold) else Wait(Reason.GATEWAY_PENDING, "its Gateway is being made")
        for app in apps:
            yield Decision(app.entry, follow, preview=f"will be served at {app.spec.hostname} by the new Gateway.")
        return
    controller, moves = controller_of(view), []
    for app in apps:
        try:
            moves += _moves(view, [app])
        except UnreadableError as error:
            yield Decision(app.entry, unreadable(error))
    decisions, own = decide(view, controller, plan_apps(view, controller, moves, orders))
    yield from decisions
    yield own or Decision(intent.entry, making or _judged(view))


def put_back(world: World) -> Iterator[Decision]:
    for _, apps, view in _dropped_views(world):
        if view and apps:
            controller = controller_of(view)
            plans = plan_apps(view, controller, _moves(view, apps), Orders(world), dropped=True)
            yield from (plan.decision for plan in plans)
            yield from filter(None, [gateway_step(view, controller, plans, withdraw=False)])


def remove(world: World) -> Iterator[Decision]:
    for intent, apps, view in _dropped_views(world):
        # With its Gateway gone, an app has only objects of its own left.
        found = view or _vacant(world, intent)
        controller = controller_of(view) if view else None
        plans = [_removal(move, controller) for move in _moves(found, apps)]
        yield from (plan.decision for plan in plans)
        if view and controller:
            deleting = made_gateway.delete(view) if intent not in world.intents else None
            if not isinstance(deleting, Hold) and any(plan.decision.pending for plan in plans):
                deleting = None
            step = Decision(intent.entry, deleting) if deleting else gateway_step(view, controller, plans)
            yield from filter(None, [step])


def moves_of(world: World) -> Iterator[Move]:
    """Every app, wanted or dropped, whose Gateway exists and whose records can be read."""
    for _, apps, view in (*_views(world, world.wanted(GatewayIntent), world.wanted(AppIntent)), *_dropped_views(world)):
        for app in apps:
            with suppress(UnreadableError):
                yield from _moves(view, [app]) if view else ()


def _moves(view: GatewayView, apps: Sequence[AppIntent]) -> list[Move]:
    return [Move(AppView(app, view), app.host) for app in apps]


def _removal(move: Move, controller: Controller | None) -> Plan:
    """There is no controller once the Gateway is gone."""
    gone = Done("Removed", f"Nothing of {move.hostname} is left.")
    if controller and move.source_listener and move.app.set:
        return Plan(move, Decision(move.entry, gone))  # Only a preview sees this: going back comes first.
    first = removal.remove(move) or cleanup.new_app(move, controller) or give_back(move)
    step = first or curtain.deleted(curtain.of_app(move)) or cleanup.everything(move) or gone
    return Plan(
        move,
        Decision(
            move.entry, step, preview=f"will leave the stack. Next: {step.message}.", outline=partial(deletion, move)
        ),
    )


_NOT_FOUND_FIX = "correct its namespace and name, or give it `create` with a className"


def _judged(view: GatewayView) -> Step:
    accepted = condition(view.gateway, "Accepted")
    if accepted and accepted.false:
        return Hold("GatewayNotReady", f"{view.parent} is not accepted: {accepted}", "repair what that condition names")
    return gateway_unseen(view) or Done("Ready", f"{view.parent} is accepted, by its status alone.")


Found = tuple[GatewayIntent, list[AppIntent], GatewayView | None]


def _views(world: World, gateways: Sequence[GatewayIntent], apps: Sequence[AppIntent]) -> Iterator[Found]:
    if not gateways:
        return
    topology, survey = Topology(world.cluster), Survey(world.cluster, POLICY_GROUPS)
    by_gateway = defaultdict(list)
    for app in apps:
        by_gateway[app.gateway].append(app)
    for intent in gateways:
        gateway = topology.gateways.get(Parent("Gateway", intent.spec.namespace, intent.spec.name))
        yield (
            intent,
            by_gateway[intent.identity],
            GatewayView(world, intent, gateway, topology, survey) if gateway else None,
        )


def _dropped_views(world: World) -> Iterator[Found]:
    apps = world.dropped(AppIntent)
    kept = [intent for intent in world.wanted(GatewayIntent) if any(app.gateway == intent.identity for app in apps)]
    return _views(world, [*world.dropped(GatewayIntent), *kept], apps)


def _vacant(world: World, intent: GatewayIntent) -> GatewayView:
    place = {"namespace": intent.spec.namespace, "name": intent.spec.name}
    gateway = {"kind": "Gateway", "metadata": place, "spec": {"listeners": []}}
    return GatewayView(world, intent, gateway, Topology(world.cluster), Survey(world.cluster, POLICY_GROUPS))
