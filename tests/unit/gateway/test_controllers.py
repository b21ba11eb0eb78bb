"""Which controller serves the Gateway, and what follows from its version."""

import pytest

from certshift_lab import manifests
from tests.support.envoy_model import NEW, OLD
from tests.support.layouts import WILDCARD, Layout
from tests.support.moves import layout_of, moved
from tests.support.scene import all_in, outcomes

CONTROL_PLANE = {"control-plane": "envoy-gateway"}


def with_class(controller):
    layout = layout_of("shop")
    spec = {"controllerName": controller}
    layout.add(manifests.manifest(*manifests.GATEWAY_CLASS, None, manifests.CLASS_NAME, spec=spec))
    return layout


def test_an_untested_controller_moves_apps_once_the_stack_file_accepts_it():
    stack = with_class("cilium.io/gateway-controller").stack()
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "UntestedController"}, [])
    stack.gateway["allowUntestedController"] = True
    all_in(stack.up(), "onListenerSet")


def test_a_second_envoy_gateway_is_known_under_its_own_name():
    moved(with_class("gateway.envoyproxy.io/internal"))


@pytest.mark.parametrize(
    ("gateway", "sidecar", "outcome"),
    [("v1.9.1", "log-shipper:1.4.2", "onListenerSet"), ("v1.8.0", "kube-rbac-proxy:v0.18.0", "ControllerTooOld")],
)
def test_a_sidecars_tag_is_not_the_controllers_version(gateway, sidecar, outcome):
    layout = layout_of("shop")
    layout.deployment("envoy-gateway", f"envoyproxy/gateway:{gateway}", labels=CONTROL_PLANE)
    layout.find("Deployment", "envoy-gateway")["spec"]["template"]["spec"]["containers"].append({"image": sidecar})
    assert outcomes(layout.stack().up()) == {"shop": outcome}


def test_an_older_install_that_serves_other_gateways_holds_nothing():
    layout = layout_of("shop")
    layout.deployment("old", "envoyproxy/gateway:v1.6.0", labels=CONTROL_PLANE)
    layout.find("Deployment", "old")["metadata"]["namespace"] = layout.namespace("legacy")
    layout.deployment("new", "envoyproxy/gateway:v1.9.1", labels=CONTROL_PLANE)
    owning = "gateway.envoyproxy.io/owning-gateway"
    labels = {f"{owning}-namespace": "gateway", f"{owning}-name": "shared"}
    layout.deployment(
        "proxy", "envoyproxy/envoy:v1.37.0", labels=labels | {"app.kubernetes.io/managed-by": "envoy-gateway"}
    )
    moved(layout)


@pytest.mark.parametrize(
    ("version", "tag", "watched"),
    [(OLD, "v1.8.3", True), (OLD, None, True), (OLD, "v1.8.4", False), (NEW, None, False)],
)
def test_a_version_that_misses_renewals_is_made_to_watch_the_secret(version, tag, watched):
    layout = layout_of("shop")
    if tag:
        layout.deployment("envoy-gateway", f"envoyproxy/gateway:{tag}", labels=CONTROL_PLANE)
    stack, policy = moved(layout, version), ("ClientTrafficPolicy", "shop", "shop.lab.test-renewals")
    assert (policy in stack.cluster.objects) == watched
    stack.destroy()
    assert policy not in stack.cluster.objects


def test_a_move_does_not_cost_a_neighbour_http2():
    """Envoy Gateway pairs overlapping listeners in order, so `shop` shields `rpc` from the wildcard."""
    layout = Layout()
    layout.app("shop", domain="shared.lab.test")
    rpc = layout.app("rpc", domain="shared.lab.test")
    del layout.config["apps"]["rpc"]
    layout.shared_listener(WILDCARD)
    stack = layout.stack()
    assert stack.cluster.envoy.alpn(stack.cluster.envoy.chain(443, rpc.hostname)) == "h2"
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "Http2WouldBeLost"}, [])
