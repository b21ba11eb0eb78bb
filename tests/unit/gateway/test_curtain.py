"""A guarded route never joins a live listener in reach of connections that lack its guard."""

import copy
from contextlib import suppress

import pytest

from certshift.gateway.observe.topology import Route
from certshift.gateway.steps.curtain import is_idle
from certshift_lab.manifests import deny_all, parent_ref
from tests.support.commit_journeys import converge
from tests.support.envoy_model import NEW, OLD, Connections, key_of, look_up
from tests.support.fake_cluster import DRAIN
from tests.support.fake_git import FakeGit, offered
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import GATEWAY, HOST, ROUTE, SET, SHARED_HOST, layout_of, moved, on_wildcard, reply
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic


def guarded(where, layout=None):
    layout = layout or layout_of("shop")
    if where == "listener":
        layout.deny_listener("tls-shop")
    elif where == "gateway":
        layout.add(deny_all(layout.home, "deny", "Gateway", "shared"))
    else:
        layout.deny_route(layout.find("HTTPRoute", "shop"))
    return layout


def sync_route(stack, layout):
    stack.cluster.store(
        stack.cluster.objects[ROUTE] | {"spec": copy.deepcopy(layout.find("HTTPRoute", "shop")["spec"])}
    )
    stack.cluster.settle()


def watch(stack, host=HOST, sni=HOST):
    """The backends that a request for the host reaches from now on, on any connection."""
    connections, reached = Connections(DRAIN), set()

    def configured():
        connections.follow(stack.cluster.envoy, [sni], stack.cluster.now)
        replies = (look_up(table, host, "/") for _, _, table in connections.tables())
        reached.update(each.backend for each in replies if each.status == 200)

    stack.cluster.on_configure = configured
    configured()
    return reached


def curtains(stack):
    return [key for key in stack.cluster.objects if key[2].startswith("certshift-curtain-")]


@pytest.mark.parametrize("where", ["listener", "gateway", "route"])
@pytest.mark.parametrize("die_after", [None, 1, 2])
def test_a_route_that_a_sync_took_off_the_set_comes_back_guarded(where, die_after):
    stack = moved(layout := guarded(where))
    sync_route(stack, layout)
    reached = watch(stack)
    with suppress(Killed):
        stack.up(die_after)
    all_in(stack.up(), "onListenerSet")
    assert (reply(stack).status, reached, curtains(stack)) == (403, set(), [])


@pytest.mark.parametrize(
    ("guard", "curtained"),
    [
        ({}, False),
        ({"basicAuth": {"users": {"name": "users"}}}, True),
        ({"authorization": {"rules": [{"action": "Deny", "principal": {"clientIPGeoLocations": [{}]}}]}}, True),
    ],
)
def test_lists_share_a_filter_and_need_no_curtain_beside_one_another(guard, curtained):
    layout = guarded("gateway")
    layout.deny_route(layout.route("shop", "admin", [HOST], [layout.ref("tls-shop")], path="/admin"))
    stack = moved(layout)
    stack.cluster.patch(("SecurityPolicy", layout.home, "deny"), {"spec": guard})
    sync_route(stack, layout)
    reached = watch(stack)
    all_in(stack.up(), "onListenerSet")
    made = [write for write in stack.writes if "curtain" in write.obj["metadata"]["name"]]
    assert (bool(made), reached, reply(stack).status) == (curtained, set(), 403)


def with_old_listener_back_and_no_secret(where, version):
    layout = guarded(where)
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    stack = moved(layout, version)
    live, listeners = stack.cluster.objects[GATEWAY], layout.find("Gateway", "shared")["spec"]["listeners"]
    stack.cluster.store(live | {"spec": live["spec"] | {"listeners": copy.deepcopy(listeners)}})
    assert reply(stack).status == 404
    return stack


@pytest.mark.parametrize("version", [OLD, NEW])
@pytest.mark.parametrize("where", ["gateway", "route"])
@pytest.mark.parametrize("die_after", [None, 1, 2, 3])
@pytest.mark.parametrize(("attach", "state"), [("listenerSet", "onListenerSet"), ("gateway", "onGateway")])
def test_routes_that_a_listener_with_no_secret_kept_off_the_set_come_back_guarded(
    attach, state, die_after, where, version
):
    stack = with_old_listener_back_and_no_secret(where, version)
    reached = watch(stack)
    stack.attach(attach)
    with suppress(Killed):
        all_in(stack.up(die_after), state)
    all_in(stack.up(), state)
    assert (reply(stack).status, reached, curtains(stack)) == (403, set(), [])


