"""A connection that was opened while a listener had no guarded route never reaches one."""

import http.client
import socket
import ssl
from contextlib import closing, suppress

import pytest

from certshift_lab import manifests
from certshift_lab.waiting import until
from tests.lab.gateway.test_policies import listener_policy
from tests.support.runs import Killed
from tests.support.scene import Scene, all_in


def open_connection(site, host, status=404):
    context = ssl.create_default_context(cafile=site.lab.ca_file)
    connection = http.client.HTTPConnection(host, timeout=10)
    connection.sock = context.wrap_socket(socket.create_connection((site.address, 443), 10), server_hostname=host)
    assert status_on(connection) == status
    return closing(connection)


def status_on(connection):
    connection.request("GET", "/")
    response = connection.getresponse()
    response.read()
    return response.status


def wait_for_route(site, app):
    until(lambda: site.request(app.hostname).status != 404, "the route to be back")


def set_parents(site, app, refs):
    site.kube.patch(*manifests.HTTP_ROUTE, app.namespace, app.route, {"spec": {"parentRefs": refs}})


@pytest.mark.both_gateways
def test_one_policy_s_filter_denies_for_another_on_an_open_connection(site):
    """So a route needs no curtain where its listener already has a route with an allow list."""
    (app,) = site.add_apps("shop")
    route = site.kube.get(*manifests.HTTP_ROUTE, app.namespace, app.route)
    site.kube.apply(manifests.deny_all(app.namespace, "deny", "HTTPRoute", app.route))
    site.kube.apply(manifests.deny_all(app.namespace, "late", "HTTPRoute", "late"))
    narrow = [route["spec"]["rules"][0] | {"matches": [{"path": {"type": "Exact", "value": "/admin"}}]}]
    site.kube.patch(*manifests.HTTP_ROUTE, app.namespace, app.route, {"spec": {"rules": narrow}})
    until(lambda: [site.request(app.hostname, path).status for path in ("/", "/admin")] == [404, 403], "the guard")
    with open_connection(site, app.hostname) as connection:
        site.kube.apply(manifests.manifest(*manifests.HTTP_ROUTE, app.namespace, "late", spec=route["spec"]))
        until(lambda: site.request(app.hostname).status != 404, "the second route")
        assert status_on(connection) == 403


@pytest.mark.parametrize("guarded", ["listener", "route"])
def test_a_route_that_a_sync_took_off_its_set_comes_back_guarded(site, guarded):
    (app,) = site.add_apps("shop")
    # Envoy may get a route before its backend, and then answers 503. A parent that stays keeps the backend known.
    set_parents(site, app, [site.parent_ref(app.listener), site.parent_ref("http")])
    site.wait_until_served(app, port=80)
    if guarded == "route":
        site.kube.apply(manifests.deny_all(app.namespace, "deny", "HTTPRoute", app.route))
    else:
        listener_policy(site, "SecurityPolicy", app, authorization={"defaultAction": "Deny"})
    site.wait_until_served(app, status=403)
    scene = Scene(site, [app])
    as_in_git = scene.route(app)["spec"]["parentRefs"]
    all_in(scene.up(), "onListenerSet")
    on_set = scene.route(app)["spec"]["parentRefs"]

    def sync():
        set_parents(site, app, as_in_git)
        site.wait_until_served(app, status=404)

    # The control: Envoy lets one request through on a connection that is open when the route is simply put back.
    sync()
    with open_connection(site, app.hostname) as connection:
        set_parents(site, app, on_set)
        wait_for_route(site, app)
        assert status_on(connection) == 200

    sync()
    with open_connection(site, app.hostname) as connection:
        with suppress(Killed):
            scene.up(die_after=2)
        assert scene.route(app)["spec"]["parentRefs"] == on_set
        wait_for_route(site, app)
        assert status_on(connection) == 500

    # The connection above is the only one that was open, so Envoy's own minute need not pass.
    scene.gateway["drainTime"] = "1s"
    all_in(scene.up(), "onListenerSet")
    site.wait_until_served(app, status=403)
    assert [each["metadata"]["name"] for each in site.kube.list(*manifests.HTTP_ROUTE, app.namespace)] == [app.route]


@pytest.mark.both_gateways
@pytest.mark.parametrize(
    ("attach", "writes", "state"), [("listenerSet", 3, "onListenerSet"), ("gateway", 2, "onGateway")]
)
def test_a_route_that_a_listener_with_no_secret_kept_off_the_set_comes_back_guarded(site, attach, writes, state):
    (app,) = site.add_apps("shop")
    site.kube.apply(manifests.deny_all(app.namespace, "deny", "HTTPRoute", app.route))
    site.wait_until_served(app, status=403)
    scene = Scene(site, [app])
    scene.gateway["rollbackWindow"] = "0s"
    all_in(scene.up(), "onListenerSet")
    site.add_listener(site.listener_for(app))
    site.wait_until_served(app, status=404)

    scene.attach(attach)
    with open_connection(site, app.hostname) as connection:
        with suppress(Killed):
            scene.up(die_after=writes)
        wait_for_route(site, app)
        assert status_on(connection) == 500

    scene.gateway["drainTime"] = "1s"
    all_in(scene.up(), state)
    site.wait_until_served(app, status=403)
    assert bool(site.kube.get(*manifests.CERTIFICATE, site.namespace, app.certificate)) == (attach == "gateway")
