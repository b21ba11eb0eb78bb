"""The next renewal is proven before the switch, and watched after it."""

from datetime import timedelta

import pytest

from certshift.acme.solvers import PARENT_KIND, PARENT_NAME, PARENT_NAMESPACE
from certshift.kube.kinds import Kind
from certshift_lab import manifests
from tests.support.fake_acme import acme_issuer, cert_manager_crd, http01, stack_of
from tests.support.journeys import specs
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic

NEW = ("Certificate", "shop", "shop.lab.test-listener-tls")
SAME = {"namespaces": {"from": "Same"}}


def rehearsed(stack):
    return any(write.obj["metadata"]["name"].startswith("certshift-challenge") for write in stack.writes)


@pytest.mark.parametrize("redirected", [None, [], ["shop.lab.test"]])
def test_the_rehearsal_takes_no_request_from_the_hosts_own_routes_and_leaves_nothing(layout, redirected):
    layout.add(acme_issuer(http01(layout.ref("http"))))
    if redirected is not None:
        layout.redirect(layout.home, "redirect", redirected)
    stack = stack_of(layout, lag=1)
    start = specs(stack.cluster)
    Traffic(layout, stack.cluster)
    with pytest.raises(Killed):
        stack.up(die_after=1)
    assert rehearsed(stack)
    all_in(stack.up(), "onListenerSet")
    assert stack.cluster.issuances == []
    stack.destroy()
    assert specs(stack.cluster) == start


def test_a_solver_that_is_chosen_by_label_is_still_chosen(layout):
    elsewhere = http01({"name": "other", "namespace": "other"}, selector={"dnsZones": ["other.test"]})
    layout.add(acme_issuer(elsewhere, {"selector": {"matchLabels": {"solver": "dns"}}, "dns01": {}}))
    layout.find("Certificate", "shop-cert")["metadata"]["labels"] = {"solver": "dns"}
    stack = stack_of(layout)
    report = stack.up()["shop"]
    assert (report["state"], report.get("warnings"), rehearsed(stack)) == ("onListenerSet", None, False)
    stack.apps["shop"]["certificate"]["certManager"]["labels"] = {"solver": ""}
    assert "none of its solvers is chosen" in stack.up()["shop"]["message"]
    assert stack.cluster.objects[NEW]["metadata"]["labels"]["solver"] == "dns"


@pytest.mark.parametrize("by_annotation", [False, True])
def test_a_parent_with_no_namespace_is_mended_where_cert_manager_allows_it(layout, by_annotation):
    layout.add(acme_issuer(http01() if by_annotation else http01({"name": "shared"})))
    if by_annotation:
        layout.find("Certificate", "shop-cert")["metadata"]["annotations"] = {
            PARENT_KIND: "Gateway",
            PARENT_NAME: "shared",
        }
    stack = stack_of(layout)
    assert "would name Gateway shop/shared" in stack.up()["shop"]["message"]
    assert stack.writes == []
    stack.cluster.store(cert_manager_crd())
    all_in(stack.up(), "onListenerSet")
    assert rehearsed(stack)
    assert stack.cluster.objects[NEW]["metadata"]["annotations"][PARENT_NAMESPACE] == "gateway"


def test_a_closed_port_80_is_passed_by_its_redirect_unless_an_order_must_come_first(layout):
    layout.add(acme_issuer(http01(layout.ref("http"))))
    layout.add(cert_manager_crd())
    layout.listeners[0]["allowedRoutes"] = SAME
    assert "does not allow that namespace's routes" in stack_of(layout).up()["shop"]["message"]
    layout.redirect(layout.home, "redirect", [])
    stack = stack_of(layout)
    stack.apps["shop"]["certificate"]["certManager"]["privateKey"] = {"algorithm": "RSA"}
    assert outcomes(stack.up()) == {"shop": "RenewalWouldFail"}
    del stack.apps["shop"]["certificate"]["certManager"]["privateKey"]
    all_in(stack.up(), "onListenerSet")
    assert rehearsed(stack)
    assert stack.cluster.objects[NEW]["metadata"]["annotations"][PARENT_KIND] == "ListenerSet"


