"""No move drops a policy."""

import base64
import hashlib

import pytest

from certshift_lab import manifests
from certshift_lab.manifests import SECRET, SECURITY_POLICY
from certshift_lab.waiting import until
from tests.support import runs
from tests.support.scene import GRANT, Scene, all_in, outcomes

pytestmark = pytest.mark.both_gateways
ENVOY = "gateway.envoyproxy.io/v1alpha1"


def listener_policy(site, kind, app, **spec):
    target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": site.name, "sectionName": app.listener}
    site.kube.apply(manifests.manifest(ENVOY, kind, site.namespace, app.name, spec={"targetRefs": [target], **spec}))


def test_listener_policies_are_carried_over_or_hold_the_app(site):
    denied, login, teapot, http1, on_route = apps = site.add_apps("denied", "login", "teapot", "http1", "on-route")
    site.kube.apply(manifests.deny_all(site.namespace, "deny", "Gateway", site.name, denied.listener))
    site.kube.apply(manifests.deny_all(on_route.namespace, "deny", "HTTPRoute", on_route.route))
    users = "user:{SHA}" + base64.b64encode(hashlib.sha1(b"secret").digest()).decode()
    site.kube.apply(manifests.manifest(*SECRET, site.namespace, "users", stringData={".htpasswd": users}))
    listener_policy(site, "SecurityPolicy", login, basicAuth={"users": {"name": "users"}})
    site.kube.apply(
        manifests.manifest("v1", "ConfigMap", site.namespace, "page", data={"response.body": "short and stout"})
    )
    body = {"type": "ValueRef", "valueRef": {"group": "", "kind": "ConfigMap", "name": "page"}}
    override = {
        "match": {"statusCodes": [{"type": "Value", "value": 200}]},
        "response": {"statusCode": 418, "body": body},
    }
    listener_policy(site, "BackendTrafficPolicy", teapot, responseOverride=[override])
    listener_policy(site, "ClientTrafficPolicy", http1, tls={"alpnProtocols": ["http/1.1"]})
    expect = {denied.hostname: 403, login.hostname: 401, teapot.hostname: 418, on_route.hostname: 403}
    for hostname, status in expect.items():
        site.wait_until_served(hostname, status=status)
    until(lambda: site.request(http1.hostname).alpn == "http/1.1", "ALPN to change")
    scene = Scene(site, apps)
    start = scene.snapshot()
    guarded = "onListenerSet" if site.lab.envoy_gateway_version.startswith("1.9") else "PolicyNotPortable"
    with site.load(*expect, expect=expect, bodies=dict.fromkeys(expect)) as load:
        assert outcomes(scene.up()) == dict.fromkeys(scene.apps, guarded) | {"on-route": "onListenerSet"}
        assert site.request(teapot.hostname).body == "short and stout"
        assert site.request(http1.hostname).alpn == "http/1.1"
        assert site.kube.get(*SECRET, login.namespace, "users") is None
        assert len(site.kube.list(*GRANT, site.namespace)) == (guarded == "onListenerSet")
        scene.assert_at_rest()
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start
    assert site.kube.list(*SECURITY_POLICY, denied.namespace) == []
    assert [
        each for each in site.kube.list("v1", "ConfigMap", teapot.namespace) if "page" in each["metadata"]["name"]
    ] == []


class Saboteur(runs.CountingClient):
    """Breaks the app's backend for as long as its old listener is off the Gateway."""

    def __init__(self, site, app):
        super().__init__(site.lab.kubeconfig)
        self.site, self.app = site, app

    def write(self, write):
        stored = super().write(write)
        if write.kind.name == "Gateway" and "listeners" in write.changes["spec"]:
            policy = manifests.deny_all(self.app.namespace, "sabotage", "HTTPRoute", self.app.route)
            if self.app.listener in self.site.listeners():
                self.site.kube.delete(*SECURITY_POLICY, self.app.namespace, "sabotage")
            else:
                self.site.kube.apply(policy)
                self.site.wait_until_served(self.app, status=403)
        return stored


def test_a_move_that_makes_answers_worse_is_undone_and_stops_later_waves(site):
    first, second, third = apps = site.add_apps("a-first", "b-second", "c-third")
    scene = Scene(site, apps)
    scene.gateway["waveSize"] = 2
    route, listeners = scene.route(first)["spec"], site.listeners()
    with site.load(second, third) as load:
        reports = scene.up(client=Saboteur(site, first))
    assert load.failed == 0, load
    assert outcomes(reports) == {"a-first": "ProbeWorse", "b-second": "onListenerSet", "c-third": "WaveStopped"}
    assert "the status went from 200 to 403" in reports["a-first"]["message"]
    assert (scene.route(first)["spec"], scene.listener_set(first)) == (route, None)
    assert site.listeners() == [name for name in listeners if name != second.listener]
    site.wait_until_served(first)
    scene.gateway["waveSize"] = 1
    with site.load(*apps) as load:
        all_in(scene.up(), "onListenerSet")
    assert load.failed == 0, load
    switches = [line for line in scene.said if "removed the listeners" in line]
    assert [line.split(" of ")[1] for line in switches[-2:]] == ["a-first in one write", "c-third in one write"]
