"""What a move may be said to have shown, and what it does when the answers change under it."""

import copy
from dataclasses import replace

import pytest

from certshift.kube.client import RefusedError
from certshift.probes.https import Answer
from certshift_lab import manifests
from tests.support import policies
from tests.support.envoy_model import Reply
from tests.support.journeys import specs
from tests.support.layouts import Layout
from tests.support.moves import GATEWAY, HOST, ROUTE, SET, SHARED_HOST, layout_of, moved, on_wildcard, reply
from tests.support.scene import all_in, outcomes

CONFIRMED = "A real request confirmed it"


def with_addresses(stack, *addresses):
    cluster, both = stack.cluster, {"addresses": [{"value": each} for each in addresses]}
    cluster.amend_status = lambda key, status: status | both if key == GATEWAY else status
    cluster.set_status(GATEWAY, cluster.objects[GATEWAY]["status"])
    return stack


def test_a_kept_certificate_is_confirmed_by_a_route_that_does_not_stay():
    stack = layout_of("shop").stack()
    assert CONFIRMED in stack.up()["shop"]["message"]
    made = [write for write in stack.writes if write.obj["metadata"]["name"].startswith("certshift-witness")]
    assert [type(write).__name__ for write in made] == ["Create", "Delete"]


@pytest.mark.parametrize("behind", [False, True])
def test_the_proxy_that_serves_the_witness_need_not_wait_for_its_status_and_one_that_does_not_must(behind):
    stack = layout_of("shop").stack()
    stack.cluster.amend_status = lambda key, status: None if "witness" in key[2] else status
    if behind:
        stack.cluster.answer = copy.copy(stack.cluster).answer
    report = stack.up()["shop"]
    assert (report["reason"], CONFIRMED in report["message"]) == (
        ("RoutePending", False) if behind else ("OnListenerSet", True)
    )


@pytest.mark.parametrize("cause", ["guarded", "refused"])
def test_listeners_that_cannot_be_told_apart_are_not_called_confirmed(cause):
    layout = layout_of("shop")
    if cause == "guarded":
        layout.deny_listener("tls-shop")
    stack = layout.stack()

    def admission(write):
        if cause == "refused" and "witness" in write.obj["metadata"]["name"]:
            raise RefusedError(403, "a route needs hostnames")

    stack.admission = admission
    for _ in range(2):
        report = stack.up()["shop"]
        assert (report["state"], report["probed"]) == ("onListenerSet", True)
        assert "none could tell this listener from the old one" in report["message"]


def test_one_proxy_that_is_behind_is_noticed_among_two():
    stack = with_addresses(layout_of("shop").stack(), "192.0.2.1", "192.0.2.2")
    current, stale = stack.cluster.answer, copy.copy(stack.cluster).answer
    stack.cluster.answer = lambda probe: (stale if probe.address == "192.0.2.2" else current)(probe)
    report = stack.up()["shop"]
    assert (report["reason"], "192.0.2.2" in report["message"]) == ("ProxyBehind", True)


CROWD = [f"app-{number}" for number in range(6)]


def witnesses(stack):
    return sum("Create HTTPRoute" in line and "certshift-witness-" in line for line in stack.log)


def test_hosts_that_switch_in_one_write_share_a_witness_that_no_guard_hides():
    layout = layout_of(*CROWD)
    layout.deny_listener("tls-app-0")
    stack = layout.stack()
    assert [CONFIRMED in each["message"] for each in stack.up().values()] == [True] * len(CROWD)
    assert witnesses(stack) == 1


def test_hosts_that_a_shared_listener_could_answer_for_have_a_witness_each():
    layout = layout_of(*CROWD)
    layout.shared_listener()
    stack = layout.stack()
    all_in(stack.up(), "onListenerSet")
    assert witnesses(stack) == len(CROWD)


def test_a_proxy_that_is_behind_is_noticed_for_each_host_of_a_crowd():
    stack = with_addresses(layout_of(*CROWD).stack(), "192.0.2.1", "192.0.2.2")
    current, stale = stack.cluster.answer, copy.copy(stack.cluster).answer
    stack.cluster.answer = lambda probe: (stale if probe.address == "192.0.2.2" else current)(probe)
    assert outcomes(stack.up()) == dict.fromkeys(CROWD, "ProxyBehind")


