"""What a new Certificate takes over, and how one that is served is changed."""

from contextlib import suppress
from datetime import timedelta

import pytest
from pydantic import ValidationError

from certshift.certs.material import key_type
from certshift.gateway.controllers.envoy.keys import refusal
from certshift.pki.sources import CertManager
from certshift.valkey.model import ValkeyCertificates
from certshift_lab import manifests
from tests.support.authorities import issue
from tests.support.envoy_model import leaf_of
from tests.support.fake_acme import STAGING, acme_issuer, stack_of
from tests.support.fake_cluster import ROOT, STRANGE_ROOT, issued, tls_secret
from tests.support.journeys import specs
from tests.support.moves import GATEWAY, on_wildcard
from tests.support.runs import Killed
from tests.support.scene import all_in, outcomes
from tests.support.traffic import Traffic

HOST = "shop.lab.test"
NAME = f"{HOST}-listener-tls"
FIELDS = {
    "subject": {"organizations": ["Shop"]},
    "commonName": HOST,
    "dnsNames": [HOST, "shop.internal.test"],
    "usages": ["server auth", "client auth"],
    "duration": "1000h",
    "renewBeforePercentage": 20,
    "privateKey": {"algorithm": "RSA", "encoding": "PKCS8", "rotationPolicy": "Never"},
    "signatureAlgorithm": "SHA384WithRSA",
    "additionalOutputFormats": [{"type": "CombinedPEM"}],
    "revisionHistoryLimit": 3,
    "fromALaterCertManager": {"a": 1},
}


def stated(stack):
    return stack.apps["shop"]["certificate"]["certManager"]


def own(stack, kind="Certificate"):
    return {key[2]: obj for key, obj in stack.cluster.objects.items() if key[:2] == (kind, "shop")}


def served(stack, host=HOST):
    return leaf_of(stack.cluster.model().chain(443, host).certificate)


def refs(stack):
    listener = own(stack, "ListenerSet")[HOST]["spec"]["listeners"][0]
    return [f"{ref['namespace']}/{ref['name']}" for ref in listener["tls"]["certificateRefs"]]


def test_every_field_is_inherited_and_outlives_the_old_certificate(layout):
    old = layout.find("Certificate", "shop-cert")
    old["spec"] |= FIELDS | {"secretTemplate": {"annotations": {"backup": "yes"}}}
    old["metadata"] |= {"labels": {"team": "a"}, "annotations": {"note": "b"}}
    stack = stack_of(layout)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.now += timedelta(days=8)
    stack.up()
    assert ("Certificate", "gateway", "shop-cert") not in stack.cluster.objects
    stack.up()
    new = own(stack)[NAME]
    assert {key: new["spec"][key] for key in FIELDS} == FIELDS
    assert new["spec"]["secretTemplate"]["annotations"] == {"backup": "yes"}
    assert (new["metadata"]["labels"]["team"], new["metadata"]["annotations"]["note"]) == ("a", "b")
    assert (stack.cluster.issuances, stack.writes) == ([], [])


def test_the_marks_of_the_old_ones_owner_stay_behind(layout):
    marks = {"app.kubernetes.io/instance": "edge", "kustomize.toolkit.fluxcd.io/name": "edge"}
    layout.find("Certificate", "shop-cert")["metadata"]["labels"] = marks
    stack = stack_of(layout)
    stack.up()
    assert not marks.keys() & own(stack)[NAME]["metadata"]["labels"].keys()


def test_the_stack_file_sets_and_removes_fields_and_a_webhooks_default_stays(layout):
    layout.find("Certificate", "shop-cert")["spec"] |= FIELDS
    stack = stack_of(layout)
    stack.up()
    stack.cluster.patch(("Certificate", "shop", NAME), {"spec": {"encodeUsagesInRequest": True}})
    stated(stack).update(renewBefore="10d", spec={"revisionHistoryLimit": ""}, labels={"a": "b"})
    stack.up()
    spec = own(stack)[NAME]["spec"]
    assert (spec["renewBefore"], spec["encodeUsagesInRequest"], stack.cluster.issuances) == ("240h0m0s", True, [])
    assert not spec.keys() & {"renewBeforePercentage", "revisionHistoryLimit"}
    del stated(stack)["labels"]
    stated(stack).update(privateKey={"algorithm": "ECDSA"}, spec={"subject": {"countries": ["NZ"]}})
    all_in(stack.up(), "onListenerSet")
    new = own(stack)[NAME]
    assert new["spec"]["subject"] == {"organizations": ["Shop"], "countries": ["NZ"]}
    assert ("a" in new["metadata"]["labels"], "signatureAlgorithm" in new["spec"]) == (False, False)
    assert key_type(served(stack))[0] == "ECDSA"


