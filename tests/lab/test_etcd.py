"""The etcd section with real Pulumi, cert-manager, etcd and kube-apiserver. Cluster API's controllers are stand-ins."""

import base64
import json
import re

import pytest
from cryptography import x509

from certshift.engine.run import CannotRemoveError
from certshift_lab import crds
from certshift_lab.demos import etcd as demo
from certshift_lab.kube import is_true
from certshift_lab.manifests import CERTIFICATE
from certshift_lab.stand_ins.etcd_pki import make_ca
from certshift_lab.stand_ins.etcd_servers import EtcdMembers
from certshift_lab.stand_ins.etcd_site import PAUSED, EtcdSite
from certshift_lab.stand_ins.etcdadm import StandInControlPlane, StandInEtcdadm
from certshift_lab.waiting import until
from tests.support.crds import BEST_CRD_ROOT
from tests.support.runs import destroy, preview, up

NOWHERE = "https://127.0.0.1:1"


@pytest.fixture(scope="module", autouse=True)
def cluster_api(lab):
    for system in ("cluster-api", "etcdadm"):
        crds.install(lab.kube, system, BEST_CRD_ROOT)


def test_a_new_api_server_reaches_etcd_only_after_up(lab, tmp_path):
    assert demo.story(lab, tmp_path) == []
    assert "certificate has expired" in (tmp_path / "etcd/logs/etcd-1.log").read_text()


def test_a_pause_left_by_a_kill_fails_up_until_it_is_resolved(lab, project):
    site = EtcdSite(lab.kube)
    site.create(NOWHERE)
    etcdadm = StandInEtcdadm(site)
    etcdadm.reconcile()
    config = site.config(etcdadm={"infrastructureTemplate": "next"}) | {"onHold": "warn"}
    project.configure(config)
    run = project.start("up")
    until(lambda: site.etcdadm()["metadata"]["generation"] == 2, "the rollout to start")
    run.kill()
    project.cancel(check=False)

    project.configure(config | {"timeout": "1s"})
    failed = project.up(check=False)
    assert failed.code != 0
    assert "still paused by certshift" in failed.output
    assert project.outputs()["etcd"]["edge"]["paused"] is True

    for _ in range(3):
        etcdadm.reconcile()
    project.configure(config)
    output = project.up().output
    assert PAUSED not in site.control_plane()["metadata"]["annotations"]
    assert project.outputs()["etcd"]["edge"]["serial"] == site.serial
    written = output + json.dumps(project.state())
    for key in (site.client_data()["tls.key"], site.ca.data["tls.key"]):
        assert key.splitlines()[2].decode() not in written
        assert base64.b64encode(key).decode()[60:120] not in written

    project.preview("--expect-no-changes")
    site.renew(days_left=30)
    due = project.preview("--expect-no-changes", check=False)
    assert due.code != 0
    assert "will renew the client certificate" in due.output


def add_issuer(site, name, ca):
    site.put_secret(name, ca.data)
    issuer = site.manifest(("cert-manager.io/v1", "Issuer"), name, {"ca": {"secretName": name}})
    site.kube.apply(issuer)


def issued_by(site, issuer, **entry):
    issuers = {"etcd": {"existing": {"kind": "Issuer", "name": issuer}}}
    return site.config(certificate={"certManager": {"issuer": "etcd"}}, **entry) | {"issuers": issuers}


