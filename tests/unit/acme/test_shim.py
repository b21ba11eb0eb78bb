"""Hosts whose listeners share a Certificate that cert-manager's Gateway shim makes."""

from contextlib import suppress
from dataclasses import replace
from random import Random

import pytest

from certshift.kube.objects import controller_of
from certshift.kube.writes import Create
from certshift.probes.https import HttpsProbe
from certshift_lab import manifests
from tests.support.commit_journeys import converge
from tests.support.envoy_model import key_of
from tests.support.fake_acme import FakeShimCluster, acme_issuer, stack_of
from tests.support.fake_cluster import FakeCluster
from tests.support.fake_git import FakeGit
from tests.support.layouts import Layout
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic

SHARED = ("Certificate", "gateway", "all-tls")
NAMES = ("shop", "blog", "wiki")


def sharing(*moving, seed=0, labels=None):
    layout = Layout()
    layout.keep_http2()
    layout.add(acme_issuer({"dns01": {}}))
    layout.gateway["metadata"]["labels"] = labels or {}
    for name in NAMES:
        layout.app(name)
        layout.objects.remove(layout.find("Certificate", f"{name}-cert"))
        layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "all-tls"
    layout.config["apps"] = {name: layout.config["apps"][name] for name in moving}
    stack = stack_of(layout, cluster=FakeShimCluster, lag=seed % 3, random=Random(seed))
    Traffic(layout, stack.cluster)
    return stack


def names_at_rest(stack):
    """Those that the shim's Certificate ends with. The shim has it to itself again."""
    for _ in range(12):
        stack.cluster.tick(2)
    found = stack.cluster.objects.get(SHARED)
    assert found is None or (controller_of(found) and not found["metadata"].get("annotations"))
    return {name.removesuffix(".lab.test") for name in found["spec"]["dnsNames"]} if found else set()


def orders(stack):
    return stack.cluster.issuances.count(SHARED[1:])


@pytest.mark.parametrize(("moving", "spent"), [(NAMES[:1], 1), (NAMES[:2], 1), (NAMES, 0)])
def test_hosts_leave_with_one_order_and_return_with_one_more(moving, spent):
    stack = sharing(*moving)
    (foreseen,) = stack.preview()["public"].warnings
    all_in(stack.up(), "onListenerSet")
    assert f"place {len(stack.cluster.issuances) - orders(stack) + spent} ACME orders" in foreseen
    assert (names_at_rest(stack), orders(stack)) == (set(NAMES) - set(moving), spent)
    stack.attach("gateway")
    assert stack.preview()["public"].warnings == ["This run will place 1 ACME order (1 under lab.test)."] * spent
    all_in(stack.up(), "onGateway")
    assert (names_at_rest(stack), orders(stack)) == (set(NAMES), 2 * spent)


@pytest.mark.parametrize("cluster", [FakeCluster, FakeShimCluster])
def test_cert_manager_sees_each_copy_before_its_certificate_so_nothing_is_issued_either_way(cluster):
    layout = Layout()
    layout.app("shop")
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    if cluster is FakeShimCluster:
        layout.add(acme_issuer({"dns01": {}}))
        layout.objects.remove(layout.find("Certificate", "shop-cert"))
    stack = stack_of(layout, cluster=cluster) if cluster is FakeShimCluster else layout.stack()
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    if (old := ("Secret", "gateway", "shop-tls")) in stack.cluster.objects:
        stack.cluster.delete(old)  # As when its Certificate owns it.
    stack.destroy()
    stack.cluster.settle()
    made = [write.kind.name for write in stack.writes if isinstance(write, Create)]
    assert (made[:2], stack.cluster.issuances) == (["Secret", "Certificate"], [])


@pytest.mark.parametrize("seed", range(6))
def test_hosts_that_return_to_one_collected_secret_do_not_write_over_each_others_copy(seed):
    stack = sharing(*NAMES, seed=seed)
    all_in(stack.up(), "onListenerSet")
    assert names_at_rest(stack) == set()
    stack.cluster.delete(("Secret", *SHARED[1:]))
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")
    assert [type(write) for write in stack.writes if key_of(write.obj) == ("Secret", *SHARED[1:])] == [Create]
    assert names_at_rest(stack) == set(NAMES)


