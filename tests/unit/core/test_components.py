"""The components, under Pulumi's mocks."""

import base64
import json

import pulumi
import pytest

import certshift
from certshift.errors import InputError
from tests.support.pulumi_mocks import LEDGER, SHIFT, deploy, revealed


def app_spec(hostname="wiki.example.test", **more):
    source = certshift.CertificateSource(cert_manager=certshift.CertManager())
    return certshift.AppSpec(namespace="docs", hostname=hostname, certificate=source, **more)


def issuer_and_gateway():
    issuer = certshift.Issuer("ca", certshift.IssuerSpec(existing=certshift.ExistingIssuer(name="letsencrypt")))
    return {
        "issuer": issuer,
        "gateway": certshift.Gateway("public", certshift.GatewaySpec(namespace="edge", name="gw")),
    }


def test_an_app_gets_a_certificate_a_set_and_a_route_in_its_own_namespace():
    def program():
        spec = pulumi.Output.from_input("wiki").apply(lambda name: app_spec(service=certshift.Backend(name=name)))
        app = certshift.App("wiki", spec, **issuer_and_gateway())
        return [app.message, app.listener_set]

    engine, outputs = deploy(program)
    certificate, listener_set, route = found = json.loads(revealed(engine.inputs[LEDGER]["manifests"])["apps.wiki"])
    assert outputs == ["apps.wiki", "wiki.example.test"]
    assert {each["metadata"]["namespace"] for each in found} == {"docs"}
    assert certificate["spec"]["privateKey"] == {"algorithm": "ECDSA", "size": 256, "rotationPolicy": "Always"}
    assert certificate["spec"]["issuerRef"]["name"] == "letsencrypt"
    assert (
        listener_set["spec"]["listeners"][0]["tls"]["certificateRefs"][0]["name"] == certificate["spec"]["secretName"]
    )
    assert route["spec"]["parentRefs"][0]["name"] == listener_set["metadata"]["name"]


def test_the_stack_file_and_the_components_ask_for_the_same():
    app = {"gateway": "public", "namespace": "docs", "hostname": "wiki.example.test"}
    config = {
        "certshift:timeout": "90s",
        "certshift:issuers": json.dumps({"ca": {"existing": {"name": "letsencrypt"}}}),
        "certshift:gateways": json.dumps({"public": {"namespace": "edge", "name": "gw"}}),
        "certshift:apps": json.dumps({"wiki": app | {"certificate": {"certManager": {"issuer": "ca"}}}}),
    }
    from_file, _ = deploy(certshift.run, config)
    from_code, _ = deploy(lambda: certshift.App("wiki", app_spec(), **issuer_and_gateway()).state, config)
    for key in ("manifests", "settings"):
        assert from_file.inputs[LEDGER][key] == from_code.inputs[LEDGER][key]
    assert from_file.inputs[SHIFT]["entries"].keys() == from_code.inputs[SHIFT]["entries"].keys()


def test_the_names_that_pulumi_state_depends_on_never_change():
    engine, _ = deploy(lambda: certshift.App("wiki", app_spec(), **issuer_and_gateway()).state)
    for type_, provider in ((LEDGER, b"LedgerProvider"), (SHIFT, b"ShiftProvider")):
        pickled = base64.b64decode(engine.inputs[type_]["__provider"])
        assert b"certshift.hooks.providers" in pickled
        assert provider in pickled
        assert engine.inputs[type_]["version"] == 1
    assert sorted(revealed(engine.inputs[LEDGER]["entries"])) == [
        "apps/edge/gw/docs/wiki.example.test",
        "gateways/edge/gw",
        "issuers/existing/ca",
    ]


def test_two_apps_may_not_claim_one_host():
    def program():
        shared = issuer_and_gateway()
        return [certshift.App(name, app_spec(), **shared).state for name in ("one", "two")]

    with pytest.raises(InputError, match=r"apps\.two: apps\.one already claims wiki\.example\.test:443"):
        deploy(program)


def test_an_app_made_too_late_is_an_error_and_never_left_out():
    def program():
        shared = issuer_and_gateway()
        return shared["gateway"].state.apply(lambda _: certshift.App("late", app_spec(), **shared).state)

    with pytest.raises(InputError, match="after its rollout had started"):
        deploy(program)


def test_a_kubeconfig_given_as_text_is_a_secret():
    def program():
        certshift.Rollout("it", kubeconfig="users:\n- name: me")

    assert deploy(program)[0].inputs[LEDGER]["kubeconfig"]["value"] == "users:\n- name: me"