def test_cert_manager_issues_for_plain_cluster_api(lab, tmp_path):
    site = EtcdSite(lab.kube)
    with EtcdMembers(tmp_path, site.ca) as members:
        site.create(members.endpoint, etcdadm=False, days_left=30)
        add_issuer(site, "right", site.ca)
        add_issuer(site, "wrong", make_ca("other"))
        before, config = site.serial, issued_by(site, "right", rollControlPlane=True)
        with StandInControlPlane(site, managed=False) as plane:
            until(lambda: plane.boots, "the first Machine")
            assert up(lab.kubeconfig, issued_by(site, "wrong"))["etcd"]["edge"]["reason"] == "IssuerNotTrusted"
            assert site.serial == before

            # It would have another subject and another type of key.
            unseen = issued_by(site, "right", probe={"endpoints": [NOWHERE]})
            assert up(lab.kubeconfig, unseen)["etcd"]["edge"]["reason"] == "CertificateUnproven"
            assert (site.serial, lab.kube.list(*CERTIFICATE, site.namespace)) == (before, [])

            said = []
            report = up(lab.kubeconfig, config, say=said.append)["etcd"]["edge"]
            assert any("to try it against etcd" in line for line in said)
            assert not lab.kube.secret(site.namespace, f"certshift.{site.client_secret}")
            assert (report["state"], report["probed"], report["needsRestart"]) == ("ready", True, [])
            assert not preview(lab.kubeconfig, config).pending
            leaf = x509.load_pem_x509_certificate(site.client_data()["tls.crt"])
            assert leaf.subject.rfc4514_string() == "CN=edge-kube-apiserver-etcd-client"

            # A renewal of cert-manager's own is followed by one more roll.
            lab.kube.delete("v1", "Secret", site.namespace, site.client_secret)
            renewed = up(lab.kubeconfig, config)["etcd"]["edge"]
            assert [boot.serial for boot in plane.boots] == [before, report["serial"], renewed["serial"]]

    with pytest.raises(CannotRemoveError, match="DeleteNotAllowed"):
        destroy(lab.kubeconfig, config)
    destroy(lab.kubeconfig, config | {"allowDelete": ["etcd.edge"]})
    assert lab.kube.list(*CERTIFICATE, site.namespace) == []
    assert site.serial == renewed["serial"]


def test_a_certificate_that_cert_manager_signed_under_another_ca_is_issued_again(lab):
    site = EtcdSite(lab.kube)
    site.create(NOWHERE, etcdadm=False)
    add_issuer(site, "etcd-ca", make_ca("other"))
    spec = {"secretName": site.client_secret, "commonName": "client", "usages": ["client auth"], "duration": "8760h"}
    lab.kube.apply(site.manifest(CERTIFICATE, "theirs", spec | {"issuerRef": {"name": "etcd-ca"}}))
    until(lambda: is_true(lab.kube.get(*CERTIFICATE, site.namespace, "theirs"), "Ready"), "the Certificate")
    assert up(lab.kubeconfig, site.config())["etcd"]["edge"]["reason"] == "IssuerNotTrusted"

    site.put_secret("etcd-ca", site.ca.data)

    assert up(lab.kubeconfig, site.config())["etcd"]["edge"]["state"] == "ready"
    x509.load_pem_x509_certificate(site.client_data()["tls.crt"]).verify_directly_issued_by(site.ca.certificate)


def test_a_private_ca_under_an_etcd_rotates_its_intermediate_and_refuses_a_new_root(lab):
    site = EtcdSite(lab.kube)
    site.create(NOWHERE, etcdadm=False)
    lab.kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cert-manager"}})
    entry = site.config(certificate={"certManager": {"issuer": "ca"}})

    def run(more, **ca):
        issuers = {"issuers": {"ca": {"privateCA": {"name": site.namespace, "otherCertificates": "reissue", **ca}}}}
        return up(lab.kubeconfig, issuers | more, stack=site.namespace)

    site.put_secret("edge-etcd", {"tls.crt": run({})["issuers"]["ca"]["trustBundle"].encode()})
    voucher = re.search(r"vouchFor: (client-\w+)", run(entry)["etcd"]["edge"]["message"])[1]
    entry["etcd"]["edge"]["probe"] = {"vouchFor": voucher}
    first = run(entry)["etcd"]["edge"]["serial"]
    rotated = run(entry, intermediate={"generation": 2})
    assert (rotated["issuers"]["ca"]["phase"], rotated["etcd"]["edge"]["state"]) == ("stable", "ready")
    assert site.serial != first

    refused = run(entry, generation=2, intermediate={"generation": 2})
    assert refused["issuers"]["ca"]["reason"] == "CARotationRefused"
    assert refused["etcd"]["edge"]["serial"] == rotated["etcd"]["edge"]["serial"]
    assert run(entry, intermediate={"generation": 2})["issuers"]["ca"]["phase"] == "stable"

    issuer = {"kind": "ClusterIssuer", "name": site.namespace}
    spec = {"secretName": "core-managed-etcd", "commonName": "etcd", "isCA": True, "issuerRef": issuer}
    lab.kube.apply(site.manifest(CERTIFICATE, "etcdadm-ca", spec))
    etcdadm_ca = until(lambda: lab.kube.secret(site.namespace, "core-managed-etcd"), "the etcdadm CA")
    held = run({}, intermediate={"generation": 3})["issuers"]["ca"]
    assert (held["reason"], "etcdadm" in held["message"]) == ("CARotationRefused", True)
    assert lab.kube.secret(site.namespace, "core-managed-etcd") == etcdadm_ca