@pytest.mark.parametrize("way", ["listenerSet", "gateway"])
def test_a_proxy_that_is_behind_is_never_called_confirmed_although_a_guard_hides_it(way):
    layout = layout_of("shop")
    layout.deny_listener("tls-shop")
    stack = layout.stack() if way == "listenerSet" else moved(layout)
    stack.cluster.answer = copy.copy(stack.cluster).answer
    stack.attach(way)
    for _ in range(2):
        message = stack.up()["shop"]["message"]
        assert (CONFIRMED in message, "none could tell" in message) == (False, True)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (None, "onListenerSet"),
        (policies.client_policy(None, **policies.KEEPALIVE), "onListenerSet"),
        (policies.on_listener("tls-shop", "Allow", extAuth={"statusOnError": 503}), "ProbeWorse"),
        (policies.on_listener(None, "Allow", extAuth={"statusOnError": 503}), "ProbeWorse"),
    ],
)
def test_errors_that_end_at_the_switch_are_no_recovery_where_a_guard_may_have_sent_them(policy, expected):
    layout = layout_of("shop")
    layout.objects += [policy] if policy else []
    stack = layout.stack()
    cluster, answer = stack.cluster, stack.cluster.answer
    cluster.answer = lambda probe: (
        answer(probe) if cluster.envoy.chain(443, HOST).owner == SET else replace(answer(probe), status=503)
    )
    assert outcomes(stack.up()) == {"shop": expected}
    cluster.settle()
    assert (cluster.envoy.chain(443, HOST).owner == SET) == (expected == "onListenerSet")


def test_an_address_out_of_reach_lets_the_app_move_and_confirms_nothing():
    stack = with_addresses(layout_of("shop").stack(), "2001:db8::1", "192.0.2.1")
    answer = stack.cluster.answer
    stack.cluster.answer = lambda probe: Answer(error="unreachable") if ":" in probe.address else answer(probe)
    report = stack.up()["shop"]
    assert (report["state"], report["probed"]) == ("onListenerSet", False)
    assert "at 2001:db8::1 gives no answer" in report["message"]


def test_a_run_at_rest_asks_again():
    stack = moved(layout_of("shop"))
    stack.cluster.delete(ROUTE)
    assert reply(stack).status == 404
    report = stack.up()["shop"]
    assert (report["probed"], "reaches no route" in report["message"]) == (False, True)


def test_another_servers_answer_confirms_nothing_of_an_app_on_the_gateway():
    stack = layout_of("shop").stack()
    stack.attach("gateway")
    stack.cluster.answer = lambda probe: Answer(404, "h2", "another server's", "unknown authority")
    report = stack.up()["shop"]
    assert (report["probed"], CONFIRMED in report["message"]) == (False, False)


def test_a_grpc_route_is_asked_at_its_service():
    layout = Layout()
    layout.app("shop", routed=False)
    layout.route("shop", "shop", [HOST], [layout.ref("tls-shop")], path="/shop.Cart", grpc=True)
    assert CONFIRMED in layout.stack().up()["shop"]["message"]


def test_a_change_made_while_the_certificate_was_awaited_is_not_laid_to_the_switch():
    stack = layout_of("shop").stack()
    cluster, start, tick = stack.cluster, stack.cluster.now, stack.cluster.tick

    def before(seconds):
        return (cluster.now - start).total_seconds() < seconds

    def ticking(seconds=0.1):
        if not before(30) and ("SecurityPolicy", "shop", "login") not in cluster.objects:
            cluster.store(manifests.deny_all("shop", "login", "HTTPRoute", "shop"))
        tick(seconds)

    cluster.amend_status = lambda key, status: None if key[:2] == ("Certificate", "shop") and before(120) else status
    cluster.tick = ticking
    all_in(stack.up(), "onListenerSet")


def test_a_move_that_gives_the_host_its_route_is_not_worse():
    layout = Layout()
    layout.app("shop", routed=False)
    layout.route("shop", "shop", [HOST], [manifests.parent_ref("shop", HOST, kind="ListenerSet")])
    stack = layout.stack()
    assert reply(stack).status == 404
    all_in(stack.up(), "onListenerSet")


def failing_on_the_set(stack):
    cluster, answer, failed = stack.cluster, stack.cluster.answer, []

    def failing(probe):
        if cluster.envoy.chain(443, HOST).owner != SET:
            return answer(probe)
        failed.append(probe)
        return Answer(error="handshake failure")

    cluster.answer = failing
    return failed, answer


