"""What others have set on a cluster, and what etcd has not been asked about."""

import re
from datetime import timedelta

import pytest

from certshift.probes.etcd import Answer
from certshift_lab.stand_ins.etcd_pki import CLIENT as CLIENT_AUTH
from certshift_lab.stand_ins.etcd_pki import SERVER, issue, make_ca
from tests.support.etcd import CA, CLIENT, PAUSED, START, TEMPLATE, FakeCluster, client_data, stamp

TWO = {"etcdadm": {"infrastructureTemplate": "two"}}


def due(**entry):
    cluster = FakeCluster(30, **entry)
    cluster.add_machine("old")
    cluster["old"]["metadata"]["creationTimestamp"] = "2029-01-01T00:00:00Z"
    return cluster


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_a_roll_that_the_user_has_planned_is_kept_and_then_followed(version):
    cluster, time = due(rollControlPlane=True, version=version), "2030-01-15T02:00:00Z"
    cluster["plane"]["spec"] |= {"rolloutAfter": time} if version == "v1beta1" else {"rollout": {"after": time}}
    step = cluster.up().step
    assert (step.reason, time in step.cause, len(cluster.secret_writes)) == ("RollPlanned", True, 1)
    cluster.now += timedelta(days=15)
    assert (cluster.up().step.reason, cluster["plane"]["metadata"]["generation"]) == ("ControlPlaneRolling", 1)


def test_a_time_that_the_topology_owns_is_asked_for_there():
    cluster, rollout = due(rollControlPlane=True), {"rollout": {"after": "2028-06-01T00:00:00Z"}}
    cluster["edge"]["spec"]["topology"] = {"controlPlane": rollout}
    cluster["plane"]["spec"] |= rollout
    step = cluster.up().step
    assert (step.reason, "topology.controlPlane.rollout.after" in step.cause) == ("OwnedByController", True)
    rollout["rollout"] = {"after": step.fix.split()[-1]}
    assert cluster.up().step.reason == "TopologyPending"
    cluster["plane"]["spec"] |= rollout
    assert (cluster.up().step.reason, cluster["plane"]["metadata"]["generation"]) == ("ControlPlaneRolling", 1)


def test_a_roll_that_something_took_back_is_not_waited_for():
    cluster = due(rollControlPlane=True)
    cluster.up()
    del cluster["plane"]["spec"]["rollout"]
    assert cluster.up().step.reason == "WriteNotKept"


@pytest.mark.parametrize("name", ["edge", "plane", "etcd"])
@pytest.mark.parametrize("entry", [{"rollControlPlane": True}, TWO])
def test_a_cluster_that_is_being_deleted_is_left_alone(entry, name):
    cluster = due(**entry)
    cluster[name]["metadata"]["deletionTimestamp"] = stamp(START)
    assert (cluster.up().step.reason, cluster.writes) == ("ClusterDeleting", [])


def test_certshifts_pause_does_not_block_a_deletion():
    cluster = due(**TWO)
    cluster.up()
    assert PAUSED in cluster.annotations
    cluster["edge"]["metadata"]["deletionTimestamp"] = stamp(START)
    assert (cluster.up().step.reason, PAUSED in cluster.annotations) == ("ClusterDeleting", False)


@pytest.mark.parametrize(("days_left", "reason"), [(30, "ClusterPaused"), (200, "Current")])
def test_a_paused_cluster_is_named_and_not_written(days_left, reason):
    cluster = FakeCluster(days_left)
    cluster["edge"]["spec"]["paused"] = True
    report = cluster.up().report()
    assert (report["reason"], "Cluster clusters/edge is paused" in str(report), cluster.writes) == (reason, True, [])


@pytest.mark.parametrize("entry", [TWO, {"etcdadm": {"etcdadmConfigSpec": {"cipherSuites": "x"}}}])
def test_no_rollout_starts_without_its_template(entry):
    cluster = due(**entry)
    cluster.serve_templates()
    assert (cluster.up().step.reason, cluster.writes) == ("TemplateNotFound", [])
    cluster.serve_templates("one", "two")
    cluster.hidden = [TEMPLATE.name]
    assert (TEMPLATE.resource in cluster.up().step.fix, cluster.writes) == (True, [])
    cluster.hidden = []
    assert cluster.up().step.reason == "EtcdRollingOut"


NAME = "edge-kube-apiserver-etcd-client"
UNLIKE = {
    "its subject": lambda: issue(CA, "root", 30, now=START).data,
    "its usages": lambda: issue(CA, NAME, 30, (CLIENT_AUTH, SERVER), now=START).data,
    "its signer": lambda: client_data(30, make_ca("other", now=START)),
    "none to compare": lambda: {"tls.crt": b""},
}


@pytest.mark.parametrize("words", UNLIKE)
def test_a_certificate_unlike_the_one_in_use_waits_for_a_member_or_a_voucher(words):
    cluster = due()
    cluster.put_secret(CLIENT, UNLIKE[words]())
    cluster.answer = Answer("unreachable")
    step = cluster.up().step
    assert (step.reason, words in step.cause, cluster.writes) == ("CertificateUnproven", True, [])
    cluster.entry |= {"probe": {"vouchFor": re.search(r"client-\w+$", step.fix)[0]}, "commonName": "another"}
    assert cluster.up().step.reason == "CertificateUnproven"
    del cluster.entry["commonName"]
    assert (cluster.up().step.reason, len(cluster.secret_writes)) == ("Current", 1)
