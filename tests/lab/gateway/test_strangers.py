"""Other teams' broken objects, and a Gateway that shares its address, on the real API server and Envoy Gateway."""

import copy
from dataclasses import replace

from certshift_lab import manifests
from certshift_lab.site import gateway_address
from tests.support import runs
from tests.support.scene import Scene, outcomes

CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")
WEBHOOK = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")


def break_conversion(site, name):
    """Of a kind of policy that has nothing to do with Gateways."""
    schema = {"schema": {"openAPIV3Schema": {"type": "object"}}, "served": True}
    spec = {
        "group": "backup.lab.test",
        "scope": "Namespaced",
        "names": {"kind": "BackupPolicy", "plural": "backuppolicies"},
        "versions": [{"name": "v1", "storage": True} | schema, {"name": "v2", "storage": False} | schema],
    }
    site.kube.install_crds(manifests.manifest(*CRD, None, name, spec=spec))
    site.kube.apply(manifests.manifest("backup.lab.test/v1", "BackupPolicy", site.namespace, "nightly"))
    webhook = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "gone"}},
    }
    site.kube.patch(*CRD, None, name, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})


def break_admission(site, namespace):
    hook = {
        "name": "down.lab.test",
        "clientConfig": {"service": {"namespace": site.namespace, "name": "gone"}},
        "rules": [
            {"apiGroups": ["cert-manager.io"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["*"]}
        ],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    site.kube.apply(manifests.manifest(*WEBHOOK, None, site.unique("down"), webhooks=[hook]))


def test_webhooks_that_are_down_hold_only_the_app_that_needs_one(site):
    shop, blog = apps = site.add_apps("shop", "blog")
    name = "backuppolicies.backup.lab.test"
    break_admission(site, shop.namespace)
    break_conversion(site, name)
    administrator = runs.CountingClient(site.lab.kubeconfig)
    administrator.limit_to = lambda sections: None
    try:
        with site.load(shop, blog) as load:
            reports = Scene(site, apps).up(client=administrator)
    finally:
        site.kube.patch(*CRD, None, name, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
        site.kube.delete(*CRD, None, name)
        site.kube.delete(*WEBHOOK, None, site.unique("down"))
    assert (outcomes(reports), load.failed) == ({"shop": "WriteRefused", "blog": "onListenerSet"}, 0)
    assert "down.lab.test" in reports["shop"]["message"]


def test_a_host_of_a_merged_gateway_is_not_taken_for_a_new_app(site):
    home, merged, wildcard = site.namespace, site.unique("merged"), "*.shared.lab.test"
    proxy = manifests.envoy_proxy(home, merged)
    proxy["spec"]["mergeGateways"] = True
    parameters = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "namespace": home, "name": merged}
    spec = {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller", "parametersRef": parameters}
    site.add_certificate("wildcard", "wildcard-tls", wildcard)
    app = replace(site.name_app("shop"), hostname="shop.shared.lab.test")
    site.add_backend(app.namespace, app.service)
    site.kube.apply(
        proxy,
        manifests.manifest(*manifests.GATEWAY_CLASS, None, merged, spec=spec),
        manifests.gateway(home, "one", manifests.http_listener(), gatewayClassName=merged),
        manifests.gateway(
            home, "two", manifests.https_listener("https", wildcard, "wildcard-tls"), gatewayClassName=merged
        ),
        manifests.http_route(app.namespace, "shop", app.hostname, "shop", manifests.parent_ref(home, "two", "https")),
    )
    one = copy.copy(site)
    one.name, one.address = "one", gateway_address(site.lab, home, "one")
    try:
        one.wait_until_served(app)
        scene = Scene(one, [app])
        assert (outcomes(scene.up()), scene.client.writes) == ({"shop": "HostServedElsewhere"}, [])
    finally:
        for name in ("one", "two"):
            site.kube.delete(*manifests.GATEWAY, home, name)
        site.kube.delete(*manifests.GATEWAY_CLASS, None, merged)
