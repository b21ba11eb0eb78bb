"""What guards a host holds through its life on a ListenerSet, and a move leaves its neighbours' settings alone."""

from certshift_lab import manifests
from certshift_lab.manifests import SECRET, SECURITY_POLICY
from certshift_lab.waiting import until
from tests.lab.gateway.test_policies import ENVOY, listener_policy
from tests.support.scene import Scene, all_in, outcomes


def test_a_guard_survives_edits_a_new_namespace_and_a_hand_over(site):
    copied, single = apps = site.add_apps("copied", "single")
    deny = {"authorization": {"defaultAction": "Deny"}}
    selector = {"kind": "ListenerSet", "matchLabels": {"app.kubernetes.io/managed-by": "certshift"}}
    selecting = {"targetSelectors": [selector | {"namespaces": {"from": "All"}}]}
    listener_policy(site, "SecurityPolicy", copied, **deny)
    listener_policy(site, "SecurityPolicy", single, **deny, **selecting)
    site.kube.apply(manifests.manifest(*SECRET, site.namespace, "no-users", stringData={"other": "key"}))
    site.wait_until_served(*apps, status=403)
    scene, shut = Scene(site, apps), {app.hostname: 403 for app in apps}
    start = scene.snapshot()
    with site.load(*shut, expect=shut, bodies=dict.fromkeys(shut)) as load:
        all_in(scene.up(), "onListenerSet")
        assert site.kube.list(*SECURITY_POLICY, single.namespace) == []
        # Only the controller can tell that this Secret is of no use. Served, the edit would answer 500.
        listener_policy(site, "SecurityPolicy", copied, **deny, basicAuth={"users": {"name": "no-users"}})
        report = scene.up()["copied"]
        assert (report["reason"], "htpasswd" in report["message"]) == ("PolicyRefused", True), report
        listener_policy(site, "SecurityPolicy", copied, **deny, cors={"allowOrigins": ["https://lab.test"]})
        all_in(scene.up(), "onListenerSet")
        (copy,) = site.kube.list(*SECURITY_POLICY, copied.namespace)
        assert "cors" in copy["spec"]
    assert load.failed == 0, load

    route = manifests.http_route(copied.namespace, copied.route, copied.hostname, copied.service)
    route["spec"] = scene.route(copied)["spec"]
    site.kube.delete(*manifests.NAMESPACE, None, copied.namespace)
    until(lambda: site.kube.get(*manifests.NAMESPACE, None, copied.namespace) is None, "the namespace to go")
    site.kube.apply(manifests.namespace(copied.namespace))
    site.add_backend(copied.namespace, copied.service)
    site.kube.apply(route)
    with site.load(copied.hostname, expect=shut, bodies=dict.fromkeys(shut)) as load:
        all_in(scene.up(), "onListenerSet")
    assert [each for each in load.failures if each.status not in (None, 404)] == []

    with site.load(*shut, expect=shut, bodies=dict.fromkeys(shut)) as load:
        own = manifests.manifest(*SECURITY_POLICY, copied.namespace, "own", spec=deny | {"targetSelectors": [selector]})
        site.kube.apply(own)
        assert outcomes(scene.up())["copied"] == "PolicyConflict"
        # The whole set is taken now, so an edit is tried on a route. Served, this one would let everyone in.
        site.add_backend(site.namespace, "auth")
        wrong_port = {"http": {"backendRefs": [{"name": "auth", "port": 81}]}, "failOpen": True}
        listener_policy(site, "SecurityPolicy", copied, extAuth=wrong_port)
        report = scene.up()["copied"]
        assert (report["reason"], "ExtAuth" in report["message"]) == ("PolicyRefused", True), report
        listener_policy(site, "SecurityPolicy", copied, **deny, cors={"allowOrigins": ["https://other.test"]})
        assert outcomes(scene.up())["copied"] == "PolicyConflict"
        until(lambda: len(site.kube.list(*manifests.HTTP_ROUTE, copied.namespace)) == 1, "the trial's route to go")
        scene.apps["copied"]["ownPolicyKinds"] = ["SecurityPolicy"]
        all_in(scene.up(), "onListenerSet")
        assert [each["metadata"]["name"] for each in site.kube.list(*SECURITY_POLICY, copied.namespace)] == ["own"]
        scene.attach("gateway")
        assert outcomes(scene.up()) == {"copied": "PolicyNotPortable", "single": "onGateway"}
        listener_policy(site, "SecurityPolicy", copied, **deny)
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start


def test_the_first_listener_leaves_once_nothing_on_its_port_depends_on_it(site):
    first, (second, third) = site.bystander, site.add_apps("second", "third")
    keepalive = {"tcpKeepalive": {"idleTime": "20m", "interval": "60s", "probes": 3}}
    listener_policy(site, "ClientTrafficPolicy", first, **keepalive)
    rbac = {"@type": "type.googleapis.com/envoy.extensions.filters.network.rbac.v3.RBAC", "stat_prefix": "guard"}
    shut = {"name": "envoy.filters.network.rbac", "typed_config": rbac | {"rules": {"action": "ALLOW"}}}
    patch = {
        "type": "type.googleapis.com/envoy.config.listener.v3.Listener",
        "name": f"{site.namespace}/{site.name}/{first.listener}",
        "operation": {"op": "add", "path": "/filter_chains/2/filters/0", "value": shut},
    }
    gateway = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": site.name}
    spec = {"type": "JSONPatch", "targetRef": gateway, "jsonPatches": [patch]}
    site.kube.apply(manifests.manifest(ENVOY, "EnvoyPatchPolicy", site.namespace, "by-index", spec=spec))
    until(lambda: not site.answers(third.hostname), "the patch to shut the third host")
    assert outcomes(Scene(site, [second]).up()) == {"second": "PolicyNotPortable"}
    site.kube.delete(ENVOY, "EnvoyPatchPolicy", site.namespace, "by-index")
    site.wait_until_served(third)

    scene = Scene(site, [first])
    with site.load(second, third) as load:
        assert outcomes(scene.up()) == {"bystander": "PortWouldChange"}
        listener_policy(site, "ClientTrafficPolicy", second, **keepalive)
        all_in(scene.up(), "onListenerSet")
        scene.destroy()
    assert load.failed == 0, load
