"""The lab does what the other tests rely on."""

import ssl

import grpc
import pytest
from cryptography import x509

from certshift_lab import client, manifests
from certshift_lab.errors import LabError
from certshift_lab.kube import ApiError, Kube
from certshift_lab.site import Site, gateway_address
from certshift_lab.waiting import until


@pytest.mark.both_gateways
def test_an_app_is_served_with_its_own_certificate_and_backend(site):
    (app,) = site.add_apps("shop")
    response = site.request(app.hostname)
    stored = x509.load_pem_x509_certificate(site.kube.secret(site.namespace, app.secret)["tls.crt"])
    assert (response.status, response.body, response.alpn) == (200, f"{app.namespace}/shop", "h2")
    assert response.serial == stored.serial_number
    assert site.request(app.hostname, "/status/503").status == 503
    assert site.request(app.hostname, port=80).status == 404
    assert site.listeners() == ["http", site.bystander.listener, app.listener]


@pytest.mark.both_gateways
def test_each_gateway_has_its_own_envoy_until_it_goes(lab, site):
    with Site(lab, drain="5s") as other:
        assert other.address != site.address
        assert other.request(other.bystander.hostname).body != site.request(site.bystander.hostname).body
    assert other.address not in lab.envoy_addresses()
    assert site.answers(site.bystander.hostname)


def test_a_gateway_with_a_plain_envoy_proxy_serves_its_listener_port(lab, site):
    body = site.add_backend(site.namespace, "plain")
    parent = manifests.parent_ref(site.namespace, "plain")
    lab.kube.apply(
        manifests.manifest(*manifests.ENVOY_PROXY, site.namespace, "plain", spec={"shutdown": {"drainTimeout": "5s"}}),
        manifests.http_route(site.namespace, "plain", None, "plain", parent),
        manifests.gateway(site.namespace, "plain", manifests.http_listener(), envoy_proxy="plain"),
    )
    address = gateway_address(lab, site.namespace, "plain")
    assert until(lambda: body_at(address), "the Gateway to answer") == body
    lab.kube.delete(*manifests.GATEWAY, site.namespace, "plain")
    until(lambda: address not in lab.envoy_addresses(), "its Envoy to stop")


def body_at(address):
    try:
        return client.request(address, 80, "any.lab.test", "/", None).body
    except OSError:
        return None


def test_a_grpc_route_reaches_the_grpc_backend(lab, site):
    app = site.name_app("rpc")
    body = site.add_backend(app.namespace, app.service, h2c=True)
    site.add_certificate(app.certificate, app.secret, app.hostname)
    lab.kube.apply(
        manifests.grpc_route(app.namespace, app.route, app.hostname, app.service, site.parent_ref(app.listener))
    )
    site.add_listener(site.listener_for(app))
    site.wait_until_served(app)
    credentials = grpc.ssl_channel_credentials(lab.ca_file.read_bytes())
    options = [("grpc.ssl_target_name_override", app.hostname)]
    with grpc.secure_channel(f"{site.address}:443", credentials, options) as channel:
        assert channel.unary_unary("/lab.Echo/Name")(b"", timeout=60)[2:] == body.encode()
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=60) == b"\x08\x01"


def test_a_certificate_for_another_name_is_refused(site):
    site.add_listener(manifests.https_listener("wrong", "wrong.lab.test", site.bystander.secret))

    def refusal():
        try:
            site.request("wrong.lab.test")
        except OSError as error:
            return error if isinstance(error, ssl.SSLCertVerificationError) else None

    assert "mismatch" in str(until(refusal, "the listener to be served"))


def test_the_shim_makes_certificates_and_the_collector_takes_owned_secrets(lab, site):
    with lab.certificate_owner_refs():
        annotation = {"metadata": {"annotations": {"cert-manager.io/cluster-issuer": manifests.ISSUER}}}
        lab.kube.patch(*manifests.GATEWAY, site.namespace, site.name, annotation)
        site.add_listener(manifests.https_listener("shim", "shim.lab.test", "shim-tls"))
        secret = until(lambda: lab.kube.get(*manifests.SECRET, site.namespace, "shim-tls"), "the shim's Secret")
        assert secret["metadata"]["ownerReferences"][0]["kind"] == "Certificate"
        site.remove_listener("shim")
        until(lambda: not lab.kube.secret(site.namespace, "shim-tls"), "the Secret to be collected")


def test_the_key_of_an_issuance_under_way_is_not_listed(lab, site):
    home, certificate = site.namespace, manifests.certificate(site.namespace, "stuck", "stuck-tls", "stuck.lab.test")
    certificate["spec"]["issuerRef"] = {"name": "missing"}
    lab.kube.apply(certificate)

    def next_key():
        return lab.kube.get(*manifests.CERTIFICATE, home, "stuck").get("status", {}).get("nextPrivateKeySecretName")

    assert "tls.key" in lab.kube.secret(home, until(next_key, "cert-manager to make a key"))
    assert [each["metadata"]["name"] for each in lab.kube.list(*manifests.SECRET, home)] == [site.bystander.secret]


def test_traffic_and_changes_go_on_after_each_program_restarts(lab, site):
    with site.load() as load:
        for name in ("kube-apiserver", "cert-manager", "envoy-gateway"):
            lab.restart(name)
        (app,) = site.add_apps("later")
    assert load.failed == 0, load
    assert site.answers(app.hostname)


def test_an_unknown_program_is_named(lab):
    with pytest.raises(LabError, match=r"^the lab runs no program named 'nginx'; it runs etcd"):
        lab.stop("nginx")


def test_a_new_user_has_no_rights(lab):
    with pytest.raises(ApiError, match="unbound") as refusal:
        Kube(lab.kubeconfig_for("unbound")).list(*manifests.SECRET)
    assert refusal.value.status == 403


def test_a_watch_starts_on_a_kind_that_has_been_quiet(lab, site):
    assert next(lab.kube.watch("rbac.authorization.k8s.io/v1", "ClusterRole"))["type"] == "ADDED"
