"""A few of the scenarios that `make soak` plays, and what they have found."""

from random import Random

import pytest

from certshift_lab.manifests import deny_all
from tests.support.envoy_model import NEW, OLD
from tests.support.layouts import WILDCARD, Layout
from tests.support.messy.clusters import controller
from tests.support.messy.on_fake import play_by_commit, play_on_fake
from tests.support.messy.sabotage import first_complaint
from tests.support.messy.scenario import HELD_ON_THE_SET, play_all
from tests.support.moves import HOST, SET, layout_of, moved, reply
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic


@pytest.mark.parametrize(("play", "seeds"), [(play_on_fake, range(8)), (play_by_commit, range(3))])
def test_no_answer_changes_and_no_report_is_untrue(play, seeds):
    tally, faults = play_all(play, seeds, 1)
    assert not faults, "\n".join(faults.values())
    # A planner that held every app would do no harm either.
    assert tally["moved"] > 0.7 * tally["movable"] > 0
    assert not tally[HELD_ON_THE_SET]


@pytest.mark.parametrize("seed", [45, 49, 136, 152, 160, 188, 278, 340, 356, 491, 531, 540, 613])
def test_scenarios_that_once_did_harm(seed):
    assert play_on_fake(seed)["hosts"]


@pytest.mark.parametrize("guard", ["rewriting the routes", "asking again at rest"])
def test_the_judge_can_fail(monkeypatch, guard):
    assert first_complaint(monkeypatch, guard, range(12))


def test_a_rollback_that_somebody_s_edit_caused_is_not_held_against_the_move():
    stack = layout_of("shop").stack()

    def deny_at_the_switch(write):
        if write.kind.name == "Gateway" and SET in stack.cluster.objects:
            stack.cluster.store(deny_all("shop", "late", "HTTPRoute", "shop"))

    stack.admission = deny_at_the_switch
    assert "edited meanwhile" in stack.up()["shop"]["message"]
    all_in(stack.up(), "onListenerSet")


def test_a_host_can_go_back_to_a_guard_that_could_not_be_copied():
    stack = moved(layout_of("shop"), OLD)
    stack.cluster.store(deny_all("gateway", "late", "Gateway", "shared", "tls-shop"))
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")
    assert reply(stack).status == 403


def test_where_no_rewrite_is_safe_only_a_controller_that_needs_none_moves_the_host():
    for version, outcome in ((NEW, "onListenerSet"), ("1.9.0", "NoSafeOrder"), (OLD, "NoSafeOrder")):
        layout = layout_of("shop")
        layout.allow_listeners("All")
        layout.route("shop", "canary", [HOST], [layout.ref()], canary=True)
        layout.add(controller(version))
        stack = layout.stack(NEW if version == NEW else OLD, lag=1)
        Traffic(layout, stack.cluster)
        assert outcomes(stack.up()) == {"shop": outcome}
        stack.destroy()


def test_going_back_to_a_shared_certificate_is_held_until_the_loss_of_http2_is_accepted():
    layout = layout_of("shop", "blog")
    layout.find("Certificate", "shop-cert")["spec"]["dnsNames"].append("blog.lab.test")
    layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "shop-tls"
    stack = moved(layout)
    stack.attach("gateway")
    assert (set(outcomes(stack.up()).values()), stack.writes) == ({"Http2WouldBeLost"}, [])
    for entry in stack.apps.values():
        entry["allowHttp1"] = True
    all_in(stack.up(), "onGateway")


@pytest.mark.parametrize("seed", range(6))
def test_no_listener_returns_in_the_round_in_which_another_host_rewrites_its_route(seed):
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.shared_listener(name="fallback")
    layout.keep_http2()
    blog, shop = layout.app("blog", on="https", routed=False), layout.app("shop", routed=False)
    layout.route("blog", "blog", [blog.hostname, f"www-{blog.hostname}"], [layout.ref("https")])
    layout.route("shop", "shop", [shop.hostname], [layout.ref()])
    refs = [layout.ref(shop.listener), layout.ref("https")]
    layout.route("shop", "shop-both", [shop.hostname, blog.hostname], refs, path="/both-shop")
    stack = layout.stack(lag=seed % 2, random=Random(seed))
    Traffic(layout, stack.cluster)
    all_in(stack.up(), "onListenerSet")
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")
