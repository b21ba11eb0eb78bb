"""Pebble, BIND, and cert-manager with its ACME controllers and its webhook."""

import json

import pytest

from certshift_lab import manifests
from certshift_lab.acme.servers import BLOCKED
from certshift_lab.acme.site import Acme
from certshift_lab.manifests import CERTIFICATE, GATEWAY, HTTP_ROUTE, SECURITY_POLICY
from certshift_lab.waiting import until
from tests.support.scene import Scene, all_in, outcomes
from tests.support.statuses import run_status, write_stack


@pytest.fixture
def acme(site, tmp_path):
    with Acme(site, tmp_path) as acme:
        yield acme


def redirect_to_https(site):
    rule = {"filters": [{"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}]}
    spec = {"parentRefs": [site.parent_ref("http")], "rules": [rule]}
    site.kube.apply(manifests.manifest(*HTTP_ROUTE, site.namespace, "redirect", spec=spec))


def renews(acme, app):
    before = acme.site.request(app.hostname).serial
    acme.renew(app.namespace, f"{app.hostname}-listener-tls")
    until(lambda: acme.site.request(app.hostname).serial != before, f"the renewal of {app.hostname}")


def findings(scene, folder):
    """By app, what `certshift status` finds."""
    done = run_status(scene.site.lab.kubeconfig, write_stack(folder, scene.config), "--output", "json")
    assert done.returncode == 1, done
    entries = (each for each in json.loads(done.stdout)["entries"] if each["section"] == "apps")
    return {
        entry["name"]: [
            (one["reason"], one["cause"]) for each in (*entry["certificates"], entry) for one in each["findings"]
        ]
        for entry in entries
    }


def http01_story(site, acme, *, then_close_port_80):
    """The solver is chosen by a label, and its parent has no namespace."""
    solver = acme.http01_solver({"name": site.name}, selector={"matchLabels": {"solver": "http"}})
    issuer = acme.add_issuer("pebble", acme.http01, solver)
    shop, closed = apps = acme.add_apps(issuer, "shop", "closed", metadata={"labels": {"solver": "http"}})
    redirect_to_https(site)
    scene = Scene(site, [shop], stack="certshift.test")
    scene.config["issuers"]["lab"] = {"existing": {"name": issuer}}

    guard = manifests.deny_all(site.namespace, "office", "Gateway", site.name, "http")
    guard["spec"]["authorization"]["rules"] = [{"action": "Allow", "principal": {"clientCIDRs": ["192.0.2.0/24"]}}]
    site.kube.apply(guard)
    site.wait_until_served(shop, status=403, port=80)
    assert "answers 403 to /.well-known/acme-challenge/" in scene.up()["shop"]["message"]
    site.kube.delete(*SECURITY_POLICY, site.namespace, "office")
    site.wait_until_served(shop, status=301, port=80)

    orders, redirected = acme.http01.orders, {app.hostname: 301 for app in (*apps, site.bystander)}
    with site.load(*apps) as load:
        with site.load(*apps, port=80, expect=redirected) as plain:
            all_in(scene.up(), "onListenerSet")
        assert acme.http01.orders == orders
        renews(acme, shop)

        if then_close_port_80:
            rule = {"namespaces": {"from": "Same"}}
            change = [{"op": "replace", "path": "/spec/listeners/0/allowedRoutes", "value": rule}]
            site.kube.patch(*GATEWAY, site.namespace, site.name, change)
            scene.add(closed)
            all_in(scene.up(), "onListenerSet")
            renews(acme, closed)
        scene.assert_at_rest()
    assert (load.failed, plain.failed) == (0, 0), (load, plain)
    assert acme.http01.orders == orders + 1 + then_close_port_80
    return scene, shop, guard


def test_http01_is_rehearsed_mended_and_then_renews(site, acme, tmp_path):
    scene, shop, guard = http01_story(site, acme, then_close_port_80=False)
    site.kube.apply(guard)
    site.wait_until_served(shop, status=403, port=80)
    ((reason, cause),) = findings(scene, tmp_path)["shop"]
    assert (reason, "answers 403 to /.well-known/acme-challenge/" in cause) == ("RenewalWouldFail", True), cause


def test_dns01_gives_a_wildcard_and_a_staging_ca_stays_aside(site, acme, tmp_path):
    staging = acme.start_dns01()
    issuer = acme.add_issuer("staging", staging, acme.dns01_solver())
    (app,) = site.add_apps("app")
    scene = Scene(site, [app], stack="certshift.test")
    scene.config["issuers"]["staging"] = {"existing": {"name": issuer}}
    for name, hostname in (("wild", "*.wild.lab.test"), ("blocked", BLOCKED)):
        site.add_backend(site.unique(name), name)
        new = {"namespace": site.unique(name), "hostname": hostname, "service": {"name": name}}
        scene.apps[name] = scene.apps["app"] | new | {"certificate": {"certManager": {"issuer": "staging"}}}
    assert scene.preview()["public"].warnings == ["This run will place 2 ACME orders (2 under lab.test)."]
    with site.load(app) as load:
        reports = scene.up()
        assert outcomes(reports) == {"app": "onListenerSet", "wild": "onListenerSet", "blocked": "CertificateFailed"}
        assert "rejectedIdentifier" in reports["blocked"]["message"]
        assert "rejectedIdentifier" in str(findings(scene, tmp_path)["blocked"])
        del scene.apps["blocked"]
        scene.apps["app"]["certificate"]["certManager"]["issuer"] = "staging"
        assert outcomes(scene.up())["app"] == "CertificateNotTrusted"
    assert (load.failed, len({each.serial for each in load.timeline if each.host == app.hostname})) == (0, 1), load
    acme.trust(staging)
    with site.load(app, "a.wild.lab.test") as load:
        all_in(scene.up(), "onListenerSet")
    assert load.failed == 0, load
    (certificate,) = site.kube.list(*CERTIFICATE, app.namespace)
    assert (certificate["spec"]["issuerRef"]["name"], staging.orders) == (issuer, 2)