def test_a_policy_that_refuses_the_challenge_holds_the_app_before_any_order(layout):
    layout.add(acme_issuer(http01(layout.ref("http"))))
    office = {"action": "Allow", "principal": {"clientCIDRs": ["192.0.2.0/24"]}}
    layout.deny_listener("http")["spec"]["authorization"]["rules"] = [office]
    stack = stack_of(layout)
    start = specs(stack.cluster)
    assert "answers 403 to /.well-known/acme-challenge/" in stack.up()["shop"]["message"]
    assert specs(stack.cluster) == start


@pytest.mark.parametrize("fault", ["policy", "own port 80"])
def test_a_renewal_that_is_bound_to_fail_is_reported_and_keeps_the_old_certificate(layout, fault):
    layout.add(acme_issuer(http01(layout.ref("http"))))
    stack = stack_of(layout)
    all_in(stack.up(), "onListenerSet")
    if fault == "policy":
        stack.cluster.store(manifests.deny_all(layout.home, "deny", "Gateway", "shared", "http"))
    else:
        listener = manifests.http_listener() | {"hostname": "shop.lab.test"}
        stack.cluster.store(manifests.listener_set("shop", "plain", layout.ref(), listener))
    stack.cluster.settle()
    stack.cluster.now += timedelta(days=8)
    assert stack.preview()["shop"].step.reason == "RenewalWouldFail"
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "RenewalWouldFail"}, [])


BY_INGRESS = {"http01": {"ingress": {}}}


@pytest.mark.parametrize(
    ("port_80", "outcome"),
    [
        ("unrouted", "RenewalWouldFail"),
        ("redirected", "RenewalWouldFail"),
        ("the app's", "RenewalWouldFail"),
        ("passed on", "RenewalUnproven"),
        ("elsewhere", "RenewalUnproven"),
    ],
)
def test_a_solver_that_uses_an_ingress_holds_the_app_unless_its_certificate_stays(layout, port_80, outcome):
    layout.add(acme_issuer(BY_INGRESS))
    if port_80 == "redirected":
        layout.redirect(layout.home, "redirect", [])
    elif port_80 == "elsewhere":
        layout.listeners[0]["hostname"] = "other.test"
    elif port_80 != "unrouted":
        layout.route("shop" if port_80 == "the app's" else layout.home, "plain", [], [layout.ref("http")])
    stack = stack_of(layout)
    assert (outcomes(stack.up()), stack.writes) == ({"shop": outcome}, [])
    stack.apps["shop"]["certificate"] = {"secretName": "shop-tls", "namespace": layout.home}
    all_in(stack.up(), "onListenerSet")


def test_a_first_order_proves_a_solver_that_uses_an_ingress_until_its_route_goes(layout):
    layout.add(acme_issuer(BY_INGRESS))
    layout.route(layout.home, "to-nginx", [], [layout.ref("http")], path="/.well-known/acme-challenge")
    layout.config["apps"]["shop"] |= {"hostname": "new.lab.test", "service": {"name": "shop"}}
    stack = stack_of(layout)
    all_in(stack.up(), "onListenerSet")
    assert len(stack.cluster.issuances) == 1
    stack.cluster.delete(("HTTPRoute", layout.home, "to-nginx"))
    assert "answers through an Ingress" in stack.preview()["shop"].step.message


@pytest.mark.parametrize(("section", "outcome"), [("http", "onListenerSet"), ("tls-shop", "RenewalWouldFail")])
def test_a_certificate_that_stays_must_not_lose_its_challenge_with_the_listener(layout, section, outcome):
    layout.add(acme_issuer(http01({"name": "shared", "sectionName": section})))
    layout.listeners[0]["allowedRoutes"] = SAME
    layout.redirect(layout.home, "redirect", [])
    layout.config["apps"]["shop"]["certificate"] = {"secretName": "shop-tls", "namespace": layout.home}
    assert outcomes(stack_of(layout).up()) == {"shop": outcome}


def test_an_external_issuer_that_has_no_status_is_asked(layout):
    kind = Kind("adcs.example.test/v1", "ClusterAdcsIssuer", "clusteradcsissuers", namespaced=False)
    layout.add(manifests.manifest(kind.api_version, kind.name, None, "lab-ca-2", spec={}))
    layout.config["issuers"]["lab"] = {"existing": {"group": kind.group, "kind": kind.name, "name": "lab-ca-2"}}
    stack = stack_of(layout)
    stack.kinds = [*stack.kinds, kind]
    all_in(stack.up(), "onListenerSet")
    assert stack.cluster.objects[NEW]["spec"]["issuerRef"]["group"] == kind.group
