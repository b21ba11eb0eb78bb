"""No open connection gets past a host's guards while one of them replaces another."""

import itertools
from contextlib import suppress

import pytest

from certshift.engine.run import CannotRemoveError
from certshift_lab import manifests
from tests.support.envoy_model import key_of
from tests.support.envoy_status import conditions
from tests.support.fake_cluster import DRAIN
from tests.support.moves import HOST, ROUTE, SET, layout_of, moved
from tests.support.policies import ENVOY, target
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes

LIST = {"authorization": {"defaultAction": "Deny"}}
OTHER_LIST = {"authorization": {"rules": [{"action": "Allow", "principal": {"clientCIDRs": ["192.0.2.0/24"]}}]}}
NO_LIST = {"authorization": {"defaultAction": "Allow"}}
LOGIN = {"basicAuth": {"users": {"name": "users"}}}
TOKEN = {"jwt": {"providers": [{"name": "staff"}]}}
OURS = {"app.kubernetes.io/managed-by": "certshift"}
SELECTING = {"targetSelectors": [{"kind": "ListenerSet", "matchLabels": OURS, "namespaces": {"from": "All"}}]}


def policy(namespace, name, ref, spec):
    return manifests.manifest(ENVOY, "SecurityPolicy", namespace, name, spec={"targetRefs": [ref], **spec})


def original(spec):
    return policy("gateway", "guard", target("tls-shop"), spec)


def wide(spec):
    return policy("gateway", "wide", target(), spec)


def own(spec, section=None):
    return policy("shop", "own", target(section, "ListenerSet", HOST), spec)


class Judge:
    """Follows Envoy's filters: a connection has those of all the listener's routes, as they were when it was opened."""

    def __init__(self, cluster):
        self.cluster, self.open, self.passed = cluster, {}, []
        cluster.on_configure = self.follow
        self.follow()

    def deciding(self, route):
        model = self.cluster.envoy
        policies = [obj for key, obj in model.objects.items() if key[0] == "SecurityPolicy"]
        policies.sort(key=lambda each: each["metadata"]["creationTimestamp"])
        scopes = (route, None), (SET, "certshift"), (SET, None), (("Gateway", "gateway", "shared"), None)
        return next((each for scope in scopes for each in policies if model.aims_at(each, *scope)), None)

    def filters(self, route):
        found = self.deciding(route)
        fields = {
            key for key in (*LIST, *LOGIN, *TOKEN) if found and found["spec"].get(key) not in (None, *NO_LIST.values())
        }
        return {key if key == "authorization" else (key, key_of(found)) for key in fields}

    def follow(self):
        now, routes = self.cluster.now, [key for key in self.cluster.envoy.objects if key[:2] == ROUTE[:2]]
        chain = frozenset(each for route in routes for each in self.filters(route))
        self.open = {old: ends or now + DRAIN for old, ends in self.open.items() if not ends or ends > now}
        self.open[chain] = None
        self.passed += [old for old in self.open if ROUTE in routes and not old & self.filters(ROUTE)]


def guarded(first, arrange=lambda layout: None):
    layout = layout_of("shop")
    layout.objects += [first, *(manifests.manifest(*manifests.SECRET, each, "users") for each in ("gateway", "shop"))]
    arrange(layout)
    stack = moved(layout)
    stack.cluster.settle()
    return stack, Judge(stack.cluster)


def change(stack, to):
    stack.cluster.store(stack.cluster.objects.get(key_of(to), to) | {"spec": to["spec"]})
    stack.cluster.settle()
    if to["metadata"]["name"] == "own":
        stack.apps["shop"]["ownPolicyKinds"] = ["SecurityPolicy"]


def made(stack):
    return [
        key[0]
        for key in stack.cluster.objects
        if key[1] == "shop" and key[0] in ("SecurityPolicy", "HTTPRoute") and key[2] != "own"
    ]


def guards(found):
    """A copy's login names the namespace of its Secret too."""
    fields = {key: value for key, value in found["spec"].items() if not key.startswith("target")}
    return fields | (LOGIN if LOGIN.keys() <= fields.keys() else {})


SWAPS = {
    "a list for a login": (original(LIST), original(LOGIN)),
    "a login for a list": (original(LOGIN), original(LIST)),
    "a list that is emptied for a login": (original(LIST), original(NO_LIST | LOGIN)),
    "an empty list that is filled in place of a login": (original(NO_LIST | LOGIN), original(LIST)),
    "the original selects the set": (original(LOGIN), original(LOGIN | SELECTING)),
    "the team takes over": (original(LOGIN), own(LOGIN)),
    "the team takes over with a list": (original(LOGIN), own(LIST)),
    "the team takes the listener over": (original(LIST), own(TOKEN, "certshift")),
    "a first original under the Gateway's policy": (wide(LOGIN), original(LOGIN)),
    "such an original that selects the set": (wide(LOGIN), original(LOGIN | SELECTING)),
}


