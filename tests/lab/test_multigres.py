"""Multigres under the stand-in operator, with real cert-manager and real gRPC mTLS servers as its poolers."""

import threading
from contextlib import contextmanager

import pytest
from cryptography import x509

from certshift.engine.run import CannotRemoveError
from certshift_lab.crds import REDUCED
from certshift_lab.demos import multigres as demo
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE, CLUSTER_ISSUER
from certshift_lab.operator_sites import MultigresSite
from certshift_lab.stand_ins.multigres import cluster_spec, install_crds
from certshift_lab.waiting import until
from tests.support.crds import BEST_CRD_ROOT
from tests.support.operator_stack import Stack, outcome

ON = ("ready", "MtlsOn", True)
LAB_CA = {"lab": {"existing": {"name": "lab-ca"}}}


@contextmanager
def private_stack(site, **entry):
    """Gives the stack and its CA's settings."""
    ca = {"generation": 1, "name": f"ca-{site.namespace}"}
    try:
        yield Stack(site, "multigres", {"issuer": "internal", **entry}, issuers={"internal": {"privateCA": ca}}), ca
    finally:
        site.kube.delete(*CLUSTER_ISSUER, None, "supabase-issuer")


def operator_client(site):
    return site.secret(site.identity("multigres-operator"))


def signer(site, issuer):
    name = site.kube.get(*CLUSTER_ISSUER, None, issuer)["spec"]["ca"]["secretName"]
    return site.kube.secret(CERT_MANAGER_NAMESPACE, name)


@pytest.mark.parametrize(("crd_root", "issuer_name"), [(REDUCED, True), (BEST_CRD_ROOT, False)], ids=["named", "alias"])
def test_a_live_cluster_gets_mtls_and_then_a_new_root_in_a_window(lab, crd_root, issuer_name):
    install_crds(lab.kube, crd_root, issuer_name=issuer_name)
    with MultigresSite(lab) as site, private_stack(site) as (stack, ca):
        site.start()
        before = site.cluster()["spec"]
        report = stack.up()
        assert outcome(report) == ("held", "DisruptionNotAllowed", False)
        assert ("warnings" in report) != issuer_name
        assert (site.cluster()["spec"], site.call(None)) == (before, {"OK"})

        report = stack.up(allowDisruption=True)
        assert outcome(report) == ON
        assert report["clusterIssuer"] == (ca["name"] if issuer_name else "supabase-issuer")
        named = {"issuerName": ca["name"]} if issuer_name else {}
        assert site.cluster()["spec"] == before | {"internalTLS": {"enabled": True}} | named
        old = operator_client(site)
        assert site.wrongly_accepted(old, signer(site, ca["name"])) == []
        stack.assert_at_rest()

        ca["generation"], started = 2, list(site.operator.pods.started)
        assert outcome(stack.up(allowDisruption=False)) == ON
        issuer = stack.reports["issuers"]["internal"]
        assert (issuer["reason"], issuer["phase"]) == ("RootChangeNeedsWindow", "widen")
        assert (operator_client(site), site.operator.pods.started) == (old, started)

        assert outcome(stack.up(allowDisruption=True)) == ON
        issuer, new = stack.reports["issuers"]["internal"], operator_client(site)
        assert (issuer["state"], issuer["phase"], issuer["generation"]) == ("ready", "stable", 2)
        assert (site.call(new), site.call(old | {"ca.crt": new["ca.crt"]})) == ({"OK"}, {"UNAVAILABLE"})
        stack.assert_at_rest()


def test_a_new_intermediate_needs_no_window_and_survives_a_kill_after_every_write(lab):
    install_crds(lab.kube, BEST_CRD_ROOT)
    with MultigresSite(lab) as site, private_stack(site, allowDisruption=True) as (stack, ca):
        site.start()
        assert outcome(stack.up_killed_after_every_write()[0]) == ON
        old, count = operator_client(site), len(site.operator.pods.started)

        ca["intermediate"] = {"generation": 2}
        report, kills = stack.up_killed_after_every_write(allowDisruption=False)
        assert (outcome(report), kills > 12) == (ON, True)
        assert stack.reports["issuers"]["internal"]["intermediateGeneration"] == 2
        restarted = site.operator.pods.started[count:]
        assert len(restarted) == len(set(restarted)) == 7
        assert restarted.index("orders-0-80-replica") < restarted.index("orders-0-80-primary")
        assert operator_client(site) != old
        assert site.call(old) == site.call(operator_client(site)) == {"OK"}


