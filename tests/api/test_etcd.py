"""The etcd section against a real API server and a real etcd. The controllers are stand-ins, stepped or running."""

from contextlib import suppress

import pytest
from cryptography import x509

from certshift.engine.run import CannotRemoveError
from certshift.etcd.model import endpoint_address
from certshift.kube.client import Client
from certshift.kube.config import Target
from certshift.planning import Done
from certshift.probes.etcd import ClientPair, EtcdHealth
from certshift_lab import crds
from certshift_lab.kube import CRD
from certshift_lab.manifests import manifest
from certshift_lab.stand_ins.etcd_pki import SERVER, issue, make_ca
from certshift_lab.stand_ins.etcd_servers import EtcdMembers
from certshift_lab.stand_ins.etcd_site import PAUSED, SKIP_PAUSE, EtcdSite
from certshift_lab.stand_ins.etcdadm import StandInControlPlane, StandInEtcdadm
from certshift_lab.waiting import until
from tests.support.crds import BEST_CRD_ROOT, both_crds
from tests.support.runs import CountingClient, Killed, destroy, preview, up

CA = make_ca()
NOWHERE = "https://127.0.0.1:1"


def install(api_server, root, version="v1beta2"):
    """With v1beta1, the cluster is one that has never heard of v1beta2."""
    found = crds.load("cluster-api", root)
    for each in (each for crd in found for each in crd["spec"]["versions"] if version == "v1beta1"):
        each["served"] = each["storage"] = each["name"] == version
    crds.replace(api_server.kube, *found, *crds.load("etcdadm", root))
    client = Client(Target(str(api_server.kubeconfig)))

    def discovered():
        newer = [kind for kind in client.kinds() if kind.api_version.endswith("cluster.x-k8s.io/v1beta2")]
        return len(newer) == (3 if version == "v1beta2" else 0)

    until(discovered, "discovery")
    client.close()


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    with EtcdMembers(tmp_path_factory.mktemp("etcd"), CA) as members:
        yield members


class Cluster:
    def __init__(self, api_server, root=BEST_CRD_ROOT, version="v1beta2", members=None, days_left=200, renews=False):
        install(api_server, root, version)
        self.kubeconfig, self.site = api_server.kubeconfig, EtcdSite(api_server.kube, version, ca=CA)
        self.site.create(members.endpoint if members else NOWHERE, days_left=days_left)
        self.etcdadm, self.plane = StandInEtcdadm(self.site, members, renews=renews), StandInControlPlane(self.site)
        self.step()
        self.first_serial, self.clients = self.site.serial, []

    def step(self, times=1):
        for _ in range(times):
            self.etcdadm.reconcile()
            self.plane.reconcile()

    def up(self, timeout="3m", die_after=None, **entry):
        self.clients.append(CountingClient(self.kubeconfig, die_after))
        config = self.site.config(**entry) | {"timeout": timeout}
        return up(self.kubeconfig, config, client=self.clients[-1])["etcd"]["edge"]

    def preview(self, **entry):
        return preview(self.kubeconfig, self.site.config(**entry)).wanted[0]

    @property
    def secret_writes(self):
        return [write for client in self.clients for write in client.writes if write.kind.name == "Secret"]

    @property
    def marks(self):
        return {PAUSED, SKIP_PAUSE} & self.site.control_plane()["metadata"].get("annotations", {}).keys()

    def secret(self, suffix="apiserver-etcd-client"):
        return self.site.kube.get("v1", "Secret", self.site.namespace, f"edge-{suffix}")


@both_crds
@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_a_rollout_that_up_starts_costs_one_renewal_and_one_roll(api_server, crd_root, version):
    cluster = Cluster(api_server, crd_root, version)
    entry = {"rollControlPlane": True, "etcdadm": {"infrastructureTemplate": "edge-etcd-2"}}
    ca_before = cluster.secret("managed-etcd"), cluster.secret("etcd")
    assert "pause KubeadmControlPlane" in cluster.preview(**entry).preview

    with cluster.etcdadm, cluster.plane:
        report = cluster.up(**entry)

    assert (report["state"], report["serial"]) == ("ready", cluster.site.serial)
    assert [boot.serial for boot in cluster.plane.boots] == [cluster.first_serial, cluster.site.serial]
    assert cluster.site.serial != cluster.first_serial
    assert (len(cluster.secret_writes), cluster.etcdadm.rollouts, cluster.marks) == (1, 1, set())
    assert (cluster.secret("managed-etcd"), cluster.secret("etcd")) == ca_before
    assert cluster.up(**entry) == report == cluster.preview(**entry).report()
    assert cluster.clients[-1].writes == []


def test_a_rollout_waits_for_its_machine_template(api_server):
    cluster, entry = Cluster(api_server), {"etcdadm": {"infrastructureTemplate": "next"}}
    site, group, plural = cluster.site, "infrastructure.cluster.x-k8s.io", "testmachinetemplates"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "TestMachineTemplate", "plural": plural}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    crds.replace(site.kube, manifest(*CRD, None, f"{plural}.{group}", spec=spec))
    template = f"{group}/v1", names["kind"]
    site.change(site.etcdadm(), {"spec": {"infrastructureTemplate": {"apiVersion": template[0], "kind": template[1]}}})
    with cluster.etcdadm, cluster.plane:
        assert cluster.up()["state"] == "ready"
        until(lambda: cluster.preview(**entry).step.reason == "TemplateNotFound", "the hold")
        assert (cluster.up(**entry)["reason"], cluster.clients[-1].writes) == ("TemplateNotFound", [])
        site.kube.create(manifest(*template, site.namespace, "next"))
        assert cluster.up(**entry)["state"] == "ready"