def test_a_keystore_whose_password_stays_behind_holds_the_app(layout):
    store = {"pkcs12": {"create": True, "passwordSecretRef": {"name": "pass", "key": "p"}}}
    layout.find("Certificate", "shop-cert")["spec"]["keystores"] = store
    stack = stack_of(layout)
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "FieldNotPortable"}, [])
    stated(stack)["spec"] = {"keystores": ""}
    all_in(stack.up(), "onListenerSet")


def test_a_password_in_the_old_spec_is_copied_nowhere(layout):
    layout.find("Certificate", "shop-cert")["spec"]["keystores"] = {"jks": {"create": True, "password": "hunter2"}}
    layout.add(manifests.manifest(*manifests.SECRET, "shop", "pass"))
    stack = stack_of(layout)
    stack.gateway["rollbackWindow"] = "0s"
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "FieldNotPortable"}, [])
    stated(stack)["spec"] = {"keystores": {"jks": {"passwordSecretRef": {"name": "pass", "key": "p"}}}}
    all_in(stack.up(), "onListenerSet")
    assert [key for key, obj in stack.cluster.objects.items() if "hunter2" in str(obj)] == [
        ("Certificate", "gateway", "shop-cert")
    ]


def test_a_field_in_the_wrong_place_is_an_error():
    with pytest.raises(ValidationError, match=r"spec\.issuerRef cannot be set there; use issuer"):
        CertManager(spec={"issuerRef": {"name": "x"}})
    with pytest.raises(ValidationError, match=r"spec\.dnsNames must be a list"):
        CertManager(spec={"dnsNames": "x"})
    with pytest.raises(ValidationError, match=r"certManager\.spec is only for apps"):
        ValkeyCertificates.model_validate({"server": {"certManager": {"spec": {}}}})


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"dnsNames": [1]}, "dnsNames must be a list of texts"),
        ({"ipAddresses": [{"a": 1}]}, "ipAddresses must be a list of texts"),
        ({"commonName": ["a"]}, "commonName must be a text"),
        ({"keystores": {"jks": True}}, "keystores.jks must be a mapping"),
        ({"secretTemplate": {"labels": ["a"]}}, "secretTemplate.labels must be a mapping of texts"),
        ({"renewBeforePercentage": "25"}, "renewBeforePercentage must be a whole number"),
    ],
)
def test_a_field_of_the_wrong_type_is_an_error(spec, words):
    with pytest.raises(ValidationError, match=f"spec.{words}"):
        CertManager(spec=spec)


@pytest.mark.parametrize("moved", [False, True])
def test_an_issuer_that_was_pointed_at_staging_is_reported_before_it_renews(layout, moved):
    layout.add(acme_issuer({"dns01": {}}))
    stack = stack_of(layout)
    if moved:
        all_in(stack.up(), "onListenerSet")
    stack.cluster.store(acme_issuer({"dns01": {}}, server=STAGING))
    stack.cluster.settle()
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "CertificateNotTrusted"}, [])
    stack.apps["shop"]["allowUntrustedCertificate"] = True
    all_in(stack.up(), "onListenerSet")


def test_a_staging_ca_is_tried_aside_and_served_only_when_the_stack_file_says_so(layout):
    layout.add(acme_issuer({"dns01": {}}, name="staging", server=STAGING))
    stack = stack_of(layout)
    stack.up()
    before, seen = served(stack), set()
    stack.cluster.on_write = lambda: seen.add(served(stack))
    stack.config["issuers"]["lab"]["existing"]["name"] = "staging"
    assert "which nothing serves" in stack.preview()["shop"].preview
    assert outcomes(stack.up()) == outcomes(stack.up()) == {"shop": "CertificateNotTrusted"}
    assert (seen, stack.cluster.issuances) == ({before}, [("shop", f"{NAME}-next")])
    stack.config["issuers"]["lab"]["existing"]["name"] = manifests.ISSUER
    all_in(stack.up(), "onListenerSet")
    assert (seen, list(own(stack))) == ({before}, [NAME])
    stack.config["issuers"]["lab"]["existing"]["name"] = "staging"
    stack.apps["shop"]["allowUntrustedCertificate"] = True
    all_in(stack.up(), "onListenerSet")
    assert "strange" in served(stack).issuer.rfc4514_string()


