"""A copied Secret and its Certificate are two writes, and anything can happen between them."""

import copy
from contextlib import suppress

import pytest

from certshift_lab import manifests
from tests.support.fake_cluster import issued, tls_secret
from tests.support.layouts import Layout
from tests.support.moves import layout_of
from tests.support.runs import Killed
from tests.support.scene import all_in


@pytest.mark.parametrize("way", ["attach", "destroy"])
@pytest.mark.parametrize("die_after", [None, *range(1, 7)])
@pytest.mark.parametrize("put_back", [False, True])
def test_going_back_makes_the_retired_certificate_again(put_back, die_after, way):
    layout = layout_of("shop")
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    listeners, stack = copy.deepcopy(layout.listeners), layout.stack()
    cluster, old = stack.cluster, ("Certificate", "gateway", "shop-cert")
    spec = cluster.objects[old]["spec"]
    all_in(stack.up(), "onListenerSet")
    assert old not in cluster.objects
    if put_back:
        cluster.patch(cluster.gateway, {"spec": {"listeners": listeners}})
    cluster.settle()
    stack.attach("gateway")
    run = stack.up if way == "attach" else stack.destroy
    with suppress(Killed):
        run(die_after=die_after)
    cluster.tick(2)
    run()
    cluster.settle()
    assert (cluster.objects[old]["spec"], cluster.issuances) == (spec, [])


def test_no_certificate_is_made_for_a_secret_that_somebody_put_back_with_the_listener():
    layout = layout_of("shop")
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    listeners, stack = copy.deepcopy(layout.listeners), layout.stack()
    all_in(stack.up(), "onListenerSet")
    stack.cluster.store(tls_secret("gateway", "shop-tls", issued(("shop.lab.test",), 7)))
    stack.cluster.patch(stack.cluster.gateway, {"spec": {"listeners": listeners}})
    stack.cluster.settle()
    stack.destroy()
    assert ("Certificate", "gateway", "shop-cert") not in stack.cluster.objects


def test_two_hosts_return_to_a_certificate_that_was_deleted_with_its_secret():
    layout = Layout()
    layout.keep_http2()
    for name in ("shop", "blog"):
        layout.app(name)
        layout.objects.remove(layout.find("Certificate", f"{name}-cert"))
        layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "both-tls"
    layout.add(manifests.certificate(layout.home, "both", "both-tls", "shop.lab.test", "blog.lab.test"))
    stack = layout.stack()
    all_in(stack.up(), "onListenerSet")
    stack.cluster.delete(("Certificate", "gateway", "both"))
    stack.cluster.delete(("Secret", "gateway", "both-tls"))
    stack.cluster.settle()
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")
    assert sum(write.obj["metadata"]["name"] == "both-tls" for write in stack.writes) == 1


def test_a_copy_that_a_webhook_gives_an_owner_is_adopted():
    stack = layout_of("shop").stack()
    owners = {"ownerReferences": [{"apiVersion": "v1", "kind": "Namespace", "name": "shop", "uid": "shop"}]}
    stack.cluster.mutate = lambda obj: obj | {"metadata": obj["metadata"] | owners} if obj["kind"] == "Secret" else obj
    all_in(stack.up(), "onListenerSet")
    assert stack.cluster.issuances == []
