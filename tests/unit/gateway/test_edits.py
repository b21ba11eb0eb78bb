"""Edits of a stack file whose apps have moved, meant or not."""

import pytest

from certshift_lab import manifests
from tests.support.commit_journeys import converge
from tests.support.edit_journeys import edit_journey
from tests.support.fake_git import FakeGit
from tests.support.journeys import specs
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import HOST, SET, SHARED_HOST, layout_of, on_wildcard, reply
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic

NEW_HOST = "new.lab.test"


def moved():
    layout = Layout()
    layout.app("shop")
    layout.namespace("other")
    stack = layout.stack(lag=1)
    start = specs(stack.cluster)
    Traffic(layout, stack.cluster)
    stack.up()
    stack.cluster.settle()
    return stack, start


def test_preview_of_a_new_namespace_says_what_up_does():
    stack, _ = moved()
    stack.apps["shop"]["namespace"] = "other"
    foreseen = stack.preview()["shop"]
    assert foreseen.pending
    assert "will move shop.lab.test to ListenerSet other/shop.lab.test" in foreseen.preview
    assert stack.up()["shop"]["listenerSet"] == "other/shop.lab.test"


@pytest.mark.parametrize(
    ("section", "key", "field", "reason"),
    [("gateways", "public", "name", "GatewayNotFound"), ("apps", "shop", "namespace", "NamespaceNotFound")],
)
def test_a_typo_fails_no_request_and_leaves_the_gateway_as_it_first_was(section, key, field, reason):
    stack, start = moved()
    stack.config[section][key][field] = "typo"
    assert outcomes(stack.up()) == {"shop": reason}
    stack.cluster.settle()
    assert specs(stack.cluster) == start


def test_a_further_hostname_changes_the_certificate_only_with_a_way_back():
    layout = layout_of("shop")
    layout.keep_http2()
    stack = layout.stack(lag=1)
    stack.up()
    stack.apps["shop"]["extraHostnames"] = ["www.lab.test"]
    stack.log.clear()
    all_in(stack.up(), "onListenerSet")
    steps = [line.split()[2] for line in stack.log if line.startswith("apps.shop: Act")]
    assert steps.index("SecretChanged:") < steps.index("Tidied:")
    assert reply(stack, HOST).status == 200


def test_a_namespace_is_withdrawn_with_its_last_set_although_another_app_stays_there():
    layout = layout_of("shop")
    layout.app("blog", "shop")
    layout.config["apps"]["blog"]["attach"] = "gateway"
    layout.config["apps"]["shop"] |= {"hostname": NEW_HOST, "service": {"name": "new"}}
    stack = layout.stack()
    stack.up()
    del stack.apps["shop"]
    stack.config["allowDelete"] = ["apps.shop"]
    stack.up()
    assert (outcomes(stack.up()), stack.writes) == ({"blog": "onGateway"}, [])


@pytest.mark.parametrize("change", [{}, {"attach": "gateway"}], ids=["stays", "back"])
def test_tls_returns_to_a_host_from_a_shared_listener_that_was_about_to_lose_it(change):
    stack = on_wildcard().stack()
    stack.up()
    stack.apps["shop"]["tls"] = "disabled"
    with pytest.raises(Killed):
        stack.up(die_after=2)
    stack.apps["shop"] |= {"tls": "enabled"} | change
    all_in(stack.up(), "onGateway" if change else "onListenerSet")
    assert reply(stack, SHARED_HOST).backend == "shop/shop"


def new_app(route):
    """Its route is made from `service`, or is its team's."""
    layout = layout_of("shop")
    layout.config["apps"]["shop"]["hostname"] = NEW_HOST
    if route == "service":
        layout.config["apps"]["shop"]["service"] = {"name": "new"}
    else:
        layout.route("shop", "new", [NEW_HOST], [manifests.parent_ref("shop", NEW_HOST, None, "ListenerSet")])
    return layout.stack(lag=1)


def without_tls(route, had_tls):
    stack = new_app(route)
    if had_tls:
        stack.up()
    stack.apps["shop"]["tls"] = "disabled"
    all_in(stack.up(), "disabled")
    return stack