@pytest.mark.parametrize(("first", "then"), SWAPS.values(), ids=SWAPS)
@pytest.mark.parametrize("die_after", [None, 1])
def test_every_connection_meets_the_old_guard_or_the_new(first, then, die_after):
    stack, judge = guarded(first)
    change(stack, then)
    for _ in range(30):
        with suppress(Killed):
            stack.up(die_after)
            break
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    deciding = judge.deciding(ROUTE)
    has_copy = key_of(deciding) != key_of(then)
    assert (judge.passed, guards(deciding), stack.writes) == ([], guards(then), [])
    assert sorted(made(stack)) == ["HTTPRoute"] + ["SecurityPolicy"] * has_copy
    assert has_copy == (then["metadata"]["name"] == "guard" and "targetSelectors" not in then["spec"])


@pytest.mark.parametrize(("first", "then"), SWAPS.values(), ids=SWAPS)
def test_control_without_a_drain_a_connection_meets_neither(first, then):
    stack, judge = guarded(first)
    stack.gateway["drainTime"] = "0s"
    change(stack, then)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    assert judge.passed


def test_a_guard_that_is_added_is_in_force_before_the_next_run_can_drop_the_old_one():
    stack, judge = guarded(original(LIST))
    for spec in (LIST | LOGIN, LOGIN):
        change(stack, original(spec))
        all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    assert (judge.passed, guards(judge.deciding(ROUTE))) == ([], LOGIN)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (original(LIST), original(OTHER_LIST)),
        (original(LIST | LOGIN), original(LOGIN)),
        (original(LIST | LOGIN), own(OTHER_LIST)),
        (original(LIST), own(LIST | LOGIN)),
        (wide(LIST), original(OTHER_LIST)),
    ],
)
def test_a_change_that_brings_no_new_filter_waits_for_no_drain(first, then):
    stack, judge = guarded(first)
    began = stack.cluster.now
    change(stack, then)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    assert (judge.passed, guards(judge.deciding(ROUTE)), stack.cluster.now - began < DRAIN) == ([], guards(then), True)


def add_route(stack, name):
    stack.cluster.store(stack.cluster.objects[ROUTE] | {"metadata": {"namespace": "shop", "name": name}})
    stack.cluster.settle()
    return "HTTPRoute", "shop", name


def die_in_the_drain(stack):
    while not any("new-guard" in str(each["metadata"].get("annotations")) for each in stack.cluster.objects.values()):
        with pytest.raises(Killed):
            stack.up(die_after=1)
    stack.cluster.settle()


@pytest.mark.parametrize(("swap", "and_original"), list(itertools.product(SWAPS, [False, True])))
def test_a_change_that_is_taken_back_after_a_kill_leaves_the_host_and_its_later_routes_guarded(swap, and_original):
    first, then = SWAPS[swap]
    stack, judge = guarded(first)
    change(stack, then)
    die_in_the_drain(stack)
    change(stack, first)
    for gone in {key_of(then)} - {key_of(first)} | ({key_of(original({}))} if and_original else set()):
        stack.cluster.delete(gone)
    stack.up()
    assert (bool(judge.filters(add_route(stack, "later"))), judge.passed) == (True, [])
    assert made(stack).count("HTTPRoute") == 2
    if first["metadata"]["name"] == "wide":
        assert key_of(judge.deciding(ROUTE)) == key_of(first)
        assert [key for key in stack.cluster.objects if key[2].startswith("certshift-securitypolicy")] == []


def test_a_hand_over_that_is_taken_back_leaves_later_routes_guarded_although_the_original_is_broken():
    stack, judge = guarded(original(LIST))
    change(stack, own(LOGIN))
    die_in_the_drain(stack)
    stack.cluster.delete(key_of(own({})))
    change(stack, original({"basicAuth": {"users": {"name": "typo"}}}))
    assert outcomes(stack.up()) == {"shop": "PolicyRefused"}
    assert judge.filters(add_route(stack, "later")) == {"authorization"}


@pytest.mark.parametrize(("first", "then"), [(original(LOGIN), own(LOGIN)), (wide(LOGIN), original(LOGIN))])
def test_an_edit_of_the_new_policy_starts_the_drain_again(first, then):
    stack, judge = guarded(first)
    change(stack, then)
    began, tick, edits = stack.cluster.now, stack.cluster.tick, [then | {"spec": then["spec"] | TOKEN}]
    del edits[0]["spec"]["basicAuth"]

    def edit_late(*arguments):
        tick(*arguments)
        if edits and stack.cluster.now - began > DRAIN * 0.7:
            change(stack, edits.pop())

    stack.cluster.tick = edit_late
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    assert (edits, judge.passed, guards(judge.deciding(ROUTE))) == ([], [], TOKEN)


@pytest.mark.parametrize(("first", "then"), [(original(LOGIN), own(LOGIN)), (wide(LOGIN), original(LOGIN))])
def test_a_bridge_s_route_that_was_deleted_is_made_again(first, then):
    stack, judge = guarded(first)
    change(stack, then)
    die_in_the_drain(stack)
    stack.cluster.delete(next(key for key in stack.cluster.objects if key[2].startswith("certshift-bridge")))
    stack.cluster.settle()
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    assert judge.passed == []