def test_a_run_killed_after_each_write_still_renews_once_and_first(api_server):
    cluster, report = Cluster(api_server), None
    with cluster.etcdadm, cluster.plane:
        while report is None:
            assert len(cluster.clients) < 10
            with suppress(Killed):
                report = cluster.up(die_after=1, rollControlPlane=True, etcdadm={"infrastructureTemplate": "next"})
    assert len(cluster.clients) == 6
    assert (report["state"], len(cluster.secret_writes), cluster.marks) == ("ready", 1, set())
    assert [boot.serial for boot in cluster.plane.boots] == [cluster.first_serial, report["serial"]]


@pytest.mark.parametrize("renews", [False, True], ids=["old-controller", "controller-renews"])
def test_a_rollout_under_way_keeps_the_other_pause_in_place_until_the_secret_is_fresh(api_server, renews):
    cluster = Cluster(api_server, renews=renews)
    cluster.etcdadm.may_finish = lambda: SKIP_PAUSE in cluster.marks
    cluster.site.start_rollout("next")
    cluster.step()
    assert cluster.marks == {PAUSED}

    with cluster.etcdadm, cluster.plane:
        report = cluster.up()
        until(lambda: cluster.etcdadm.phase == "steady", "the rollout's end")

    assert len(cluster.secret_writes) == (0 if renews else 1)
    assert cluster.first_serial != report["serial"] == cluster.plane.boots[1].serial


def test_a_rollout_that_ended_between_runs_is_repaired(api_server):
    cluster = Cluster(api_server, days_left=365)
    cluster.up()
    cluster.site.start_rollout("next")
    cluster.step(8)
    assert (cluster.etcdadm.phase, cluster.plane.boots[1].serial) == ("steady", cluster.first_serial)
    assert "older than the last etcd rollout" in cluster.preview().preview

    report = cluster.up()

    assert report["serial"] != cluster.first_serial
    assert report["needsRestart"][0] == "Machine edge-node-2"
    assert isinstance(cluster.preview().step, Done)


def test_a_timeout_leaves_a_critical_pause_that_destroy_does_not_lift(api_server):
    cluster = Cluster(api_server)
    entry = {"etcdadm": {"infrastructureTemplate": "next"}}
    with pytest.raises(Killed):
        cluster.up(die_after=2, **entry)

    report = cluster.up(timeout="1ms", **entry)

    assert (report["state"], report["critical"], report["reason"]) == ("held", True, "EtcdRollingOut")
    assert "kubectl annotate" in report["message"]
    with pytest.raises(CannotRemoveError, match="PauseLeftBehind"):
        destroy(cluster.kubeconfig, cluster.site.config(**entry))
    assert cluster.marks == {PAUSED, SKIP_PAUSE}

    cluster.step(3)
    assert cluster.up(**entry)["state"] == "ready"
    destroy(cluster.kubeconfig, cluster.site.config(**entry))
    assert not cluster.site.control_plane()["metadata"].get("annotations")
    assert cluster.site.serial != cluster.first_serial


def test_a_refused_change_gives_the_pause_back(api_server):
    cluster = Cluster(api_server)
    report = cluster.up(etcdadm={"etcdadmConfigSpec": {"noSuchField": "x"}})
    assert (report["reason"], report.get("critical"), cluster.marks) == ("WriteRefused", None, set())
    assert "noSuchField" in report["message"]
    assert cluster.secret_writes == []


def test_a_renewal_is_proved_and_changes_two_keys(api_server, members):
    cluster = Cluster(api_server, members=members, days_left=30)
    cluster.site.change(cluster.secret(), {"data": {"other": "eA=="}, "metadata": {"annotations": {"a": "b"}}})
    before = cluster.secret()

    report, after = cluster.up(), cluster.secret()

    assert (report["state"], report["probed"]) == ("ready", True)
    assert {key for key in after["data"] if after["data"][key] != before["data"][key]} == {"tls.crt", "tls.key"}
    for secret in (before, after):
        del secret["data"], secret["metadata"]["resourceVersion"], secret["metadata"]["managedFields"]
    assert before == after
    leaf = x509.load_pem_x509_certificate(cluster.site.client_data()["tls.crt"])
    leaf.verify_directly_issued_by(CA.certificate)
    assert leaf.subject.rfc4514_string() == "CN=edge-kube-apiserver-etcd-client,O=system:masters"


def test_nothing_is_written_that_etcd_refuses(api_server, tmp_path):
    with EtcdMembers(tmp_path, CA, client_ca=make_ca("other")) as members:
        cluster = Cluster(api_server, members=members, days_left=30)
        assert cluster.up()["reason"] == "EtcdRefused"
    assert cluster.clients[0].writes == []


def test_the_probe_tells_acceptance_from_every_kind_of_refusal(members):
    def outcome(pair, roots=CA, endpoint=members.endpoint):
        client = ClientPair(pair.data["tls.crt"], pair.data["tls.key"])
        return EtcdHealth(*endpoint_address(endpoint), roots.data["tls.crt"], client).run(None).outcome

    good, other = issue(CA, "client"), make_ca("other")
    assert outcome(good) == "accepted"
    for bad in (issue(CA, "client", -1), issue(other, "client"), issue(CA, "client", usages=(SERVER,))):
        assert outcome(bad) == "refused"
    assert outcome(good, roots=other) == "untrusted"
    assert outcome(good, endpoint=NOWHERE) == "unreachable"
