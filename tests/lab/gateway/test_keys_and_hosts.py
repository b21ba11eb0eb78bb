"""Listeners with two types of key, apps with two hosts, and origin certificates."""

import ssl

from certshift_lab import client, manifests
from certshift_lab.manifests import CERTIFICATE, GATEWAY, HTTP_ROUTE
from certshift_lab.waiting import until
from tests.support.scene import Scene, all_in, outcomes

RSA = {"algorithm": "RSA"}


def serial_for(site, hostname, key=None, verify=True):
    context = client.tls_context(site.lab.ca_file, [client.HTTP1])
    context.check_hostname = verify
    if key:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(f"a{key}")
    try:
        return client.request(site.address, 443, hostname, "/", context).serial
    except OSError:
        return None


def serve_from(site, app, *secrets):
    path = f"/spec/listeners/{site.listeners().index(app.listener)}/tls/certificateRefs"
    site.kube.patch(
        *GATEWAY,
        site.namespace,
        site.name,
        [{"op": "replace", "path": path, "value": [{"name": each} for each in secrets]}],
    )


def client_policy(site, **tls):
    spec = {"targetRefs": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": site.name}], "tls": tls}
    site.kube.apply(
        manifests.manifest(manifests.SECURITY_POLICY[0], "ClientTrafficPolicy", site.namespace, "tls", spec=spec)
    )


def test_every_client_keeps_its_certificate_and_a_new_key_is_tried_aside(site):
    both, origin, rekeyed = apps = site.add_apps("both", "origin", "rekeyed")
    fields = {
        "privateKey": RSA | {"encoding": "PKCS8"},
        "subject": {"organizations": ["Shop"]},
        "commonName": both.hostname,
    }
    site.kube.apply(manifests.certificate(site.namespace, "rsa", "rsa", both.hostname, **fields))
    site.add_certificate("origin", "origin", "origin.example.test")
    until(lambda: site.kube.secret(site.namespace, "rsa"), "the RSA certificate")
    serve_from(site, both, both.secret, "rsa")
    serve_from(site, origin, "origin")

    def serials():
        return [
            *(serial_for(site, both.hostname, key) for key in ("RSA", "ECDSA")),
            serial_for(site, origin.hostname, verify=False),
        ]

    until(lambda: all(serials()) and not serial_for(site, origin.hostname), "the listeners' new certificates")
    scene, before = Scene(site, apps), serials()
    start = scene.snapshot()
    with site.load(both, rekeyed) as load:
        all_in(scene.up(), "onListenerSet")
        assert serials() == before
        spec = site.kube.get(*CERTIFICATE, both.namespace, "both.lab.test-listener-rsa-tls")["spec"]
        assert {key: spec[key] for key in fields} == fields
        scene.apps["rekeyed"]["certificate"]["certManager"]["privateKey"] = RSA
        all_in(scene.up(), "onListenerSet")
        assert serial_for(site, rekeyed.hostname, "RSA")
        scene.assert_at_rest()
        scene.destroy()
    assert load.failed == 0, load
    assert len({each.serial for each in load.timeline if each.host == rekeyed.hostname}) == 2
    assert (serials(), scene.snapshot()) == (before, start)


def test_an_app_gains_and_loses_a_host(site):
    apex, www = site.add_apps("apex", "www", namespace=site.unique("shop"))
    site.kube.delete(*HTTP_ROUTE, www.namespace, www.route)
    refs = [site.parent_ref(each.listener) for each in (apex, www)]
    site.kube.patch(
        *HTTP_ROUTE,
        apex.namespace,
        apex.route,
        {"spec": {"hostnames": [apex.hostname, www.hostname], "parentRefs": refs}},
    )
    until(lambda: site.answers(www.hostname, body=apex.body), "one route to serve both hosts")
    scene = Scene(site, [apex])
    start, entry = scene.snapshot(), scene.apps["apex"]
    with site.load(apex, www.hostname, bodies={www.hostname: apex.body}) as load:
        all_in(scene.up(), "onListenerSet")
        entry["extraHostnames"] = [www.hostname]
        assert set(outcomes(scene.up()).values()) == {"Http2WouldBeLost"}
        client_policy(site, alpnProtocols=["h2", "http/1.1"])
        all_in(scene.up(), "onListenerSet")
        assert (site.listeners(), serial_for(site, apex.hostname)) == (
            ["http", "tls-bystander"],
            serial_for(site, www.hostname),
        )
        scene.assert_at_rest()
        del entry["extraHostnames"]
        all_in(scene.up(), "onListenerSet")
        assert [each["spec"]["dnsNames"] for each in site.kube.list(*CERTIFICATE, apex.namespace)] == [[apex.hostname]]
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start