def test_a_bridge_follows_a_route_that_is_renamed():
    stack, _ = guarded(original(LOGIN))
    change(stack, own(LOGIN))
    die_in_the_drain(stack)
    add_route(stack, "renamed")
    stack.cluster.delete(ROUTE)
    all_in(stack.up(), "onListenerSet")
    assert made(stack) == ["HTTPRoute"]


@pytest.mark.parametrize(("first", "then"), [(original(LOGIN), own(TOKEN)), (wide(LOGIN), original(TOKEN))])
def test_a_new_policy_that_is_refused_in_mid_drain_does_not_take_over(first, then):
    stack, judge = guarded(first)
    change(stack, then)
    die_in_the_drain(stack)

    def refused(key, status):
        obj = stack.cluster.objects[key]
        said = {"ancestorRef": {"name": HOST}, "conditions": conditions(obj, Accepted="Invalid")}
        return {"ancestors": [said]} if key[:2] == ("SecurityPolicy", "shop") and "jwt" in obj["spec"] else status

    stack.cluster.amend_status = refused
    add_route(stack, "later")
    assert (outcomes(stack.up()), guards(judge.deciding(ROUTE))) == ({"shop": "PolicyRefused"}, LOGIN)


def test_an_app_is_not_released_in_mid_drain():
    stack, _ = guarded(original(LOGIN))
    change(stack, own(LOGIN))
    die_in_the_drain(stack)
    stack.config["release"] = ["apps.shop"]
    with pytest.raises(CannotRemoveError, match="Unfinished"):
        stack.up()


def test_a_bridge_that_the_controller_refuses_is_undone_once():
    stack, judge = guarded(original(TOKEN))

    def refused(key, status):
        obj = stack.cluster.objects[key]
        both = key[0] == "SecurityPolicy" and obj["spec"].keys() >= {*TOKEN, *LOGIN}
        return {"ancestors": [{"conditions": conditions(obj, Accepted="Invalid")}]} if both else status

    stack.cluster.amend_status = refused
    change(stack, original(LOGIN))
    for _ in range(2):
        assert outcomes(stack.up()) == {"shop": "PolicyRefused"}
    assert (stack.writes, guards(judge.deciding(ROUTE))) == ([], TOKEN)


def also_on_port_80(layout):
    layout.find("HTTPRoute", "shop")["spec"]["parentRefs"].append(layout.ref("http"))


def with_a_merging_policy(layout):
    layout.objects.append(policy("shop", "own-route", target(None, "HTTPRoute", "api"), {"mergeType": "JSONMerge"}))
    layout.route("shop", "api", [HOST], [layout.ref("tls-shop")], path="/api")


def with_a_merging_policy_on_a_rule(layout):
    layout.find("HTTPRoute", "shop")["spec"]["rules"][0]["name"] = "main"
    layout.objects.append(policy("shop", "own-rule", target("main", "HTTPRoute", "shop"), {"mergeType": "JSONMerge"}))


@pytest.mark.parametrize(
    ("arrange", "why"),
    [
        (also_on_port_80, "also serves another listener"),
        (with_a_merging_policy, "merges a policy"),
        (with_a_merging_policy_on_a_rule, "merges a policy"),
    ],
)
@pytest.mark.parametrize("then", [own(LOGIN), original(LOGIN | SELECTING)], ids=["own", "selector"])
def test_a_copy_that_cannot_go_to_the_routes_stays_and_the_fix_lifts_the_hold(arrange, why, then):
    stack, judge = guarded(original(LOGIN), arrange)
    copy = key_of(judge.deciding(ROUTE))
    change(stack, then)
    report = stack.up()["shop"]
    assert (report["reason"], why in report["message"]) == ("PolicyDrifted", True)
    assert (judge.passed, key_of(judge.deciding(ROUTE))) == ([], copy)
    if "targetSelectors" in then["spec"]:
        assert "Fix: move the app back with `attach: gateway` and then forward again" in report["message"]
        stack.cluster.on_configure = lambda: None
        stack.attach("gateway")
        all_in(stack.up(), "onGateway")
        stack.attach("listenerSet")
    else:
        assert "out of its targets, and make your changes in SecurityPolicy gateway/guard" in report["message"]
        stack.cluster.delete(key_of(then))
    all_in(stack.up(), "onListenerSet")
    assert (copy in stack.cluster.objects) != ("targetSelectors" in then["spec"])


def test_a_drain_that_no_run_could_see_out_leaves_both_guards():
    stack, judge = guarded(original(LIST))
    stack.gateway["drainTime"] = "15m"
    change(stack, original(LOGIN))
    report = stack.up()["shop"]
    assert (report["reason"], "raise certshift:timeout" in report["message"]) == ("PolicyDrifted", True)
    assert guards(judge.deciding(ROUTE)) == LIST | LOGIN
