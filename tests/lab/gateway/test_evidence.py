"""What is said of a host is what the real Envoy was seen to do."""

import json

import pytest

from certshift_lab import manifests
from certshift_lab.waiting import until
from tests.support import runs
from tests.support.scene import Scene, all_in
from tests.support.shared_listener import keep_http2, share_listener
from tests.support.statuses import run_status, write_stack

CONFIRMED = "A real request confirmed it"


@pytest.mark.both_gateways
def test_a_host_that_has_lost_its_route_is_critical_and_is_mended(site, tmp_path):
    (app,) = site.add_apps("shop")
    scene = Scene(site, [app])
    assert CONFIRMED in scene.up()["shop"]["message"]
    assert [type(write).__name__ for write in scene.writes_to("HTTPRoute")].count("Create") == 1

    site.add_listener(site.listener_for(app))
    until(lambda: site.request(app.hostname).status == 404, "the old listener to win")
    done = run_status(site.lab.kubeconfig, write_stack(tmp_path, scene.config))
    assert (done.returncode, "critical: apps.shop (NotRouted)" in done.stdout) == (1, True), done.stdout
    assert CONFIRMED in scene.up()["shop"]["message"]

    site.kube.delete(*manifests.HTTP_ROUTE, app.namespace, app.route)
    until(lambda: site.request(app.hostname).status == 404, "the route to go")
    report = scene.up()["shop"]
    assert (report["probed"], "reaches no route" in report["message"]) == (False, True)


@pytest.mark.drain("4s")
def test_a_route_that_is_put_back_during_the_drain_is_mended_before_it_ends(site):
    (app,) = share_listener(site, "*.shared.lab.test", "shop")
    keep_http2(site)
    scene = Scene(site, [app])
    spec, restored = scene.route(app)["spec"], []

    class Restorer(runs.CountingClient):
        def write(self, write):
            stored = super().write(write)
            if not restored and write.kind.name == "Gateway" and "-drain-" in json.dumps(write.changes.get("spec")):
                site.kube.patch(*manifests.HTTP_ROUTE, app.namespace, app.route, {"spec": spec})
                restored.append(len(scene.said))
            return stored

    all_in(scene.up(client=Restorer(site.lab.kubeconfig)), "onListenerSet")
    steps = [line for line in scene.said[restored[0] :] if "HTTPRoute shop" in line and "waiting" not in line]
    assert ["attached HTTPRoute shop" in line for line in steps] == [True, False], steps
    assert site.answers(app.hostname, body=app.body)
