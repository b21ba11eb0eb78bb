"""The table of phases and orders, and that planners only read."""

import copy

import pytest

from certshift.gateway import planner
from certshift.gateway.controllers import registry
from certshift.gateway.controllers.envoy.controller import EnvoyGateway
from certshift.gateway.cutover import preview, table
from certshift.gateway.cutover.stage import CutoverOrder
from certshift.gateway.observe.move import Phase
from certshift.gateway.schedule import apps
from certshift.gateway.schedule.orders import Orders
from certshift.planning import Act, Hold
from tests.support.envoy_model import NEW
from tests.support.journeys import journey
from tests.support.layouts import Layout, every_order
from tests.support.scene import all_in, outcomes


def test_the_table_has_stages_for_every_phase_and_order():
    assert set(table.TABLE) == set(Phase)
    for cell in (cell for row in table.TABLE.values() for cell in row):
        assert cell if isinstance(cell, tuple) else set(cell) == set(CutoverOrder) and all(cell.values())


@pytest.mark.parametrize("seed", range(6))
def test_asking_twice_gives_the_same_answer_and_changes_nothing(monkeypatch, seed):
    asked = []

    def twice(view, controller, moves, orders, **how):
        before = copy.deepcopy([view.gateway, *(route.obj for route in view.topology.routes)])
        first, second = (apps.plan_apps(view, controller, moves, Orders(view.world), **how) for _ in range(2))
        assert first == second
        assert before == [view.gateway, *(route.obj for route in view.topology.routes)]
        asked.append(len(moves))
        return first

    monkeypatch.setattr(planner, "plan_apps", twice)
    journey(seed)
    assert sum(asked) > 10


def test_every_write_comes_from_a_stage_that_preview_foresaw(monkeypatch):
    foreseen, taken, phases = {}, {}, {}

    def watched(cutover, towards):
        name, phase = cutover.move.entry.name, cutover.move.phase
        foreseen.setdefault(name, (cutover.order, preview.stages_ahead(cutover)))
        phases.setdefault(name, {})[phase] = None
        acting = next((each for each in table.stages(cutover, towards, phase) if each.step(cutover)), None)
        if acting and isinstance(acting.step(cutover), Act):
            taken.setdefault(name, set()).add(acting)
        return table.next_step(cutover, towards)

    monkeypatch.setattr(apps, "next_step", watched)
    all_in(every_order(NEW).stack(lag=1).up(), "onListenerSet")
    safe = set(CutoverOrder) - {CutoverOrder.KEEP_HOSTNAMES, CutoverOrder.END_CONFLICT, CutoverOrder.NO_CUTOVER}
    assert {order for order, _ in foreseen.values()} == safe
    for name, (order, stages) in foreseen.items():
        assert len(taken[name]) > 2 and taken[name] <= set(stages), name
        prepared = [] if order is CutoverOrder.MATCH_HOST_AND_DRAIN else [Phase.PREPARED]
        assert list(phases[name]) == [Phase.ON_GATEWAY, *prepared, Phase.SWITCHED, Phase.SETTLED], name


def test_the_gateway_class_picks_the_controller(monkeypatch):
    class Stubborn(EnvoyGateway):
        def serves_gateway(self):
            return self._view.controller_name == "example.test/other"

        def unsupported(self):
            return Hold("ControllerTooOld", "It is another controller", "wait")

    monkeypatch.setattr(registry, "_CONTROLLERS", [EnvoyGateway, Stubborn])
    layout = Layout()
    layout.app("shop")
    stack = layout.stack()
    name = stack.cluster.objects[stack.cluster.gateway]["spec"]["gatewayClassName"]
    kind = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass"}
    stack.cluster.store(kind | {"metadata": {"name": name}, "spec": {"controllerName": "example.test/other"}})
    assert outcomes(stack.up()) == {"shop": "ControllerTooOld"}
