"""Other sets, other stacks, other writers, and a Gateway at its limits."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from certshift.engine.run import CannotRemoveError
from certshift.probes.https import HttpsProbe
from certshift_lab import manifests
from certshift_lab.manifests import GATEWAY, HTTP_ROUTE, LISTENER_SET, NAMESPACE
from certshift_lab.waiting import until
from tests.support.scene import Scene, all_in, outcomes


def patch_gateway(site, **spec):
    site.kube.patch(*GATEWAY, site.namespace, site.name, {"spec": spec})


def foreign_set(site, namespace, hostname):
    site.add_certificate("foreign", "foreign-tls", hostname, namespace=namespace)
    listener = manifests.https_listener("web", hostname, "foreign-tls")
    site.kube.apply(manifests.listener_set(namespace, "foreign", site.parent_ref(), listener))


@pytest.mark.both_gateways
def test_a_dormant_set_stays_asleep_and_an_existing_admission_is_kept(site):
    sleepy, good = apps = site.add_apps("sleepy", "good")
    patch_gateway(site, allowedListeners={"namespaces": {"from": "Same"}})
    foreign_set(site, sleepy.namespace, site.bystander.hostname)
    scene = Scene(site, apps)
    start = scene.snapshot()
    with site.load(*apps) as load:
        reports = scene.up()
        assert outcomes(reports) == {"sleepy": "DormantSet", "good": "onListenerSet"}
        assert (
            f"ListenerSet {sleepy.namespace}/foreign, which claims bystander.lab.test" in reports["sleepy"]["message"]
        )
        rule = site.gateway()["spec"]["allowedListeners"]["namespaces"]["selector"]["matchExpressions"][0]
        assert rule["values"] == [site.namespace, good.namespace]
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start


def test_a_label_selector_is_left_alone_and_a_rival_set_holds_the_app(site):
    labelled, unlabelled, rivalled = apps = site.add_apps("labelled", "unlabelled", "rivalled")
    allowed = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"sets": "yes"}}}}
    patch_gateway(site, allowedListeners=allowed)
    for app in (labelled, rivalled):
        site.kube.patch(*NAMESPACE, None, app.namespace, {"metadata": {"labels": {"sets": "yes"}}})
    foreign_set(site, rivalled.namespace, rivalled.hostname)
    scene = Scene(site, apps)
    with site.load(labelled, unlabelled) as load:
        reports = scene.up()
    assert load.failed == 0, load
    assert outcomes(reports) == {"labelled": "onListenerSet", "unlabelled": "NotAllowed", "rivalled": "HostClaimed"}
    assert site.gateway()["spec"]["allowedListeners"] == allowed


def test_the_last_listener_stays_and_a_full_gateway_fails_before_any_write(site):
    (app,) = site.add_apps("app")
    site.remove_listener("http")
    scene = Scene(site, [app, site.bystander])
    with site.load(app) as load:
        assert outcomes(scene.up()) == {"app": "onListenerSet", "bystander": "LastListener"}
        site.add_listener(*(manifests.http_listener(f"filler-{n}") | {"hostname": f"f{n}.lab.test"} for n in range(63)))
        with pytest.raises(CannotRemoveError, match=r"apps\.app .*GatewayFull"):
            scene.destroy()
        assert scene.client.writes == []
        scene.attach("gateway")
        assert outcomes(scene.up()) == {"app": "GatewayFull", "bystander": "onGateway"}
        site.remove_listener("filler-0")
        all_in(scene.up(), "onGateway")
    assert load.failed == 0, load


def test_a_hostname_edit_puts_the_old_host_back(site):
    (app,) = site.add_apps("app")
    scene = Scene(site, [app])
    with site.load(app) as load:
        scene.up()
        scene.apps["app"]["hostname"] = "typo.lab.test"
        assert "No route serves typo.lab.test yet" in scene.up()["app"]["warnings"][0]
        assert app.listener in site.listeners()
        scene.apps["app"]["hostname"] = app.hostname
        all_in(scene.up(), "onListenerSet")
    assert load.failed == 0, load
    assert [each["metadata"]["name"] for each in site.kube.list(*LISTENER_SET, app.namespace)] == [app.hostname]


@pytest.mark.both_gateways
def test_two_stacks_work_on_one_gateway_at_once(site):
    apps = [*site.add_apps("red", "blue"), *site.add_apps("left", "right", namespace=site.unique("both"))]
    scenes = [Scene(site, apps[::2], "one"), Scene(site, apps[1::2], "two")]
    start = scenes[0].snapshot()
    with site.load(*apps) as load, ThreadPoolExecutor() as pool:
        for reports in pool.map(Scene.up, scenes):
            all_in(reports, "onListenerSet")
        thief = Scene(site, apps[:1], "three")
        assert outcomes(thief.up()) == {"red": "NameTaken"}
        thief.destroy()
        assert thief.client.writes == []
        list(pool.map(Scene.destroy, scenes))
    assert load.failed == 0, load
    end = scenes[0].snapshot()
    assert end == start


def test_a_writer_that_would_undo_the_move_stops_it_until_overridden(site):
    argo, owned, helm = apps = site.add_apps("argo", "owned", "helm")
    route = manifests.http_route(
        argo.namespace, argo.route, argo.hostname, argo.service, site.parent_ref(argo.listener)
    )
    site.kube.apply(route, manager="argocd-controller")
    site.kube.apply(manifests.manifest("v1", "ConfigMap", owned.namespace, "app"))
    uid = site.kube.get("v1", "ConfigMap", owned.namespace, "app")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": uid, "controller": True}
    site.kube.patch(*HTTP_ROUTE, owned.namespace, owned.route, {"metadata": {"ownerReferences": [owner]}})
    by_helm = {"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}}
    site.kube.patch(*HTTP_ROUTE, helm.namespace, helm.route, by_helm)
    scene = Scene(site, apps)
    assert any("field manager 'lab'" in warning for warning in scene.preview()["helm"].warnings)
    with site.load(*apps) as load:
        reports = scene.up()
        assert outcomes(reports) == {"argo": "awaitingCommit", "owned": "OtherWriter", "helm": "awaitingCommit"}
        assert "(Argo CD)" in reports["argo"]["message"]
        assert '"kind": "ListenerSet", "name": "argo.lab.test"' in reports["argo"]["message"]
        assert '"kind": "ListenerSet", "name": "helm.lab.test"' in reports["helm"]["message"]
        scene.gateway["ignoreOtherWriters"] = True
        all_in(scene.up(), "onListenerSet")
    assert load.failed == 0, load


@pytest.mark.both_gateways
def test_a_renewal_is_served_on_every_version(site):
    (app,) = site.add_apps("app")
    scene = Scene(site, [app])
    all_in(scene.up(), "onListenerSet")
    probe = HttpsProbe(site.address, 443, app.hostname)
    first = probe.run().fingerprint
    # Any other change would make the controller read the Secret too, so this one must be alone.
    time.sleep(2)
    renewing = [
        {
            "type": "Issuing",
            "status": "True",
            "reason": "ManuallyTriggered",
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
    ]
    name = f"{app.hostname}-listener-tls"
    conditions = site.kube.get(*manifests.CERTIFICATE, app.namespace, name)["status"]["conditions"] + renewing
    site.kube.patch(
        *manifests.CERTIFICATE, app.namespace, name, {"status": {"conditions": conditions}}, subresource="status"
    )
    until(lambda: probe.run().fingerprint not in ("", first), "the renewed certificate", timeout=30)


def test_with_no_controller_or_no_baseline_the_app_stays_as_it_was(site, lab):
    (app,) = site.add_apps("app")
    scene = Scene(site, [app])
    route = scene.route(app)["spec"]
    scene.gateway["probe"]["address"] = "127.0.0.1:1"
    assert outcomes(scene.up()) == {"app": "NoBaseline"}
    assert scene.client.writes == []
    del scene.gateway["probe"]["address"]
    scene.config["timeout"] = "3s"
    lab.stop("envoy-gateway")
    try:
        with site.load(app) as load:
            report = scene.up()["app"]
    finally:
        lab.start("envoy-gateway")
        # If it starts after the Gateway is deleted, it never removes that Gateway's Envoy.
        site.add_apps("later")
    assert load.failed == 0, load
    assert (report["state"], "The timeout passed" in report["message"]) == ("held", True)
    assert (scene.route(app)["spec"], scene.listener_set(app)) == (route, None)
    assert app.listener in site.listeners()
    assert "allowedListeners" not in site.gateway()["spec"]
