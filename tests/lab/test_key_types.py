"""Each type of key that a stack file accepts, against the programs that must use it."""

import pytest

from certshift.certs.material import key_type, read_certificates
from certshift_lab import crds
from certshift_lab.grpc_cluster import GrpcCluster
from certshift_lab.load import Load
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CLUSTER_ISSUER
from certshift_lab.operator_sites import MultigresSite
from certshift_lab.stand_ins.etcd_servers import ControlPlaneNode, EtcdMembers
from certshift_lab.stand_ins.etcd_site import EtcdSite
from certshift_lab.stand_ins.multigres import install_crds
from tests.lab.test_etcd import add_issuer, issued_by
from tests.support import runs
from tests.support.crds import BEST_CRD_ROOT
from tests.support.operator_stack import Stack, outcome
from tests.support.scene import Scene, all_in, outcomes

pytestmark = pytest.mark.soak

# The other lab tests use ECDSA 256 and RSA 2048.
KEYS = [("Ed25519", None), ("ECDSA", 384), ("ECDSA", 521), ("RSA", 3072), ("RSA", 4096)]
every_key = pytest.mark.parametrize("key", KEYS, ids=str)
# cert-manager takes minutes to make such a key, so it is tried only where one is enough.
and_the_largest = pytest.mark.parametrize("key", [*KEYS, ("RSA", 8192)], ids=str)
PATIENT = {"timeout": "30m"}


def keyed(key):
    return {"privateKey": {"algorithm": key[0], "size": key[1]}}


def private_ca(name, key):
    return {"own": {"privateCA": {"name": name, "root": keyed(key), "intermediate": keyed(key)}}}


def keys_in(pem):
    return [key_type(each) for each in read_certificates(pem)]


@and_the_largest
def test_an_app_changes_to_it_under_load_or_is_held_before_any_write(site, key):
    (app,) = site.add_apps("shop")
    scene = Scene(site, [app])
    all_in(scene.up(), "onListenerSet")
    scene.apps["shop"]["certificate"]["certManager"] |= keyed(key)
    scene.config |= PATIENT
    with Load(site.address, [app.hostname], site.lab.ca_file) as load:
        reports = scene.up()
    assert load.failed == 0, load
    if key[0] == "Ed25519":
        assert (outcomes(reports), scene.client.writes) == ({"shop": "KeyNotServable"}, [])
    else:
        all_in(reports, "onListenerSet")
        served = read_certificates(site.kube.secret(app.namespace, f"{app.hostname}-listener-tls")["tls.crt"])[0]
        assert (key_type(served), site.request(app.hostname).serial) == (key, served.serial_number)


@every_key
def test_grpc_works_under_a_ca_with_it(lab, key):
    leaf = ("ECDSA", 256) if key in (("Ed25519", None), ("ECDSA", 521)) else key  # Those two are refused for a leaf.
    with GrpcCluster(lab) as cluster:
        entry = cluster.entry("own") | {"server": keyed(leaf), "client": keyed(leaf)}
        config = {"issuers": private_ca(cluster.namespace, key), "clusters": {"orders": entry}} | PATIENT
        runs.up(lab.kubeconfig, config)
        cluster.start(0)
        with cluster.load(cluster.resolver()) as load:
            report = runs.up(lab.kubeconfig, config)["clusters"]["orders"]
        assert (report["state"], report["probed"], load.failures) == ("ready", True, [])
        assert keys_in(cluster.files()["tls.crt"] + cluster.files()["ca.crt"]) == [leaf, key, key]


@every_key
def test_multigres_works_under_a_ca_with_it(lab, key):
    install_crds(lab.kube, BEST_CRD_ROOT)
    with MultigresSite(lab) as site:
        site.start()
        entry = {"issuer": "own", "allowDisruption": True}
        try:
            report = Stack(site, "multigres", entry, issuers=private_ca(site.namespace, key)).up()
            assert outcome(report) == ("ready", "MtlsOn", True)
            client = site.secret(site.identity("multigres-operator"))
            name = site.kube.get(*CLUSTER_ISSUER, None, report["clusterIssuer"])["spec"]["ca"]["secretName"]
            assert site.wrongly_accepted(client, site.kube.secret(CERT_MANAGER_NAMESPACE, name)) == []
            assert (site.call(client), keys_in(client["ca.crt"])) == ({"OK"}, [key])
        finally:
            site.kube.delete(*CLUSTER_ISSUER, None, "supabase-issuer")


@and_the_largest
def test_an_api_server_reaches_etcd_with_it(lab, tmp_path, key):
    crds.install(lab.kube, "cluster-api", BEST_CRD_ROOT)
    site = EtcdSite(lab.kube)
    with EtcdMembers(tmp_path / "etcd", site.ca) as members:
        site.create(members.endpoint, etcdadm=False, days_left=30)
        add_issuer(site, "etcd-ca", site.ca)
        config = issued_by(site, "etcd-ca") | PATIENT
        config["etcd"]["edge"]["certificate"]["certManager"] |= keyed(key)
        report = runs.up(lab.kubeconfig, config)["etcd"]["edge"]
        assert (report["state"], report["probed"], keys_in(site.client_data()["tls.crt"])) == ("ready", True, [key])
        with ControlPlaneNode(tmp_path / "node", members.endpoint, site.ca.data["tls.crt"], site.client_data()) as node:
            assert node.reaches_etcd(), node.last_words
