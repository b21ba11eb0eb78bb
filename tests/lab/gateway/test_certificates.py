"""Keeping, replacing and retiring certificates, and Secrets that users provide."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from certshift.certs.material import stored_certificate
from certshift.kube.objects import condition
from certshift_lab import manifests
from certshift_lab.kube import is_true
from certshift_lab.manifests import CERTIFICATE, CLUSTER_ISSUER, GATEWAY, SECRET
from certshift_lab.waiting import until
from tests.support.scene import GRANT, Scene, all_in, outcomes

REQUEST = ("cert-manager.io/v1", "CertificateRequest")


def self_signed(hostname, days):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, hostname)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=2), now + timedelta(days=days))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(hostname)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"tls.crt": certificate.public_bytes(pem), "tls.key": key_pem}


def put_secret(site, namespace, name, data):
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    site.kube.apply(manifests.manifest(*SECRET, namespace, name, type="kubernetes.io/tls", data=encoded))


def add_issuer(site, name, secret):
    name = site.unique(name)
    site.kube.apply(manifests.manifest(*CLUSTER_ISSUER, None, name, spec={"ca": {"secretName": secret}}))
    until(lambda: site.kube.get(*CLUSTER_ISSUER, None, name).get("status"), "the issuer to be judged")
    return {"existing": {"kind": "ClusterIssuer", "name": name}}


def lab_ca_secret(site):
    return site.kube.get(*CLUSTER_ISSUER, None, manifests.ISSUER)["spec"]["ca"]["secretName"]


def test_only_a_certificate_that_fits_is_kept(site):
    kept, other_key, forged = apps = site.add_apps("kept", "other-key", "forged")
    scene = Scene(site, apps)
    scene.apps["other-key"]["certificate"]["certManager"]["privateKey"] = {"size": 384}
    # cert-manager keeps this Secret and calls it Ready, although its issuer never signed it.
    put_secret(site, site.namespace, "unused", self_signed(forged.hostname, 90))
    data = site.kube.get(*SECRET, site.namespace, "unused")["data"]
    site.kube.delete(*CERTIFICATE, site.namespace, forged.certificate)
    site.kube.patch(*SECRET, site.namespace, forged.secret, {"data": data})
    scene.apps["forged"]["probe"] = {"statusOnly": True}
    serials = {app.name: site.request(app.hostname).serial for app in (kept, other_key)}
    assert "cannot be shown to come from ClusterIssuer lab-ca" in scene.preview()["forged"].preview
    with site.load(kept, other_key) as load:
        reports = scene.up()
    assert load.failed == 0, load
    all_in(reports, "onListenerSet")
    assert (reports["forged"]["probed"], "status alone" in reports["forged"]["message"]) == (False, True)
    assert site.request(kept.hostname).serial == serials["kept"]
    assert site.request(other_key.hostname).serial != serials["other-key"]
    assert [len(site.kube.list(*REQUEST, app.namespace)) for app in apps] == [0, 1, 1]
    site.wait_until_served(forged)


def test_going_back_works_after_the_old_certificate_is_retired_or_has_expired(site):
    retired, expired = apps = site.add_apps("retired", "expired")
    scene = Scene(site, apps)
    start = scene.snapshot()
    with site.load(*apps) as load:
        assert "is retired by the first `up` after" in scene.up()["retired"]["message"]
        assert site.kube.get(*CERTIFICATE, site.namespace, retired.certificate)
        scene.gateway["rollbackWindow"] = "0s"
        all_in(scene.up(), "onListenerSet")
        assert [each["metadata"]["name"] for each in site.kube.list(*CERTIFICATE, site.namespace)] == ["bystander-cert"]
        assert site.kube.get(*SECRET, site.namespace, retired.secret) is None
        scene.assert_at_rest()
        put_secret(site, site.namespace, expired.secret, self_signed(expired.hostname, -1))
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start
    for app in apps:
        until(lambda: is_true(site.kube.get(*CERTIFICATE, site.namespace, app.certificate), "Ready"), "adoption")  # noqa: B023


def add_shimmed(site, name, secret=None):
    app = site.name_app(name)
    site.add_backend(app.namespace, app.service)
    notes = {
        "cert-manager.io/cluster-issuer": manifests.ISSUER,
        "cert-manager.io/ignore-tls-listeners": "tls-bystander",
    }
    site.kube.patch(*GATEWAY, site.namespace, site.name, {"metadata": {"annotations": notes}})
    site.add_listener(manifests.https_listener(app.listener, app.hostname, secret or app.secret))
    site.kube.apply(
        manifests.http_route(app.namespace, app.route, app.hostname, app.service, site.parent_ref(app.listener))
    )
    site.wait_until_served(app)
    place = site.namespace, secret or app.secret

    def serves_the_last_issued():
        stored = stored_certificate(site.kube.get(*SECRET, *place))
        return site.is_issued(*place) and site.request(app.hostname).serial == stored.serial_number

    until(serves_the_last_issued, "the shim's certificate")
    return app


def test_going_back_works_when_the_shim_has_had_the_old_secret_collected(site, lab):
    with lab.certificate_owner_refs():
        app = add_shimmed(site, "shimmed")
        scene = Scene(site)
        scene.add(app, certificate={"secretName": app.secret, "namespace": site.namespace})
        assert outcomes(scene.up()) == {"shimmed": "SecretWouldLapse"}
        scene.add(app, certificate={"certManager": {"issuer": "lab", "privateKey": {"algorithm": "RSA"}}})
        with site.load(app) as load:
            all_in(scene.up(), "onListenerSet")
            until(lambda: site.kube.get(*SECRET, site.namespace, app.secret) is None, "the old Secret to be collected")
            scene.destroy()
            until(lambda: is_true(site.kube.get(*CERTIFICATE, site.namespace, app.secret), "Ready"), "the shim")
    assert load.failed == 0, load
    assert len({sample.serial for sample in load.timeline if sample.host == app.hostname} - {None}) == 1


def test_a_host_goes_back_to_a_certificate_that_the_shim_has_issued_again_without_it(site):
    def shared():
        return site.kube.get(*CERTIFICATE, site.namespace, "both-tls")

    def is_issued_for(*apps):
        found = shared()
        ready = condition(found, "Ready")
        return found["spec"]["dnsNames"] == [app.hostname for app in apps] and ready and ready.true

    stays, leaves = (add_shimmed(site, name, "both-tls") for name in ("stays", "leaves"))
    scene = Scene(site)
    scene.add(leaves, allowHttp1=True)
    with site.load(stays, leaves) as load:
        all_in(scene.up(), "onListenerSet")
        until(lambda: is_issued_for(stays), "the shim to take the host out")
        scene.destroy()
        until(lambda: is_issued_for(stays, leaves), "the shim to keep both hosts")
    assert load.failed == 0, load
    assert [each["controller"] for each in shared()["metadata"]["ownerReferences"]] == [True]


@pytest.mark.both_gateways
def test_an_app_changes_between_the_two_sources(site):
    (app,) = site.add_apps("app")
    site.add_certificate("mine", "mine-tls", app.hostname, namespace=app.namespace)
    scene = Scene(site, [app])
    start, entry = scene.snapshot(), scene.apps["app"]
    issued, elsewhere = entry["certificate"], {"secretName": app.secret, "namespace": site.namespace}
    with site.load(app) as load:
        for source, grants, secrets in (
            (elsewhere, 1, 1),
            ({"secretName": "mine-tls"}, 0, 1),
            (issued, 0, 2),
            (elsewhere, 1, 1),
        ):
            entry["certificate"] = source
            all_in(scene.up(), "onListenerSet")
            assert len(site.kube.list(*GRANT, site.namespace)) == grants
            assert len(site.kube.list(*SECRET, app.namespace)) == secrets
        scene.assert_at_rest()
        scene.destroy()
    assert load.failed == 0, load
    assert scene.snapshot() == start


def test_a_bad_secret_or_issuer_holds_its_app_untouched_and_blocks_no_other(site):
    names = ("good", "expired", "wrong-host", "mismatch", "untrusted", "not-ready", "no-issuer")
    apps = dict(zip(names, site.add_apps(*names), strict=True))
    scene = Scene(site, apps.values())
    for name, data in {
        "expired": self_signed("expired.lab.test", -1),
        "wrong-host": self_signed("other.lab.test", 30),
        "mismatch": self_signed("mismatch.lab.test", 30) | {"tls.key": self_signed("x", 1)["tls.key"]},
        "untrusted": self_signed("untrusted.lab.test", 30),
    }.items():
        put_secret(site, apps[name].namespace, "mine", data)
        scene.apps[name]["certificate"] = {"secretName": "mine"}
    scene.config["issuers"] |= {
        "not-ready": add_issuer(site, "broken", "absent"),
        "no-issuer": {"existing": {"name": "absent"}},
    }
    for name in ("not-ready", "no-issuer"):
        scene.apps[name]["certificate"] = {"certManager": {"issuer": name}}
    with site.load(*apps.values()) as load:
        reports = scene.up()
    assert load.failed == 0, load
    assert outcomes(reports) == {
        "good": "onListenerSet",
        "expired": "SecretExpired",
        "wrong-host": "SecretWrongHost",
        "mismatch": "SecretKeyMismatch",
        "untrusted": "CertificateNotTrusted",
        "not-ready": "IssuerNotReady",
        "no-issuer": "IssuerNotFound",
    }
    assert 'secrets "absent" not found' in reports["not-ready"]["message"]
    assert {write.obj["metadata"]["namespace"] for write in scene.client.writes} == {
        apps["good"].namespace,
        site.namespace,
    }
    scene.assert_at_rest()


@pytest.mark.both_gateways
def test_an_issuer_that_breaks_after_the_move_leaves_the_set_serving(site):
    (app,) = site.add_apps("app")
    scene = Scene(site, [app])
    issuer = scene.config["issuers"]["lab"] = add_issuer(site, "fragile", lab_ca_secret(site))
    with site.load(app) as load:
        all_in(scene.up(), "onListenerSet")
        name = issuer["existing"]["name"]
        site.kube.patch(*CLUSTER_ISSUER, None, name, {"spec": {"ca": {"secretName": "absent"}}})
        assert outcomes(scene.up()) == {"app": "IssuerNotReady"}
        assert scene.client.writes == []
        scene.destroy()
    assert load.failed == 0, load


def test_disabling_tls_leaves_the_routes_on_http_and_can_be_undone(site):
    moved, unmoved = apps = site.add_apps("moved", "unmoved")
    scene = Scene(site, [moved])
    start = scene.snapshot()
    scene.up()
    scene.add(*apps, tls="disabled")
    with site.load() as load:
        all_in(scene.up(), "disabled")
        site.wait_until_served(*apps, port=80)
        assert (site.listeners(), scene.listener_set(moved)) == (["http", "tls-bystander"], None)
        assert [scene.route(app)["spec"]["parentRefs"] for app in apps] == [[site.parent_ref("http")]] * 2
        scene.assert_at_rest()
        scene.add(moved)
        assert outcomes(scene.up()) == {"moved": "onListenerSet", "unmoved": "disabled"}
        scene.destroy()
    assert load.failed == 0, load
    site.wait_until_served(moved, unmoved)
    assert scene.snapshot() == start