@pytest.mark.parametrize("change", ["policy", "entry", "annotation"])
def test_a_rollback_is_remembered_until_its_cause_may_have_changed(change):
    stack = layout_of("shop").stack()
    cluster = stack.cluster
    failed, answer = failing_on_the_set(stack)
    first = stack.up()
    assert outcomes(first) == {"shop": "ProbeWorse"}
    cluster.settle()
    failed.clear()
    assert (stack.up(), stack.writes, failed) == (first, [], [])
    cluster.answer = answer
    if change == "policy":
        cluster.store(manifests.deny_all("shop", "login", "HTTPRoute", "shop"))
    elif change == "entry":
        stack.apps["shop"]["probe"] = {"path": "/health"}
    else:
        key = first["shop"]["message"].rpartition(" ")[2].rstrip("-`.")
        cluster.patch(GATEWAY, {"metadata": {"annotations": {key: None}}})
    cluster.settle()
    all_in(stack.up(), "onListenerSet")
    stack.destroy()
    assert not cluster.objects[GATEWAY]["metadata"].get("annotations")


@pytest.mark.parametrize("keeps_annotations", [True, False])
@pytest.mark.parametrize("moment", ["Wait Draining", "Wait Verifying"])
def test_a_route_that_another_writer_puts_back_is_mended_at_once(moment, keeps_annotations):
    stack = on_wildcard().stack()
    cluster, wrong, restored = stack.cluster, [], []
    first, tick = copy.deepcopy(cluster.objects[ROUTE]), cluster.tick

    def ticking(seconds=0.1):
        if not restored and any(moment in line for line in stack.log):
            restored.append(cluster.now)
            cluster.store(cluster.objects[ROUTE] | {"spec": first["spec"]} if keeps_annotations else first)
            seconds = 0.1
        tick(seconds)
        if cluster.envoy.request(443, SHARED_HOST, SHARED_HOST) != Reply(200, "shop/shop"):
            wrong.append((cluster.now - restored[0]).total_seconds())

    cluster.tick = ticking
    all_in(stack.up(), "onListenerSet")
    assert 0 < max(wrong) < 1


def test_a_drain_that_the_deadline_cuts_short_is_undone_in_full():
    stack = on_wildcard().stack()
    stack.config["timeout"] = "61s"
    cluster, start, began = stack.cluster, specs(stack.cluster), stack.cluster.now
    cluster.amend_status = lambda key, status: (
        None if key[0] == "Certificate" and key[1] == "shop" and (cluster.now - began).total_seconds() < 50 else status
    )
    assert outcomes(stack.up()) == {"shop": "Draining"}
    assert specs(cluster).items() >= start.items()


def test_a_shared_listener_is_compared_before_the_host_goes_back_to_it():
    stack = moved(on_wildcard())
    cluster, answer = stack.cluster, stack.cluster.answer
    cluster.answer = lambda probe: Answer(500, "h2") if probe.sni else answer(probe)
    stack.attach("gateway")
    report = stack.up()["shop"]
    assert (report["reason"], "would go from 200 to 500" in report["message"]) == ("ProbeWorse", True)
    cluster.settle()
    assert cluster.envoy.chain(443, SHARED_HOST).owner[0] == "ListenerSet"


def test_a_return_to_a_shared_listener_whose_secret_the_set_used_is_not_called_confirmed():
    layout = on_wildcard()
    layout.config["apps"]["shop"]["certificate"] = {"secretName": "https-tls", "namespace": "gateway"}
    stack = moved(layout)
    stack.attach("gateway")
    report = stack.up()["shop"]
    assert (report["state"], "none could tell" in report["message"]) == ("onGateway", True)


@pytest.mark.parametrize(("given", "baselines"), [({}, 1), ({"duration": "30d"}, 2)])
def test_a_host_is_asked_again_before_its_move_only_after_the_wait_for_a_new_certificate(given, baselines):
    stack, asked = layout_of("shop").stack(), set()
    stack.apps["shop"]["certificate"]["certManager"] |= given
    answer = stack.cluster.answer
    stack.cluster.answer = lambda probe: asked.add(probe.occasion) or answer(probe)
    all_in(stack.up(), "onListenerSet")
    assert sum(each.startswith("before") for each in asked) == baselines
