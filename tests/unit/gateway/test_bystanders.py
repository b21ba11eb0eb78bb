"""An app that is held, slow or leaving costs the others nothing."""

import copy

import pytest

from certshift_lab import manifests
from tests.support.fake_stack import FakeStack
from tests.support.journeys import specs
from tests.support.layouts import Layout
from tests.support.scene import all_in, outcomes

HOST = "shop.lab.test"


def layout_of(*names):
    layout = Layout()
    for name in names:
        layout.app(name)
    return layout


def never_issue(stack, name):
    stuck = f"{name}.lab.test-listener-tls"
    stack.cluster.amend_status = lambda key, status: None if key[::2] == ("Certificate", stuck) else status


def assert_at_rest(stack):
    stack.cluster.settle()
    reports = stack.reports
    stack.up()
    assert (stack.writes, stack.reports) == ([], reports)


@pytest.mark.parametrize("timeout", ["24s", "10m"])
@pytest.mark.parametrize("wave_size", [None, 1])
def test_a_certificate_that_never_comes_blocks_no_other_app(timeout, wave_size):
    layout = layout_of("first", "slow", "shop", "blog")
    layout.config |= {"timeout": timeout, "waveSize": wave_size}
    stack = layout.stack()
    never_issue(stack, "slow")
    moved = dict.fromkeys(("first", "shop", "blog"), "onListenerSet")
    assert outcomes(stack.up()) == moved | {"slow": "CertificatePending"}


def test_an_app_whose_copy_is_never_adopted_leaves_its_namespace_unadmitted_and_its_route_untouched():
    stack = layout_of("slow").stack()
    before = stack.cluster.objects[stack.cluster.gateway]["spec"]
    never_issue(stack, "slow")
    assert outcomes(stack.up()) == {"slow": "CertificatePending"}
    kinds = [write.kind.name for write in stack.writes]
    assert kinds[:4] == ["Secret", "ConfigMap", "Gateway", "Certificate"] and "HTTPRoute" not in kinds
    assert stack.cluster.objects[stack.cluster.gateway]["spec"] == before


def test_nor_one_that_would_have_been_admitted_in_the_same_write():
    layout = Layout()
    for name in ("slow", "shop"):
        app = layout.app(name, "team", routed=False)
        layout.route("team", name, [app.hostname], [layout.ref("http"), layout.ref(app.listener)])
    stack = layout.stack()
    never_issue(stack, "slow")
    assert outcomes(stack.up()) == {"slow": "CertificatePending", "shop": "onListenerSet"}


def test_an_app_that_uses_up_the_time_does_not_fail_the_removal_of_another():
    stack = layout_of("slow", "shop").stack()
    slow = stack.apps.pop("slow")
    stack.up()
    stack.config["apps"] = {"slow": slow}
    never_issue(stack, "slow")
    assert outcomes(stack.up()) == {"slow": "CertificatePending"}
    assert ("Certificate", "shop", f"{HOST}-listener-tls") not in stack.cluster.objects


def with_second_gateway():
    """The host also has a listener and a route on the Gateway `inner`."""
    layout = layout_of("shop")
    listeners = manifests.http_listener(), manifests.https_listener("tls-shop", HOST, "shop-tls")
    layout.add(manifests.gateway(layout.home, "inner", *listeners))
    layout.route("shop", "inner", [HOST], [manifests.parent_ref(layout.home, "inner", "tls-shop")])
    layout.config["gateways"]["inner"] = {"namespace": layout.home, "name": "inner"}
    return layout


@pytest.mark.parametrize("at_once", [True, False])
def test_the_same_host_on_a_second_gateway_takes_nothing_from_the_first(at_once):
    stack = with_second_gateway().stack()
    inner = stack.cluster.objects["HTTPRoute", "shop", "inner"]["spec"]
    if not at_once:
        stack.up()
    stack.apps["inner"] = stack.apps["shop"] | {"gateway": "inner", "probe": {"statusOnly": True}}
    status = stack.cluster.objects[stack.cluster.gateway]["status"] | {"addresses": [{"value": "192.0.2.99"}]}
    stack.cluster.set_status(("Gateway", "gateway", "inner"), status)
    assert outcomes(stack.up()) == {"shop": "onListenerSet", "inner": "NameTaken"}
    del stack.apps["inner"]
    all_in(stack.up(), "onListenerSet")
    assert stack.cluster.objects["HTTPRoute", "shop", "inner"]["spec"] == inner
    assert stack.cluster.model().request(443, HOST, HOST).status == 200
    assert_at_rest(stack)


def test_a_second_stack_that_claims_a_moved_host_leaves_its_routes_alone():
    layout = Layout()
    layout.shared_listener()
    layout.route(layout.home, "landing", [], [layout.ref("https")])
    layout.app("shop")
    stack = layout.stack()
    all_in(stack.up(), "onListenerSet")
    before, second = specs(stack.cluster), FakeStack(stack.cluster, copy.deepcopy(stack.config), "second")
    assert outcomes(second.up()) == {"shop": "NameTaken"}
    second.destroy()
    assert specs(stack.cluster) == before


def applied_by_argo_cd(layout, operation, **fields):
    spec = {"f:listeners": {'k:{"name":"http"}': {}}} | {f"f:{name}": value for name, value in fields.items()}
    entry = {"manager": "argocd-controller", "operation": operation, "fieldsV1": {"f:spec": spec}}
    layout.gateway["metadata"]["managedFields"] = [entry]


@pytest.mark.parametrize(("source", "outcome"), [("Same", "awaitingCommit"), ("All", "onListenerSet")])
def test_a_writer_that_would_take_the_admission_back_makes_it_a_commit(source, outcome):
    layout = layout_of("shop")
    layout.allow_listeners(source)
    applied_by_argo_cd(layout, "Apply", allowedListeners={"f:namespaces": {"f:from": {}}})
    assert outcomes(layout.stack().up()) == {"shop": outcome}


@pytest.mark.parametrize("operation", ["Apply", "Update"])
def test_a_listener_is_not_restored_behind_the_back_of_git(operation):
    layout = layout_of("shop")
    layout.allow_listeners("All")
    applied_by_argo_cd(layout, operation)
    stack = layout.stack()
    all_in(stack.up(), "onListenerSet")
    stack.attach("gateway")
    assert outcomes(stack.up()) == {"shop": "awaitingCommit"}


def test_a_set_that_someone_deleted_is_made_again_and_its_routes_stay_guarded():
    layout = Layout()
    layout.shared_listener()
    layout.route(layout.home, "landing", [], [layout.ref("https")])
    layout.deny_listener(layout.app("shop").listener)
    stack = layout.stack()
    stack.up()
    stack.cluster.delete(("ListenerSet", "shop", HOST))
    stack.cluster.settle()
    all_in(stack.up(), "onListenerSet")
    assert stack.cluster.model().request(443, HOST, HOST).status == 403
