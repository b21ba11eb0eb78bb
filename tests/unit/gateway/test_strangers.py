"""Another's broken object or refused write holds only the entries that it touches."""

import pytest

from certshift.gateway.spec.records import RouteRecord
from certshift.kube.client import FailingError, RefusedError
from certshift_lab import manifests
from tests.support.moves import GATEWAY, SET, SHARED_HOST, layout_of, moved, on_wildcard
from tests.support.scene import all_in, outcomes


@pytest.mark.parametrize("stuck", [["shop"], ["wiki"], ["shop", "docs"]])
def test_a_refusal_to_remove_some_listeners_holds_only_their_apps(stuck):
    names = ("shop", "blog", "wiki", "docs", "news")
    stack = layout_of(*names).stack()

    def admission(write):
        listeners = write.changes["spec"].get("listeners") if write.kind.name == "Gateway" else None
        if listeners and not {f"tls-{name}" for name in stuck} <= {each["name"] for each in listeners}:
            raise RefusedError(422, "that listener must stay")

    stack.admission = admission
    assert outcomes(stack.up()) == {name: "WriteRefused" if name in stuck else "onListenerSet" for name in names}


def test_a_webhook_that_is_down_is_named_long_before_the_timeout():
    stack = layout_of("shop", "blog").stack()

    def admission(write):
        if (write.kind.name, write.obj["metadata"]["namespace"]) == ("Certificate", "shop"):
            raise FailingError('failed calling webhook "down.lab.test"')

    stack.admission = admission
    reports = stack.up()
    assert (outcomes(reports), stack.timed_out) == ({"shop": "WriteRefused", "blog": "onListenerSet"}, False)
    assert "down.lab.test" in reports["shop"]["message"]


def test_a_webhook_that_defaults_a_field_causes_no_endless_writes():
    stack = layout_of("shop").stack()
    stack.cluster.mutate = lambda obj: (
        obj | {"spec": {"renewBefore": "720h"} | obj["spec"]} if obj["kind"] == "Certificate" else obj
    )
    report = stack.up()["shop"]
    assert len(stack.writes) < 20
    assert report["state"] == "onListenerSet" or "spec.renewBefore" in report["message"]


@pytest.mark.parametrize("text", ["{}", "not JSON", '{"version": 99}'])
def test_a_damaged_record_on_a_strangers_route_stops_nothing(text):
    layout = layout_of("shop")
    other = layout.route(layout.namespace("other"), "other", ["other.test"], [manifests.parent_ref("other", "theirs")])
    other["metadata"]["annotations"] = {"certshift.io/route": text}
    all_in(layout.stack().up(), "onListenerSet")


def test_a_damaged_record_on_a_set_holds_that_app_alone():
    stack = moved(layout_of("shop", "blog"))
    stack.cluster.patch(SET, {"metadata": {"annotations": {"certshift.io/move": "["}}})
    stack.attach("gateway")
    assert outcomes(stack.up()) == {"shop": "Unreadable", "blog": "onGateway"}
    assert SET in stack.cluster.objects


def test_a_damaged_record_on_the_gateway_holds_its_apps_with_no_write():
    stack = moved(layout_of("shop"))
    stack.cluster.patch(GATEWAY, {"metadata": {"annotations": {"certshift.io/gateway": "["}}})
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "Unreadable"}, [])


def test_the_same_host_in_mid_move_on_another_gateway_does_not_prolong_a_drain():
    layout, parents = on_wildcard(), [manifests.parent_ref("other", "theirs")]
    forms = {"hostnames": [SHARED_HOST], "parents": parents, "masked_hostnames": [], "masked_parents": parents}
    record = RouteRecord(stack="theirs", app="shop", hostname=SHARED_HOST, mask="fenced", **forms)
    layout.route(layout.namespace("other"), "other", [], parents)["metadata"]["annotations"] = record.annotations()
    assert moved(layout).cluster.objects[GATEWAY]["spec"]["listeners"] == layout.listeners