@pytest.mark.parametrize("writes", range(1, 13, 2))
def test_a_new_key_costs_one_order_and_ends_under_the_first_name_wherever_the_run_dies(layout, writes):
    stack = stack_of(layout, lag=writes % 3)
    stack.up()
    Traffic(layout, stack.cluster)
    stated(stack)["privateKey"] = {"algorithm": "RSA"}
    with suppress(Killed):
        stack.up(die_after=writes)
    stack.cluster.settle()
    assert refs(stack)[0].removeprefix("shop/") in own(stack), "what is served is still renewed"
    all_in(stack.up(), "onListenerSet")
    assert (key_type(served(stack))[0], len(stack.cluster.issuances)) == ("RSA", 1)
    assert (refs(stack), list(own(stack)), list(own(stack, "Secret"))) == ([f"shop/{NAME}"], [NAME], [NAME])


@pytest.mark.parametrize(
    ("tls", "rsa", "ecdsa"),
    [
        ({}, "", ""),
        ({"ciphers": ["ECDHE-RSA-AES128-GCM-SHA256"]}, "", "tls.ciphers"),
        ({"ciphers": ["AES128-SHA"], "minVersion": "1.3"}, "", ""),
        ({"ciphers": ["[ECDHE-ECDSA-AES128-GCM-SHA256|ECDHE-ECDSA-CHACHA20-POLY1305]"]}, "tls.ciphers", ""),
        ({"signatureAlgorithms": ["rsa_pss_rsae_sha256"]}, "", "tls.signatureAlgorithms"),
    ],
)
def test_the_settings_that_rule_out_a_type_of_key(tls, rsa, ecdsa):
    assert (refusal(tls, "RSA"), refusal(tls, "ECDSA")) == (rsa, ecdsa)


def with_rsa(layout, **certificate):
    layout.add(manifests.certificate("gateway", "rsa", "rsa-tls", HOST, privateKey={"algorithm": "RSA"}, **certificate))
    layout.add(manifests.certificate("gateway", "other", "other-tls", "other.test"))
    layout.listeners[-1]["tls"]["certificateRefs"] += [{"name": "other-tls"}, {"name": "rsa-tls"}]


def test_both_types_of_key_move_and_go_back_and_another_hosts_certificate_stays_behind(layout):
    with_rsa(layout)
    stack = stack_of(layout)
    start = specs(stack.cluster)
    all_in(stack.up(), "onListenerSet")
    assert (refs(stack), stack.cluster.issuances) == ([f"shop/{NAME}", f"shop/{HOST}-listener-rsa-tls"], [])
    stack.up()
    assert stack.writes == []
    stated(stack)["spec"] = {"subject": {"organizations": ["Shop"]}}
    all_in(stack.up(), "onListenerSet")
    assert (refs(stack), len(stack.cluster.issuances)) == ([f"shop/{NAME}", f"shop/{HOST}-listener-rsa-tls"], 2)
    stack.apps["shop"]["dropOtherCertificates"] = True
    stack.up()
    assert (refs(stack), list(own(stack))) == ([f"shop/{NAME}"], [NAME])
    stack.destroy()
    assert specs(stack.cluster) == start


def test_both_old_certificates_are_retired_and_each_is_revived_with_its_own_type_of_key(layout):
    with_rsa(layout)
    stack = stack_of(layout)
    stack.gateway["rollbackWindow"] = "0s"
    stack.up()
    assert [key[2] for key in stack.cluster.objects if key[:2] == ("Certificate", "gateway")] == ["other"]
    stack.destroy()
    stack.cluster.settle()
    leaves = (
        leaf_of(stack.cluster.objects["Secret", "gateway", name]["data"]["tls.crt"]) for name in ("shop-tls", "rsa-tls")
    )
    assert ([key_type(leaf)[0] for leaf in leaves], stack.cluster.issuances) == (["ECDSA", "RSA"], [])


def test_a_certificate_that_somebody_deletes_returns_with_its_fields(layout):
    layout.find("Certificate", "shop-cert")["spec"] |= FIELDS
    stack = stack_of(layout)
    stack.up()
    stack.cluster.delete(("Certificate", "shop", NAME))
    all_in(stack.up(), "onListenerSet")
    assert ({key: own(stack)[NAME]["spec"][key] for key in FIELDS}, stack.cluster.issuances) == (FIELDS, [])