def test_long_names_a_slow_operator_client_and_going_back(lab):
    install_crds(lab.kube, BEST_CRD_ROOT)
    with MultigresSite(lab, "orders-primary-eu-west", "payments-production") as site:
        stack = Stack(site, "multigres", {"issuer": "lab", "spec": cluster_spec()}, issuers=LAB_CA)
        site.operator.shards.client_is_loaded = False

        def load_client():
            until(lambda: any("PoolerClientUnavailable" in line for line in stack.said), "the run to wait")
            site.operator.shards.client_is_loaded = True

        loader = threading.Thread(target=load_client)
        loader.start()
        assert outcome(stack.up()) == ON
        loader.join()
        served = x509.load_pem_x509_certificates(site.secret(site.server_name)["tls.crt"])[0]
        assert served.subject.rfc4514_string() == "CN=multipooler.orders-primary-eu-west.payments-production.-9123b4a1"
        address = f"{next(iter(site.operator.shards.addresses.values()))}:15270"
        assert outcome(stack.up(probe={"address": address})) == ON

        assert stack.up(internalTLS=False)["reason"] == "DisruptionNotAllowed"
        assert outcome(stack.up(allowDisruption=True)) == ("ready", "MtlsOff", False)
        assert site.call(None) == {"OK"}

        with pytest.raises(CannotRemoveError, match="allowDelete"):
            stack.destroy()
        stack.destroy(allowDelete=[site.name])
        assert site.cluster() == {}


def test_an_old_operator_is_recognised_after_one_switch_and_before_the_next(lab):
    install_crds(lab.kube, BEST_CRD_ROOT)
    entry = {"issuer": "lab", "allowDisruption": True}
    with MultigresSite(lab, release="calls-in-plaintext") as first, MultigresSite(lab, "billing") as second:
        first.start()
        second.start()
        stack = Stack(first, "multigres", entry, issuers=LAB_CA)
        report = stack.up()
        assert outcome(report) == ("held", "OperatorTooOld", False)
        assert first.identity("multigres-operator") in report["message"]
        assert first.cluster()["status"]["phase"] == "Progressing"

        next_stack = Stack(second, "multigres", entry, issuers=LAB_CA)
        until(lambda: next_stack.preview().step.reason == "OperatorTooOld", "the first cluster to count as evidence")
        assert f"{first.namespace}/orders" in next_stack.up()["message"]
        assert next_stack.writes == []

        first.operator.release = "current"
        until(lambda: operator_client(first), "the upgraded operator's certificate")
        assert outcome(stack.up()) == ON


def test_the_second_public_certificate_of_a_namespace_is_refused(lab):
    install_crds(lab.kube, BEST_CRD_ROOT)
    with MultigresSite(lab) as site:
        stack = Stack(site, "multigres", {"issuer": "lab", "spec": cluster_spec()}, issuers=LAB_CA)
        assert outcome(stack.up(certCommonName="db.orders.lab.test")) == ON

        site.create(cluster_spec(certCommonName="db.naive.lab.test", issuerName="lab-ca"), "naive")

        def refused():
            status = (lab.kube.get(*CERTIFICATE, site.namespace, "db.naive.lab.test") or {}).get("status", {})
            return any(each["reason"] == "IncorrectCertificate" for each in status.get("conditions", []))

        until(refused, "cert-manager to refuse the second Certificate")
        report = stack.up()
        assert outcome(report) == ON
        assert f"{site.namespace}/naive also asks" in report["warnings"][0]

        entry = {"name": "naive", "issuer": "lab", "allowDisruption": True}
        second = Stack(site, "multigres", entry, issuers=LAB_CA)
        assert (second.up()["reason"], second.writes) == ("PublicSecretCollision", [])


def test_the_demo_passes_through_real_pulumi_and_its_naive_control_does_not(lab, tmp_path, capsys):
    assert demo.run(lab, tmp_path) == []
    assert "just setting internalTLS: Progressing" in capsys.readouterr().out