@pytest.mark.parametrize("version", [OLD, NEW])
@pytest.mark.parametrize("in_git", [[GATEWAY], [GATEWAY, ROUTE]])
def test_the_same_holds_where_a_commit_removes_that_listener(in_git, version):
    stack = with_old_listener_back_and_no_secret("gateway", version)
    git = FakeGit(stack.cluster, keys=in_git)
    reached = watch(stack)
    all_in(converge(stack, git)[0], "onListenerSet")
    assert (reply(stack).status, reached, curtains(stack)) == (403, set(), [])


def test_an_unguarded_route_is_mended_at_once():
    stack = moved(layout := layout_of("shop"))
    sync_route(stack, layout)
    all_in(stack.up(), "onListenerSet")
    assert len(stack.writes) == 1


def test_a_route_that_has_kept_the_guard_in_force_spares_the_curtain():
    layout = guarded("listener")
    layout.route("shop", "api", [HOST], [layout.ref("tls-shop")], path="/api")
    stack = moved(layout)
    sync_route(stack, layout)
    all_in(stack.up(), "onListenerSet")
    assert len(stack.writes) == 1


def test_a_timeout_shorter_than_the_drain_still_lifts_the_curtain():
    stack = moved(layout := guarded("route"))
    sync_route(stack, layout)
    stack.config["timeout"] = "10s"
    stack.up()
    assert (reply(stack).status, curtains(stack)) == (403, [])


def test_going_back_to_a_shared_listener_opens_nothing_to_its_other_hosts_connections():
    stack = moved(guarded("route", on_wildcard()))
    reached = watch(stack, SHARED_HOST, "other.shared.lab.test")
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")
    assert (reply(stack, SHARED_HOST).status, reached, curtains(stack)) == (403, {"gateway/landing"}, [])


def test_a_lost_set_is_made_only_once_its_routes_name_it():
    stack = moved(layout := guarded("listener"))
    stack.cluster.delete(SET)
    sync_route(stack, layout)
    reached, began = watch(stack), stack.cluster.now
    all_in(stack.up(), "onListenerSet")
    assert (reply(stack).status, reached) == (403, set())
    assert stack.cluster.now - began < DRAIN


def test_tls_goes_and_returns_with_the_guard_in_force():
    stack = moved(guarded("route"))
    stack.apps["shop"]["tls"] = "disabled"
    with pytest.raises(Killed):
        stack.up(die_after=3)
    stack.cluster.settle()
    assert stack.cluster.envoy.request(80, None, HOST).status == 301
    all_in(stack.up(), "disabled")
    assert stack.cluster.envoy.request(80, None, HOST).status == 403
    reached = watch(stack)
    stack.apps["shop"]["tls"] = "enabled"
    all_in(stack.up(), "onListenerSet")
    assert (reply(stack).status, reached, curtains(stack)) == (403, set(), [])


def test_before_a_commit_the_listeners_guard_is_brought_into_force_and_the_merge_serves_at_once():
    stack = moved(layout := guarded("listener"))
    sync_route(stack, layout)
    git = FakeGit(stack.cluster, keys=[ROUTE])
    reached = watch(stack)
    assert outcomes(stack.up()) == {"shop": "awaitingCommit"}
    stack.cluster.settle()
    git.commit(offered(stack))
    git.sync()
    assert (reply(stack).backend, reached) == ("shop/shop", set())
    all_in(stack.up(), "onListenerSet")
    assert curtains(stack) == []


@pytest.mark.parametrize("in_git", [ROUTE, GATEWAY])
def test_no_commit_is_offered_behind_a_curtain_whose_drain_no_run_has_seen_out(in_git):
    if in_git == ROUTE:
        stack = moved(layout := guarded("listener"))
        sync_route(stack, layout)
    else:
        stack = with_old_listener_back_and_no_secret("gateway", NEW)
    git, reached = FakeGit(stack.cluster, keys=[in_git]), watch(stack)
    while not curtains(stack):
        with pytest.raises(Killed):
            stack.up(die_after=1)
    stack.cluster.settle()
    assert not offered(stack)
    assert outcomes(stack.up()) == {"shop": "awaitingCommit"}
    began = stack.cluster.now
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "awaitingCommit"}, [])
    assert stack.cluster.now - began < DRAIN
    git.commit(offered(stack))
    git.sync()
    assert (reply(stack).backend, reached) == ("shop/shop", set())


