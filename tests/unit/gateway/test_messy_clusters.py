"""A few of the scenarios that `make soak` plays, and what they have found."""

from tests.support.envoy_model import NEW, OLD
from tests.support.messy.clusters import controller
from tests.support.moves import HOST, layout_of, moved
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic


def test_where_no_rewrite_is_safe_only_a_controller_that_needs_none_moves_the_host():
    for version, outcome in ((NEW, "onListenerSet"), ("1.9.0", "NoSafeOrder"), (OLD, "NoSafeOrder")):
        layout = layout_of("shop")
        layout.allow_listeners("All")
        layout.route("shop", "canary", [HOST], [layout.ref()], canary=True)
        layout.add(controller(version))
        stack = layout.stack(NEW if version == NEW else OLD, lag=1)
        Traffic(layout, stack.cluster)
        assert outcomes(stack.up()) == {"shop": outcome}
        stack.destroy()


def test_going_back_to_a_shared_certificate_is_held_until_the_loss_of_http2_is_accepted():
    layout = layout_of("shop", "blog")
    layout.find("Certificate", "shop-cert")["spec"]["dnsNames"].append("blog.lab.test")
    layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "shop-tls"
    stack = moved(layout)
    stack.attach("gateway")
    assert (set(outcomes(stack.up()).values()), stack.writes) == ({"Http2WouldBeLost"}, [])
    for entry in stack.apps.values():
        entry["allowHttp1"] = True
    all_in(stack.up(), "onGateway")
