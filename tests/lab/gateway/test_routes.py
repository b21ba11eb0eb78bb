"""Routes of every shape, and apps on a shared listener."""

from contextlib import ExitStack

import pytest

from certshift_lab import manifests
from certshift_lab.load import Load
from certshift_lab.manifests import GATEWAY, HTTP_ROUTE
from certshift_lab.waiting import until
from tests.support.scene import Scene, all_in, outcomes
from tests.support.shared_listener import keep_http2, share_listener

pytestmark = pytest.mark.both_gateways


def edit_route(site, app, **spec):
    site.kube.patch(*HTTP_ROUTE, app.namespace, app.route, {"spec": spec})


def add_path(site, app, namespace, path, section):
    """Another route for the app's host. Returns the body that it answers with."""
    body = site.add_backend(namespace, "extra")
    route = manifests.http_route(namespace, f"{app.name}-extra", app.hostname, "extra", site.parent_ref(section))
    route["spec"]["rules"][0]["matches"] = [{"path": {"type": "PathPrefix", "value": path}}]
    site.kube.apply(route)
    until(lambda: site.request(app.hostname, path).body == body, f"{path} to be served")
    return body


def open_to_all_routes(site, app):
    index = site.listeners().index(app.listener)
    change = {
        "op": "replace",
        "path": f"/spec/listeners/{index}/allowedRoutes",
        "value": {"namespaces": {"from": "All"}},
    }
    site.kube.patch(*GATEWAY, site.namespace, site.name, [change])


def there_and_back(scene, *loads):
    start = scene.snapshot()
    with ExitStack() as stack:
        running = [stack.enter_context(load) for load in loads]
        all_in(scene.up(), "onListenerSet")
        scene.assert_at_rest()
        moved = scene.snapshot()
        scene.destroy()
    assert [load.failed for load in running] == [0] * len(running), running
    assert scene.snapshot() == start
    return moved


@pytest.mark.parametrize("admitted", [False, True], ids=["namespaces refused", "all admitted"])
def test_odd_routes_move_and_never_answer_for_another_host(site, admitted):
    several, unsectioned, also_http, grpc = site.add_apps("several", "unsectioned", "also-http", "grpc")
    one, two = site.add_apps("one", "two", namespace=site.unique("pair"))
    if admitted:
        everyone = {"spec": {"allowedListeners": {"namespaces": {"from": "All"}}}}
        site.kube.patch(*GATEWAY, site.namespace, site.name, everyone)
    open_to_all_routes(site, several)
    extra = add_path(site, several, site.unique("elsewhere"), "/extra", several.listener)
    edit_route(site, unsectioned, parentRefs=[site.parent_ref()])
    edit_route(site, also_http, parentRefs=[site.parent_ref(also_http.listener), site.parent_ref("http")])
    refs = [site.parent_ref(one.listener), site.parent_ref(two.listener)]
    edit_route(site, one, hostnames=[one.hostname, two.hostname], parentRefs=refs)
    site.kube.delete(*HTTP_ROUTE, two.namespace, two.route)
    grpc_body = site.add_backend(grpc.namespace, "h2c", h2c=True)
    site.kube.apply(manifests.grpc_route(grpc.namespace, "grpc", grpc.hostname, "h2c", site.parent_ref(grpc.listener)))
    site.kube.delete(*HTTP_ROUTE, grpc.namespace, grpc.route)
    bodies = {two.hostname: one.body, grpc.hostname: grpc_body}
    for hostname, body in bodies.items():
        until(lambda: site.answers(hostname, body=body), f"{hostname} to change backend")  # noqa: B023
    site.wait_until_served(unsectioned, also_http, port=80)
    apps = [several, unsectioned, also_http, grpc, one, two]
    plain = [unsectioned.hostname, also_http.hostname, "stranger.lab.test"]
    moved = there_and_back(
        Scene(site, apps),
        site.load(*apps, bodies=bodies),
        Load(site.address, [several.hostname], site.lab.ca_file, path="/extra", bodies={several.hostname: extra}),
        Load(site.address, plain, site.lab.ca_file, port=80, expect={"stranger.lab.test": 404}),
    )
    spec, annotations, _ = moved["HTTPRoute", also_http.namespace, also_http.route]
    assert [ref.get("sectionName") for ref in spec["parentRefs"]] == ["certshift", "http"]
    assert (spec["hostnames"], annotations) == ([also_http.hostname], {})


@pytest.mark.drain("2s")
@pytest.mark.parametrize("hostname", [None, "*.shared.lab.test"], ids=["hostless", "wildcard"])
def test_apps_leave_a_shared_listener_without_a_404_on_open_connections(site, hostname):
    single, double, stays = apps = share_listener(site, hostname, "single", "double", "stays")
    extra = add_path(site, double, double.namespace, "/public", "https")
    scene = Scene(site, [single, double])
    assert outcomes(scene.up()) == {"single": "Http2WouldBeLost", "double": "Http2WouldBeLost"}
    assert scene.client.writes == []
    keep_http2(site)
    assert (
        f"drains its other hosts' connections too ({double.hostname}, {stays.hostname})"
        in scene.preview()["single"].preview
    )
    moved = there_and_back(
        scene,
        site.load(*apps, "stranger.shared.lab.test", expect={"stranger.shared.lab.test": 404}),
        Load(site.address, [double.hostname], site.lab.ca_file, path="/public", bodies={double.hostname: extra}),
    )
    assert moved["gateway"][0]["listeners"] == site.gateway()["spec"]["listeners"]