def test_a_curtain_s_drain_does_not_begin_before_the_controller_has_seen_it():
    stack = moved(layout := guarded("listener"))
    sync_route(stack, layout)
    FakeGit(stack.cluster, keys=[ROUTE])
    stack.cluster.amend_status = lambda key, status: {} if key in curtains(stack) else status
    assert (outcomes(stack.up()), list(offered(stack))) == ({"shop": "RoutePending"}, [])


@pytest.mark.parametrize(("guard", "outcome"), [(False, "onListenerSet"), (True, "NoSafeOrder")])
def test_a_rewritten_route_does_not_answer_for_a_host_that_has_left_past_its_guard(guard, outcome):
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    apps = [layout.app(name, "shop", on="https", routed=False) for name in ("first", "second")]
    layout.route("shop", "site", [app.hostname for app in apps], [layout.ref("https")])
    stack = layout.stack()
    second = stack.apps.pop("second")
    all_in(stack.up(), "onListenerSet")
    parent = parent_ref("shop", apps[0].hostname, "certshift", "ListenerSet")
    stack.cluster.store(layout.route("shop", "admin", [apps[0].hostname], [parent], path="/admin"))
    if guard:
        stack.cluster.store(deny_all("shop", "staff", "HTTPRoute", "admin"))
    stack.apps["second"] = second
    assert outcomes(stack.up())["second"] == outcome


def test_a_route_without_tls_that_a_sync_took_away_waits_out_the_drain_too():
    stack = moved(layout := guarded("route"))
    stack.apps["shop"]["tls"] = "disabled"
    all_in(stack.up(), "disabled")
    sync_route(stack, layout)
    began = stack.cluster.now
    all_in(stack.up(), "disabled")
    assert (stack.cluster.now - began > DRAIN, curtains(stack)) == (True, [])


def test_tls_returns_to_a_route_whose_parent_had_no_section():
    layout = layout_of("shop")
    layout.find("HTTPRoute", "shop")["spec"]["parentRefs"] = [layout.ref() | {"port": 443}]
    stack = moved(layout)
    stack.apps["shop"]["tls"] = "disabled"
    all_in(stack.up(), "disabled")
    stack.apps["shop"]["tls"] = "enabled"
    all_in(stack.up(), "onListenerSet")
    for write in (each for each in stack.writes if each.kind.name == "HTTPRoute" and hasattr(each, "changes")):
        refs = [ref for ref in write.changes["spec"].get("parentRefs", []) if ref["name"] == "shared"]
        assert len(refs) < 2 or all("sectionName" in ref for ref in refs)


def test_a_drain_that_no_run_could_see_out_is_held_before_the_curtain():
    stack = moved(layout := guarded("route"))
    sync_route(stack, layout)
    stack.gateway["drainTime"] = "15m"
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "DrainTooLong"}, [])


def test_a_commit_for_one_route_does_not_keep_the_curtain_of_another_up():
    layout = guarded("listener")
    theirs = layout.route("shop", "api", [HOST], [layout.ref("tls-shop")], path="/zzz")
    stack = moved(layout)
    sync_route(stack, layout)
    stack.cluster.store(stack.cluster.objects[key_of(theirs)] | {"spec": theirs["spec"]})
    git = FakeGit(stack.cluster, keys=[key_of(theirs)])
    for _ in range(2):
        stack.up()
        assert [key for key in curtains(stack) if not is_idle(Route(stack.cluster.objects[key]))] == []
        git.commit(offered(stack))
        git.sync()
    assert (reply(stack).backend, curtains(stack)) == ("shop/shop", [])


def test_the_hosts_of_one_guarded_route_return_to_a_shared_listener_by_the_same_commits():
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    apps = [layout.app(name, "shop", on="https", routed=False) for name in ("first", "second")]
    layout.deny_route(layout.route("shop", "site", [app.hostname for app in apps], [layout.ref("https")]))
    stack = layout.stack()
    git = FakeGit(stack.cluster)
    Traffic(layout, stack.cluster)
    all_in(converge(stack, git)[0], "onListenerSet")
    stack.attach("gateway")
    all_in(converge(stack, git)[0], "onGateway")
    assert curtains(stack) == []


def test_a_curtain_does_not_outlive_its_gateway():
    stack = moved(layout := guarded("route"))
    sync_route(stack, layout)
    with pytest.raises(Killed):
        stack.up(die_after=2)
    stack.cluster.delete(GATEWAY)
    stack.config["allowDelete"] = ["apps.shop"]
    stack.cluster.tick = lambda seconds: None  # The model of the controller needs its Gateway.
    stack.destroy()
    assert curtains(stack) == []
