"""A guarded route never joins a live listener in reach of connections that lack its guard."""

import copy
from contextlib import suppress

import pytest

from certshift_lab.manifests import deny_all, parent_ref
from tests.support.envoy_model import Connections, look_up
from tests.support.fake_cluster import DRAIN
from tests.support.fake_git import FakeGit, offered
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import HOST, ROUTE, SET, SHARED_HOST, layout_of, moved, on_wildcard, reply
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes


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
    stack.cluster.tick(2 * DRAIN.total_seconds())
    git.commit(offered(stack))
    git.sync()
    assert (reply(stack).backend, reached) == ("shop/shop", set())
    all_in(stack.up(), "onListenerSet")
    assert curtains(stack) == []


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
