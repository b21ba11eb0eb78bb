"""The load counts what fails, and only that."""

import pytest

from certshift_lab import manifests
from certshift_lab.errors import LabError
from certshift_lab.load import CLIENTS, KEEP_ALIVE, MULTIPLEXED, NEW_CONNECTION
from certshift_lab.waiting import until


def clients_that_saw(load, cause):
    return {failure.client for failure in load.failures if failure.cause.startswith(cause)}


def test_every_client_counts_the_404s_of_a_lost_route(site):
    (app,) = site.add_apps("shop")
    with site.load(app) as load:
        assert load.failed == 0, load
        site.kube.delete(*manifests.HTTP_ROUTE, app.namespace, app.route)
        until(lambda: clients_that_saw(load, "status 404") == set(CLIENTS), "each client to fail")
    assert {failure.host for failure in load.failures} == {app.hostname}
    assert {(each.client, each.alpn) for each in load.timeline} == {
        (NEW_CONNECTION, "http/1.1"),
        (KEEP_ALIVE, "http/1.1"),
        (MULTIPLEXED, "h2"),
    }


def test_a_refused_handshake_and_another_backend_both_count(site):
    lost, crossed = site.add_apps("lost", "crossed")
    with site.load(lost, crossed) as load:
        site.remove_listener(lost.listener)
        site.add_backend(crossed.namespace, "other")
        parent = site.parent_ref(crossed.listener)
        site.kube.apply(manifests.http_route(crossed.namespace, crossed.route, crossed.hostname, "other", parent))
        until(lambda: clients_that_saw(load, "answered by") == set(CLIENTS), "the wrong backend to count")
        until(lambda: clients_that_saw(load, "Connection") == set(CLIENTS), "the lost listener to count")
    assert {failure.host for failure in load.failures} == {lost.hostname, crossed.hostname}


def test_a_guarded_host_fails_when_it_opens(site):
    (app,) = site.add_apps("admin")
    site.kube.apply(manifests.deny_all(app.namespace, "deny", "HTTPRoute", app.route))
    site.wait_until_served(app, status=403)
    with site.load(app, expect={app.hostname: 403}) as load:
        before = load.now()
        site.kube.delete(*manifests.SECURITY_POLICY, app.namespace, "deny")
        until(lambda: clients_that_saw(load, "status 200") == set(CLIENTS), "each client to get through")
    assert any(each.status == 403 and not each.cause for each in load.timeline if each.time < before)


@pytest.mark.both_gateways
def test_clients_follow_a_drain_without_a_failure(site):
    (app,) = site.add_apps("shop")
    site.add_certificate("next", "next", app.hostname)
    with site.load(app) as load:
        first = site.request(app.hostname).serial
        swap = {"op": "replace", "path": "/spec/listeners/2/tls/certificateRefs/0/name", "value": "next"}
        site.kube.patch(*manifests.GATEWAY, site.namespace, site.name, [swap])

        def moved():
            return {each.client for each in load.timeline if each.host == app.hostname and each.serial != first}

        until(lambda: moved() == set(CLIENTS), "each client to reconnect")
    assert load.failed == 0, load


def test_a_load_that_reaches_its_bound_says_so(site):
    with pytest.raises(LabError, match="bound of 20 requests"), site.load(max_requests=20) as load:
        while True:
            load.wait_for_round()