def test_a_wildcard_that_stands_in_for_a_collected_secret_is_not_asked_for():
    layout = Layout()
    layout.add(acme_issuer({"dns01": {}}))
    layout.app("shop")
    layout.objects.remove(layout.find("Certificate", "shop-cert"))
    layout.add(manifests.certificate("shop", "wild", "wild", "*.lab.test", privateKey={"algorithm": "ECDSA"}))
    layout.config["apps"]["shop"]["certificate"] = {"secretName": "wild"}
    stack = stack_of(layout, cluster=FakeShimCluster)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.settle()
    stack.cluster.delete(("Secret", "gateway", "shop-tls"))
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")
    asked = {tuple(write.obj["spec"]["dnsNames"]) for write in stack.writes if write.kind.name == "Certificate"}
    assert asked == {("shop.lab.test",)}


@pytest.mark.parametrize("seed", range(4))
def test_hosts_that_left_one_by_one_return_wherever_runs_die(seed):
    random = Random(seed)
    stack = sharing(*NAMES[: 2 + seed % 2], seed=seed)
    stack.gateway["waveSize"] = 1
    for run in (stack.up, stack.destroy):
        for _ in range(4):
            with suppress(Killed):
                run(die_after=random.randint(1, 9))
            stack.cluster.tick(random.choice([0.1, 6]))
        run()
        left = names_at_rest(stack)
    assert (left, stack.timed_out) == (set(NAMES), False)


def test_a_rollback_waits_for_no_issuer():
    stack = sharing("shop")
    cluster, usual = stack.cluster, stack.cluster.answer

    def answer(probe):
        moved = isinstance(probe, HttpsProbe) and cluster.envoy.chain(443, "shop.lab.test").certificate != before
        return replace(usual(probe), status=403) if moved else usual(probe)

    before, cluster.answer = cluster.envoy.chain(443, "shop.lab.test").certificate, answer
    assert outcomes(stack.up()) == {"shop": "ProbeWorse"}
    assert (names_at_rest(stack), orders(stack)) == (set(NAMES), 0)
    assert ("ListenerSet", "shop", "shop.lab.test") not in cluster.objects


def test_a_name_that_the_issuer_refuses_does_not_stay_in_the_way_of_the_others_renewal():
    stack = sharing("shop")
    stack.up()
    names_at_rest(stack)
    stack.cluster.refused = {"shop.lab.test"}
    stack.attach("gateway")
    assert outcomes(stack.up()) == {"shop": "CertificateFailed"}
    assert names_at_rest(stack) == {"blog", "wiki"}
    stack.cluster.refused = set()
    all_in(stack.up(), "onGateway")


def test_by_commit_the_listener_is_offered_only_once_the_certificate_has_its_name():
    """The shim copies the Gateway's labels, and with them the marks of its reconciler."""
    stack = sharing("shop", labels={"kustomize.toolkit.fluxcd.io/name": "apps"})
    git = FakeGit(stack.cluster)
    all_in(converge(stack, git)[0], "onListenerSet")
    assert names_at_rest(stack) == {"blog", "wiki"}
    stack.attach("gateway")
    reports, merges = converge(stack, git)
    assert (outcomes(reports), merges, names_at_rest(stack)) == ({"shop": "onGateway"}, 3, set(NAMES))


def test_tls_that_was_disabled_comes_back():
    stack = sharing("shop")
    stack.cluster.on_write = stack.cluster.on_configure = lambda: None
    entry = stack.apps["shop"]
    stack.apps["shop"] = {key: entry[key] for key in entry.keys() - {"certificate"}} | {"tls": "disabled"}
    all_in(stack.up(), "disabled")
    assert names_at_rest(stack) == {"blog", "wiki"}
    stack.apps["shop"] = entry | {"attach": "gateway"}
    all_in(stack.up(), "onGateway")
    assert names_at_rest(stack) == set(NAMES)
