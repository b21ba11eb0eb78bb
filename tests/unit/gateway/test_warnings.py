"""What a move does not break today, but would later. A warning never holds the app."""

import json

import pytest

from certshift.planning.writers import LAST_APPLIED
from tests.support.envoy_model import NEW
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import ROUTE, on_wildcard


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


def test_that_warning_outlasts_an_edit_by_hand_and_ends_once_the_file_is_applied(layout):
    stack = layout.stack()
    stack.up()
    moved = stack.cluster.objects[ROUTE]["spec"]
    managed_by(stack.cluster.objects[ROUTE], "kubectl-edit", {"f:parentRefs": {}})
    for spec, words in (({"parentRefs": [layout.ref("tls-shop")]}, "set spec.parentRefs to"), (moved, "")):
        stack.cluster.patch(ROUTE, {"metadata": {"annotations": {LAST_APPLIED: json.dumps({"spec": spec})}}})
        assert_one(stack.up()["shop"].get("warnings", []), words)


def test_an_overridden_writer_still_warns(layout):
    managed_by(layout.find("HTTPRoute", "shop"), "argocd-controller", {"f:parentRefs": {}})
    layout.config["apps"]["shop"]["ignoreOtherWriters"] = True
    assert_one(warnings_of(layout), "Argo CD manages HTTPRoute shop/shop")


@pytest.mark.parametrize(
    ("manager", "listener", "words"),
    [
        ("night-job", "tls-shop", "The field manager 'night-job' wrote listener tls-shop"),
        ("kubectl-client-side-apply", "tls-shop", "`kubectl apply` manages Gateway gateway/shared, and would undo"),
        ("Terraform", "tls-shop", "Terraform manages Gateway gateway/shared, and would undo"),
        ("kubectl-edit", "tls-shop", ""),
        ("edge-operator", "tls-first", ""),
        ("night-job", "tls-first", ""),
    ],
)
def test_an_unknown_manager_of_the_listener(layout, manager, listener, words):
    managed_by(layout.gateway, manager, {"f:listeners": {f'k:{{"name":"{listener}"}}': {}}})
    assert_one(warnings_of(layout), words)


@pytest.mark.parametrize("manager", ["manager", "edge-operator", "kube-controller", "fleetagent", "configsync.gke.io"])
@pytest.mark.parametrize("kind", ["Gateway", "HTTPRoute"])
def test_a_manager_that_reconciles_by_itself_is_a_hold_and_no_warning(layout, manager, kind):
    listener = {"f:listeners": {'k:{"name":"tls-shop"}': {}}}
    place = (layout.gateway, listener) if kind == "Gateway" else (layout.find(kind, "shop"), {"f:parentRefs": {}})
    managed_by(place[0], manager, place[1])
    stack = layout.stack()
    report = stack.up()["shop"]
    assert (report["reason"], f"{manager!r} writes {kind}" in report["message"]) == ("OtherWriter", True)
    assert stack.writes == []


def test_such_a_manager_of_another_field_holds_nothing_and_none_bars_the_way_back(layout):
    route = layout.find("HTTPRoute", "shop")
    managed_by(route, "rollouts-controller", {"f:rules": {}})
    stack = layout.stack()
    assert stack.up()["shop"]["state"] == "onListenerSet"
    managed_by(stack.cluster.objects[ROUTE], "manager", {"f:parentRefs": {}})
    stack.attach("gateway")
    assert stack.up()["shop"]["state"] == "onGateway"


def test_pulumi_gets_the_change_to_commit_after_the_move_too(layout):
    managed_by(layout.find("HTTPRoute", "shop"), "pulumi-kubernetes-5e2a", {"f:rules": {}})
    assert_one(layout.stack().up()["shop"]["warnings"], "Pulumi manages HTTPRoute shop/shop, and would detach it again")


def test_an_unknown_manager_of_a_route_on_a_shared_listener_gets_the_change():
    layout = on_wildcard()
    managed_by(layout.find("HTTPRoute", "shop"), "night-job", {"f:parentRefs": {}})
    assert_one(warnings_of(layout), "needs this change first: in HTTPRoute shop/shop, set spec.parentRefs to")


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
