"""What a move does not break today, but would later. A warning never holds the app."""

import pytest

from tests.support.envoy_model import NEW
from tests.support.layouts import WILDCARD, Layout


@pytest.fixture
def layout():
    layout = Layout()
    layout.app("first")
    layout.app("shop")
    del layout.config["apps"]["first"]
    return layout


def warnings_of(layout, name="shop", version=NEW):
    """At preview, after which the move must still go through."""
    stack = layout.stack(version)
    warnings = stack.preview()[name].warnings
    assert stack.up()["shop"]["state"] == "onListenerSet"
    return list(warnings)


def assert_one(warnings, words):
    assert [words in each for each in warnings] == ([True] if words else []), warnings


def managed_by(obj, manager, fields):
    obj["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": fields}}]


def test_a_plain_move_has_none(layout):
    assert warnings_of(layout) == []


def test_helm_gets_the_change_to_commit_before_and_after_the_move(layout):
    layout.find("HTTPRoute", "shop")["metadata"]["annotations"] = {"meta.helm.sh/release-name": "shop"}
    layout.config["apps"]["shop"]["ignoreOtherWriters"] = True
    words = '"kind": "ListenerSet", "name": "shop.lab.test", "namespace": "shop", "sectionName": "certshift"}]'
    assert_one(warnings_of(layout), words)
    assert_one(layout.stack().up()["shop"]["warnings"], "Helm manages HTTPRoute shop/shop, and would detach it again")


def test_kubectl_apply_gets_the_change_to_commit_before_and_after_the_move(layout):
    layout.find("HTTPRoute", "shop")["metadata"]["annotations"] = {
        "kubectl.kubernetes.io/last-applied-configuration": "{}"
    }
    words = "`kubectl apply` manages HTTPRoute shop/shop, and would detach it again. Commit this"
    assert_one(warnings_of(layout), words)
    assert_one(layout.stack().up()["shop"]["warnings"], words)


def test_an_overridden_writer_still_warns(layout):
    managed_by(layout.find("HTTPRoute", "shop"), "argocd-controller", {"f:parentRefs": {}})
    layout.config["apps"]["shop"]["ignoreOtherWriters"] = True
    assert_one(warnings_of(layout), "Argo CD manages HTTPRoute shop/shop")


@pytest.mark.parametrize(
    ("manager", "listener", "words"),
    [
        ("night-job", "tls-shop", "The field manager 'night-job' wrote listener tls-shop"),
        ("kubectl-client-side-apply", "tls-shop", "`kubectl apply` manages Gateway gateway/shared, and would undo"),
        ("kubectl-edit", "tls-shop", ""),
        ("night-job", "tls-first", ""),
    ],
)
def test_an_unknown_manager_of_the_listener(layout, manager, listener, words):
    managed_by(layout.gateway, manager, {"f:listeners": {f'k:{{"name":"{listener}"}}': {}}})
    assert_one(warnings_of(layout), words)


def test_the_first_listener_on_a_port_drains_it(layout):
    layout.listeners.reverse()
    assert_one(warnings_of(layout), "is the first on port 443, so removing it drains every connection")


def test_a_service_that_is_not_used(layout):
    layout.config["apps"]["shop"]["service"] = {"name": "shop"}
    assert_one(warnings_of(layout), "its `service` is not used")


def test_a_new_host_with_no_route(layout):
    layout.config["apps"]["shop"]["hostname"] = "new.lab.test"
    assert_one(warnings_of(layout), "No route serves new.lab.test yet")


def test_a_policy_copy_logs_users_out_and_outlives_its_original(layout):
    layout.deny_listener("tls-shop")["spec"]["oidc"] = {"clientSecret": {"name": "oidc"}}
    assert_one(warnings_of(layout), "has cookies of its own, so users must log in again")
    stack = layout.stack()
    assert "warnings" not in stack.up()["shop"]
    stack.cluster.delete(("SecurityPolicy", "gateway", "deny-tls-shop"))
    assert_one(stack.up()["shop"]["warnings"], "has no original any more, and still applies")
    assert stack.cluster.model().request(443, "shop.lab.test", "shop.lab.test").status == 403


def test_an_old_certificate_that_another_tool_keeps_is_not_retired(layout):
    layout.find("Certificate", "shop-cert")["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "tls"}
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    stack = layout.stack()
    assert_one(stack.up()["shop"]["warnings"], "Certificate gateway/shop-cert is no longer used but still renews. Flux")
    assert ("Certificate", "gateway", "shop-cert") in stack.cluster.objects


def test_preview_names_the_hosts_that_a_shared_listener_drains():
    layout = Layout()
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    for name in ("shop", "blog"):
        layout.app(name, on="https")
    preview = layout.stack().preview()["shop"].preview
    assert "for 60s, which drains its other hosts' connections too (blog.shared.lab.test)" in preview