def test_a_namespace_that_is_deployed_again_gets_both_certificates_with_their_fields(layout):
    with_rsa(layout, subject={"organizations": ["Shop"]})
    stack = stack_of(layout)
    stack.gateway["rollbackWindow"] = "0s"
    stack.up()
    for key in [key for key in stack.cluster.objects if key[1] == "shop" and key[0] != "HTTPRoute"]:
        stack.cluster.delete(key)
    stack.cluster.settle()
    all_in(stack.up(), "onListenerSet")
    assert [each["spec"].get("subject") for each in own(stack).values()] == [None, {"organizations": ["Shop"]}]


def test_a_second_certificate_of_another_issuer_is_used_where_it_is(layout):
    layout.add(acme_issuer({"dns01": {}}, name="lab-ca-2"))
    with_rsa(layout, issuer="lab-ca-2")
    stack = stack_of(layout)
    all_in(stack.up(), "onListenerSet")
    stack.cluster.now += timedelta(days=8)
    stack.up()
    assert refs(stack) == [f"shop/{NAME}", "gateway/rsa-tls"]
    assert ("Certificate", "gateway", "rsa") in stack.cluster.objects
    assert [key[1] for key in stack.cluster.objects if key[0] == "ReferenceGrant"] == ["gateway"]


@pytest.mark.parametrize("provided", [False, True])
def test_an_origin_certificate_moves_and_is_judged_against_itself(layout, provided):
    layout.add(acme_issuer({"dns01": {}}, name="origin", server="https://cdn.test"))
    layout.config["issuers"]["lab"]["existing"]["name"] = "origin"
    layout.add(manifests.certificate("gateway", "shop-cert", "shop-tls", "origin.example.test", issuer="origin"))
    layout.objects.remove(layout.find("Certificate", "shop-cert"))
    if provided:
        layout.config["apps"]["shop"]["certificate"] = {"secretName": "shop-tls", "namespace": "gateway"}
    stack = stack_of(layout)
    before = served(stack)
    report = stack.up()["shop"]
    assert (report["state"], report["probed"], served(stack)) == ("onListenerSet", True, before), report
    stack.apps["shop"]["certificate"] = {"secretName": "mine"}
    for files, outcome in (
        (issue("x", STRANGE_ROOT, hosts=["elsewhere.test"]), "SecretWrongHost"),
        (issue("x", issue("unknown root", ca=True), hosts=["origin.example.test"]), "CertificateNotTrusted"),
        (issue("x", STRANGE_ROOT, hosts=["origin.example.test"]), "onListenerSet"),
    ):
        stack.cluster.store(tls_secret("shop", "mine", files))
        assert outcomes(stack.up()) == {"shop": outcome}
    stack.attach("gateway")
    all_in(stack.up(), "onGateway")


def test_a_chain_with_an_expired_member_is_never_served(layout):
    files, cross = issued((HOST,), 7), issue("old cross-signed root", ROOT, ca=True, days=-1)
    layout.add(tls_secret("shop", "bought", files | {"tls.crt": files["tls.crt"] + cross["tls.crt"]}))
    stack = layout.stack()
    stack.up()
    stack.apps["shop"]["certificate"] = {"secretName": "bought"}
    assert (outcomes(stack.up()), stack.writes) == ({"shop": "SecretExpired"}, [])


def test_a_shim_certificate_of_two_listeners_is_not_relied_on(layout):
    blog = layout.app("blog")
    old = layout.find("Certificate", "shop-cert")
    old["spec"]["dnsNames"].append(blog.hostname)
    old["metadata"]["ownerReferences"] = [{"kind": "Gateway", "name": "shared"}]
    layout.listeners[-1]["tls"]["certificateRefs"][0]["name"] = "shop-tls"
    stack = layout.stack()
    assert "is kept for" not in stack.preview()["shop"].preview
    stack.apps["shop"]["certificate"] = {"secretName": "shop-tls", "namespace": "gateway"}
    assert stack.preview()["shop"].step.reason == "SecretWouldLapse"


def test_a_host_that_starts_during_another_s_drain_takes_after_the_listener_s_own_certificate():
    layout = on_wildcard()
    layout.app("blog", on="https")
    next(each for each in layout.objects if each["kind"] == "Certificate")["spec"]["subject"] = FIELDS["subject"]
    stack = layout.stack()
    blog = stack.apps.pop("blog")
    while "-drain-" not in str(stack.cluster.objects[GATEWAY]["spec"]):
        with suppress(Killed):
            stack.up(die_after=1)
    stack.apps["blog"] = blog
    all_in(stack.up(), "onListenerSet")
    written = [each.obj for each in stack.writes if each.kind.name == "Certificate"]
    assert [each["spec"].get("subject") for each in written] == [FIELDS["subject"]]