def answers(model):
    """With TLS, and without."""
    return model.request(443, NEW_HOST, NEW_HOST).status, model.request(80, None, NEW_HOST).status


def enable_tls(stack):
    """Returns the answers from then on, after each write and each configuration."""
    cluster, seen = stack.cluster, []
    cluster.settle()
    cluster.on_write = lambda: seen.append(answers(cluster.model()))
    cluster.on_configure = lambda: seen.append(answers(cluster.envoy))
    stack.apps["shop"]["tls"] = "enabled"
    return seen


@pytest.mark.parametrize("had_tls", [True, False])
@pytest.mark.parametrize("route", ["service", "team"])
def test_a_new_app_keeps_its_plain_listener_until_its_set_serves(route, had_tls):
    stack = without_tls(route, had_tls)
    seen = enable_tls(stack)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    assert all(200 in each for each in seen)
    assert seen[-1] == (200, 404)


def test_a_new_app_that_can_get_no_certificate_is_held_on_its_plain_listener():
    stack = new_app("team")
    stack.up()
    stack.apps["shop"]["tls"] = "disabled"
    stack.up()
    enable_tls(stack)
    stack.apps["shop"]["certificate"] = {"secretName": "missing"}
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "SecretMissing"}, [])


def test_a_new_app_keeps_its_plain_listener_through_the_commits_that_give_it_tls():
    stack = new_app("team")
    git = FakeGit(stack.cluster)
    converge(stack, git)
    stack.apps["shop"]["tls"] = "disabled"
    all_in(converge(stack, git)[0], "disabled")
    seen = enable_tls(stack)
    all_in(converge(stack, git)[0], "onListenerSet")
    assert all(200 in each for each in seen)
    assert seen[-1] == (200, 404)


def test_the_route_of_a_new_app_that_never_had_tls_is_put_back():
    stack = new_app("team")
    start = specs(stack.cluster)
    stack.apps["shop"]["tls"] = "disabled"
    all_in(stack.up(), "disabled")
    stack.config["allowDelete"] = ["apps.shop"]
    stack.destroy()
    assert specs(stack.cluster) == start


def test_routes_leave_the_plain_listener_only_once_the_restored_one_serves():
    stack = layout_of("shop").stack(lag=1)
    stack.apps["shop"]["tls"] = "disabled"
    all_in(stack.up(), "disabled")
    cluster, early = stack.cluster, []
    cluster.on_write = lambda: early.append(
        cluster.model().request(80, None, HOST).status == 404 and cluster.envoy.chain(443, HOST) is None
    )
    stack.apps["shop"]["tls"] = "enabled"
    all_in(stack.up(), "onListenerSet")
    assert not any(early)


@pytest.mark.parametrize("had_tls", [True, False])
@pytest.mark.parametrize("route", ["service", "team"])
def test_a_new_app_does_not_leave_the_guard_of_its_plain_listener_behind(route, had_tls):
    stack = without_tls(route, had_tls)
    stack.cluster.store(manifests.deny_all("gateway", "deny-http", "Gateway", "shared", "http"))
    enable_tls(stack)
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "PolicyNotPortable"}, [])
    assert answers(stack.cluster.model())[1] == 403


def test_going_back_notes_the_answers_also_while_the_set_s_status_is_stale():
    stack = layout_of("shop").stack(lag=1)
    stack.up()
    stack.cluster.settle()
    stack.cluster.objects[SET]["metadata"]["generation"] += 1
    stack.attach("gateway")
    assert stack.preview()["shop"].step.reason == "Pending"


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_edits_takes_a_host_down_or_past_its_guard(seed):
    edit_journey(seed)


@pytest.mark.parametrize("writes", range(1, 8))
def test_hosts_that_a_kill_left_on_two_certificates_meet_on_the_one_that_names_both(writes):
    layout = layout_of("shop")
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    further = layout.app("www", "shop", on="https").hostname
    del layout.config["apps"]["www"]
    stack = layout.stack()
    stack.up()
    stack.apps["shop"]["extraHostnames"] = [further]
    with pytest.raises(Killed):
        stack.up(die_after=writes)
    stack.apps["shop"]["certificate"]["certManager"]["duration"] = "1000h"
    all_in(stack.up(), "onListenerSet")
