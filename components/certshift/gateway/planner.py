"""Decisions for the `gateways` and `apps` sections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from certshift.gateway import made_gateway
from certshift.gateway.checks.gates import gateway_unseen
from certshift.gateway.cutover.warnings import renewal_warnings
from certshift.gateway.observe.gateway import Site
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import Survey
from certshift.gateway.observe.topology import Parent, Topology
from certshift.gateway.schedule.apps import Plan, plan_apps
from certshift.gateway.schedule.batch import gateway_step
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.steps import cleanup
from certshift.kube.objects import condition
from certshift.planning import Decision, Done, Hold, Step, Wait, World


def converge(world: World) -> Iterator[Decision]:
    for intent, apps, site in _sites(world, world.wanted(GatewayIntent), world.wanted(AppIntent)):
        making = made_gateway.make(intent, site, world)
        if site is None or isinstance(making, Hold):
            step = making or Hold("GatewayNotFound", f"Gateway {intent.identity} does not exist", _NOT_FOUND_FIX)
            yield Decision(intent.entry, step, preview=f"will make Gateway {intent.identity}.")
            follow = step if isinstance(step, Hold) else Wait("GatewayPending", "its Gateway is being made")
            for app in apps:
                yield Decision(app.entry, follow, preview=f"will be served at {app.spec.hostname} by the new Gateway.")
            continue
        plans = plan_apps(site, [Move(app, site) for app in apps])
        yield from (plan.decision for plan in plans)
        warnings = renewal_warnings(site.survey, world.cluster) if apps else []
        decision = gateway_step(site, plans) or Decision(intent.entry, making or _judged(site))
        yield replace(decision, warnings=warnings)


def put_back(world: World) -> Iterator[Decision]:
    for _, apps, site in _dropped_sites(world):
        if site and apps:
            plans = plan_apps(site, [Move(app, site) for app in apps], dropped=True)
            yield from (plan.decision for plan in plans)
            yield from filter(None, [gateway_step(site, plans, withdraw=False)])


def remove(world: World) -> Iterator[Decision]:
    for intent, apps, site in _dropped_sites(world):
        # With its Gateway gone, an app has only objects of its own left.
        found = site or _vacant(world, intent)
        plans = [_removal(Move(app, found), gateway_exists=site is not None) for app in apps]
        yield from (plan.decision for plan in plans)
        if site:
            deleting = made_gateway.delete(site) if intent not in world.intents else None
            if not isinstance(deleting, Hold) and any(plan.decision.pending for plan in plans):
                deleting = None
            yield from filter(None, [Decision(intent.entry, deleting) if deleting else gateway_step(site, plans)])


def moves_of(world: World) -> Iterator[Move]:
    """Every app, wanted or dropped, whose Gateway exists."""
    for _, apps, site in (*_sites(world, world.wanted(GatewayIntent), world.wanted(AppIntent)), *_dropped_sites(world)):
        yield from (Move(app, site) for app in apps if site)


def _removal(move: Move, *, gateway_exists: bool) -> Plan:
    gone = Done("Removed", f"Nothing of {move.hostname} is left.")
    if gateway_exists and move.source and move.set:
        return Plan(move, Decision(move.entry, gone))  # Only a preview sees this: going back comes first.
    step = cleanup.new_app(move) or cleanup.everything(move) or gone
    return Plan(move, Decision(move.entry, step, preview=f"will be {step.message}."))


_NOT_FOUND_FIX = "correct its namespace and name, or give it `create` with a className"


def _judged(site: Site) -> Step:
    accepted = condition(site.gateway, "Accepted")
    if accepted and accepted.false:
        return Hold("GatewayNotReady", f"{site.parent} is not accepted: {accepted}", "repair what that condition names")
    return gateway_unseen(site) or Done("Ready", f"{site.parent} is accepted, by its status alone.")


Found = tuple[GatewayIntent, list[AppIntent], Site | None]


def _sites(world: World, gateways: Sequence[GatewayIntent], apps: Sequence[AppIntent]) -> Iterator[Found]:
    if not gateways:
        return
    topology, survey = Topology(world.cluster), Survey(world.cluster)
    by_gateway = defaultdict(list)
    for app in apps:
        by_gateway[app.gateway].append(app)
    for intent in gateways:
        gateway = topology.gateways.get(Parent("Gateway", intent.spec.namespace, intent.spec.name))
        yield intent, by_gateway[intent.identity], Site(world, intent, gateway, topology, survey) if gateway else None


def _dropped_sites(world: World) -> Iterator[Found]:
    apps = world.dropped(AppIntent)
    kept = [intent for intent in world.wanted(GatewayIntent) if any(app.gateway == intent.identity for app in apps)]
    return _sites(world, [*world.dropped(GatewayIntent), *kept], apps)


def _vacant(world: World, intent: GatewayIntent) -> Site:
    place = {"namespace": intent.spec.namespace, "name": intent.spec.name}
    gateway = {"kind": "Gateway", "metadata": place, "spec": {"listeners": []}}
    return Site(world, intent, gateway, Topology(world.cluster), Survey(world.cluster))
