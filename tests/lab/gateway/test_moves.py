"""The plain move, forward and back, under load."""

import pytest

from certshift.engine.run import CannotRemoveError
from certshift_lab import manifests
from certshift_lab.manifests import CERTIFICATE, GATEWAY, HTTP_ROUTE, LISTENER_SET, SECRET
from certshift_lab.site import gateway_address
from certshift_lab.waiting import until
from tests.support.scene import Scene, all_in, outcomes

REQUEST = ("cert-manager.io/v1", "CertificateRequest")


@pytest.mark.both_gateways
def test_ten_moves_forward_and_back_fail_no_request(site):
    apps = site.add_apps("grafana", "wiki")
    scene = Scene(site, apps)
    start = scene.snapshot()
    with site.load(*apps) as load:
        for _ in range(10):
            scene.attach("listenerSet")
            all_in(scene.up(), "onListenerSet")
            assert site.listeners() == ["http", "tls-bystander"]
            scene.attach("gateway")
            all_in(scene.up(), "onGateway")
            assert scene.snapshot() == start
    print(f"sent {load.sent}, failed {load.failed}")
    assert load.failed == 0, load
    scene.assert_at_rest()


def test_one_write_switches_all_apps_and_only_the_parent_changes(site):
    first, stays, last = apps = site.add_apps("first", "stays", "last")
    scene = Scene(site, [first, last])
    before = scene.route(first)
    serial = site.request(first.hostname).serial
    with site.load(*apps) as load:
        reports = scene.up()
    assert load.failed == 0, load
    assert [each["probed"] for each in reports.values()] == [True, True]
    switches = [write for write in scene.writes_to("Gateway") if "listeners" in write.changes["spec"]]
    assert len({repr(write.changes) for write in switches}) == 1
    assert site.listeners() == ["http", "tls-bystander", stays.listener]
    selector = site.gateway()["spec"]["allowedListeners"]["namespaces"]["selector"]
    assert sorted(selector["matchExpressions"][0]["values"]) == sorted([first.namespace, last.namespace])
    after = scene.route(first)
    parent = manifests.parent_ref(first.namespace, first.hostname, "certshift", "ListenerSet")
    assert after["spec"] == before["spec"] | {"parentRefs": [parent]}
    assert after["metadata"].get("annotations") == before["metadata"].get("annotations")
    assert site.request(first.hostname).serial == serial
    assert site.kube.list(*REQUEST, first.namespace) == []
    events = {
        event["reason"] for ns in (first.namespace, site.namespace) for event in site.kube.list("v1", "Event", ns)
    }
    assert {"CertificateKept", "NamespaceAdmitted", "RoutesPrepared", "ListenerRemoved", "Moved"} <= events
    scene.assert_at_rest()


def test_renaming_keys_writes_nothing(site):
    (app,) = site.add_apps("app")
    scene = Scene(site, [app])
    scene.up()
    scene.config["gateways"] = {"edge": scene.gateway}
    scene.config["apps"] = {"renamed": scene.apps["app"] | {"gateway": "edge"}}
    assert outcomes(scene.up()) == {"renamed": "onListenerSet"}
    assert scene.client.writes == []


def test_a_new_app_is_served_and_deleted_only_when_allowed(site):
    moved, new = *site.add_apps("moved"), site.name_app("new")
    site.add_backend(new.namespace, new.service)
    scene = Scene(site, [moved])
    start = scene.snapshot()
    scene.add(new, service={"name": new.service, "port": 80})
    all_in(scene.up(), "onListenerSet")
    assert site.request(new.hostname).body == new.body
    scene.assert_at_rest()
    with site.load(moved, new) as load, pytest.raises(CannotRemoveError, match=r"apps\.new .*allowDelete"):
        scene.destroy()
    assert (load.failed, scene.client.writes) == (0, [])
    scene.config["allowDelete"] = ["new"]
    scene.up()
    with site.load(moved) as load:
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start


def test_an_owner_takes_the_certificate_and_the_set_with_it(site):
    app = site.name_app("owned")
    site.add_backend(app.namespace, app.service)
    scene = Scene(site)
    scene.add(app, service={"name": app.service}, owner={"apiVersion": "v1", "kind": "ConfigMap", "name": "owner"})
    assert outcomes(scene.up()) == {"owned": "OwnerNotFound"}
    site.kube.apply(manifests.manifest("v1", "ConfigMap", app.namespace, "owner"))
    all_in(scene.up(), "onListenerSet")
    scene.assert_at_rest()
    site.kube.delete("v1", "ConfigMap", app.namespace, "owner")
    kinds = (LISTENER_SET, CERTIFICATE, SECRET, HTTP_ROUTE)
    until(lambda: not any(site.kube.list(*kind, app.namespace) for kind in kinds), "the app's objects to be collected")


def test_a_gateway_made_by_the_stack_serves_a_new_app(site):
    app = site.name_app("fresh")
    site.add_backend(app.namespace, app.service)
    scene = Scene(site)
    scene.gateway.update(name="made", create={"className": manifests.CLASS_NAME})
    scene.add(app, service={"name": app.service})
    reports = scene.up()
    all_in(reports, "onListenerSet")
    assert reports["fresh"]["probed"]
    assert gateway_address(site.lab, site.namespace, "made") != site.address
    scene.assert_at_rest()
    scene.config["allowDelete"] = ["apps.fresh"]
    scene.up()
    with pytest.raises(CannotRemoveError, match=r"gateways\.public .*allowDelete"):
        scene.destroy()
    assert scene.client.writes == []
    scene.config["allowDelete"].append("gateways.public")
    scene.up()
    scene.destroy()
    assert site.kube.get(*GATEWAY, site.namespace, "made") is None
