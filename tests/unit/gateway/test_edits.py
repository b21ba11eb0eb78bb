"""Edits of a stack file whose apps have moved, meant or not."""

import pytest

from tests.support.journeys import specs
from tests.support.layouts import Layout
from tests.support.moves import HOST, layout_of, reply
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic

NEW_HOST = "new.lab.test"


def moved():
    layout = Layout()
    layout.app("shop")
    layout.namespace("other")
    stack = layout.stack(lag=1)
    start = specs(stack.cluster)
    Traffic(layout, stack.cluster)
    stack.up()
    stack.cluster.settle()
    return stack, start


def test_preview_of_a_new_namespace_says_what_up_does():
    stack, _ = moved()
    stack.apps["shop"]["namespace"] = "other"
    foreseen = stack.preview()["shop"]
    assert foreseen.pending
    assert "will move shop.lab.test to ListenerSet other/shop.lab.test" in foreseen.preview
    assert stack.up()["shop"]["listenerSet"] == "other/shop.lab.test"


@pytest.mark.parametrize(
    ("section", "key", "field", "reason"),
    [("gateways", "public", "name", "GatewayNotFound"), ("apps", "shop", "namespace", "NamespaceNotFound")],
)
def test_a_typo_fails_no_request_and_leaves_the_gateway_as_it_first_was(section, key, field, reason):
    stack, start = moved()
    stack.config[section][key][field] = "typo"
    assert outcomes(stack.up()) == {"shop": reason}
    stack.cluster.settle()
    assert specs(stack.cluster) == start


def test_a_further_hostname_changes_the_certificate_only_with_a_way_back():
    layout = layout_of("shop")
    layout.keep_http2()
    stack = layout.stack(lag=1)
    stack.up()
    stack.apps["shop"]["extraHostnames"] = ["www.lab.test"]
    stack.log.clear()
    all_in(stack.up(), "onListenerSet")
    steps = [line.split()[2] for line in stack.log if line.startswith("apps.shop: Act")]
    assert steps.index("SecretChanged:") < steps.index("Tidied:")
    assert reply(stack, HOST).status == 200


def test_a_namespace_is_withdrawn_with_its_last_set_although_another_app_stays_there():
    layout = layout_of("shop")
    layout.app("blog", "shop")
    layout.config["apps"]["blog"]["attach"] = "gateway"
    layout.config["apps"]["shop"] |= {"hostname": NEW_HOST, "service": {"name": "new"}}
    stack = layout.stack()
    stack.up()
    del stack.apps["shop"]
    stack.config["allowDelete"] = ["apps.shop"]
    stack.up()
    assert (outcomes(stack.up()), stack.writes) == ({"blog": "onGateway"}, [])
