"""After every write, each host is served and guarded as before: on random Gateways, with runs killed at random.

`CERTSHIFT_JOURNEYS=1000` tries more seeds.
"""

import os
from collections import Counter

import pytest

from certshift.gateway.controllers.envoy.controller import EnvoyGateway
from certshift.gateway.cutover import verify
from certshift.gateway.observe.rewrites import NO_REWRITES
from certshift.gateway.observe.topology import Topology
from certshift.gateway.steps import policies
from tests.support import naive_orders
from tests.support.envoy_model import NEW, OLD
from tests.support.journeys import journey, specs
from tests.support.layouts import Layout, every_order
from tests.support.naive_orders import ByHand
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import HarmError, Traffic

SEEDS = range(int(os.environ.get("CERTSHIFT_JOURNEYS", "40")))
ONCE_FAILED = (41, 115, 116, 150, 251, 254)


@pytest.mark.parametrize("seeds", [SEEDS[0::2], SEEDS[1::2]], ids=["even", "odd"])
def test_no_write_changes_an_answer(seeds):
    found = Counter(outcome for seed in seeds for outcome in outcomes(journey(seed)).values())
    # A planner that held every app would do no harm either.
    assert found["onListenerSet"] > 0.7 * found.total(), found
    assert set(found) <= {"onListenerSet", "NoSafeOrder", "PolicyNotPortable", "Http2WouldBeLost", "NotAllowed"}


@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_journeys_that_once_did_harm(seed):
    assert journey(seed)


@pytest.mark.parametrize("version", [OLD, NEW])
def test_each_order_survives_a_kill_after_every_write(version):
    layout = every_order(version)
    stack = layout.stack(version, lag=1)
    Traffic(layout, stack.cluster)
    start, masks = specs(stack.cluster), set()

    def one_write_at_a_time(run):
        for kills in range(200):
            try:
                return run(die_after=1), kills
            except Killed:
                masks.update(each.record.mask for each in Topology(stack.view()).rewritten)
                stack.cluster.settle()
        raise AssertionError("the runs make no progress:\n" + "\n".join(stack.log[-20:]))

    reports, kills = one_write_at_a_time(stack.up)
    all_in(reports, "onListenerSet")
    assert kills > 30
    assert masks == {"bare", "fenced", "widened"}
    one_write_at_a_time(stack.destroy)
    assert specs(stack.cluster) == start


def by_hand(version, order, *, shared=False, guarded=False):
    layout = Layout()
    layout.allow_listeners("All")
    layout.shared_listener()
    layout.keep_http2()
    app = layout.app("shop", on="https" if shared else None)
    if guarded:
        layout.deny_listener(app.listener)
    cluster = layout.stack(version).cluster
    Traffic(layout, cluster)
    ByHand(layout, cluster, app).do(order)
    return cluster.model().chain(443, app.hostname).owner[0]


@pytest.mark.parametrize(
    ("version", "order", "options", "harm"),
    [
        (OLD, naive_orders.REMOVE_FIRST, {}, "status=200.* to .*status=404"),
        (NEW, naive_orders.REMOVE_FIRST, {}, "status=200.* to .*status=404"),
        (OLD, naive_orders.THE_SPECS, {}, "status=200.* to .*status=404"),
        (NEW, naive_orders.SET_BEFORE_SECRET, {}, "status=200.* to .*status=404"),
        (NEW, naive_orders.BARE, {"guarded": True}, "status=403.* to .*status=200"),
        (NEW, naive_orders.BARE, {"shared": True}, "status=404.* to .*status=200"),
        (NEW, naive_orders.PLAIN_FROM_SHARED, {"shared": True}, "status=404.*on a connection kept open"),
    ],
)
def test_the_naive_orders_are_caught(version, order, options, harm):
    with pytest.raises(HarmError, match=harm):
        by_hand(version, order, **options)


@pytest.mark.parametrize(("version", "order"), [(NEW, naive_orders.THE_SPECS), (OLD, naive_orders.BARE)])
def test_the_orders_that_are_safe_on_envoy_pass(version, order):
    assert by_hand(version, order) == "ListenerSet"


@pytest.mark.parametrize(
    ("module", "step", "broken"),
    [
        (EnvoyGateway, "rewrites", lambda *_: NO_REWRITES),
        (verify, "drain_source", lambda *_: None),
        (policies, "carry_over", lambda *_: None),
    ],
    ids=["rewrites", "drain", "policy copies"],
)
def test_the_journeys_catch_a_planner_that_skips_a_step(monkeypatch, module, step, broken):
    monkeypatch.setattr(module, step, broken)
    with pytest.raises(HarmError):
        for seed in SEEDS:
            journey(seed)
