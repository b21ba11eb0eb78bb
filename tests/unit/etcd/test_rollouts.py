from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.etcd.control_plane import EtcdRecord
from certshift.etcd.planner import converge, put_back
from certshift.planning import Done, Entry, Hold, Memory
from certshift.probes.etcd import Answer
from certshift_lab.stand_ins.etcd_pki import issue
from tests.support.etcd import CA, CLIENT, PAUSED, SKIP, FakeCluster


def controller_renews(cluster):
    cluster.put_secret(CLIENT, issue(CA, "controller", now=cluster.now).data)


@settings(max_examples=40)
@given(st.data(), st.booleans(), st.booleans(), st.sampled_from([-1, 30, 200, 365]), st.integers(1, 2))
def test_each_rollout_gets_one_renewal_whenever_runs_start_and_die(data, renews, seen_before, days_left, rollouts):
    cluster = FakeCluster(days_left)
    if seen_before:
        cluster.up()
    for _ in range(rollouts):
        before, old = len(cluster.secret_writes), cluster[CLIENT]["data"]
        cluster.change_etcd()
        for phase in ("unseen", "replacing", "replaced", "healthy", "steady"):
            cluster.now += timedelta(minutes=2)
            if phase == "replaced" and renews:
                controller_renews(cluster)
            if phase != "unseen":
                cluster.report(phase)
            for most_writes in data.draw(st.lists(st.integers(0, 3), max_size=2), label=phase):
                was_paused = PAUSED in cluster.annotations
                cluster.up(most_writes)
                if phase in ("unseen", "replacing", "replaced"):
                    assert len(cluster.secret_writes) == before
                    assert PAUSED in cluster.annotations or not most_writes
                elif was_paused and PAUSED not in cluster.annotations:
                    assert cluster[CLIENT]["data"] != old
        assert isinstance(cluster.up().step, Done)
        assert len(cluster.secret_writes) - before == (0 if renews else 1)
        assert not {PAUSED, SKIP} & cluster.annotations.keys()


def test_it_does_not_wait_for_the_ready_condition():
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    cluster.report("healthy")
    assert {"type": "Ready", "status": "False"}.items() <= cluster["etcd"]["status"]["conditions"][0].items()
    assert cluster.up().step.reason == "Current"


def test_a_renewal_during_a_watched_rollout_is_left_alone_whatever_its_lifetime():
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    cluster.put_secret(CLIENT, issue(CA, "controller", 180, now=cluster.now).data)
    cluster.report("healthy")
    assert (cluster.up().step.reason, cluster.secret_writes) == ("Current", [])


def test_the_mark_of_a_rollout_is_what_earlier_releases_recorded():
    """With another formula, every cluster would seem to have rolled, and be renewed."""
    cluster = FakeCluster()
    cluster.change_etcd(etcdadmConfigSpec={"etcdadmBuiltin": True, "format": ""})
    cluster.report("steady")
    cluster.up()
    assert EtcdRecord.read(cluster["plane"]).rollout == "51a9963440"


def test_scaling_and_a_move_to_another_management_cluster_renew_nothing():
    cluster = FakeCluster()
    cluster.up()
    cluster.change_etcd(replicas=5)
    assert cluster.up().step.reason == "Current"
    cluster["etcd"]["metadata"]["generation"] = 1
    cluster.report("steady", rolled=False)
    cluster.up()
    assert cluster.secret_writes == []


def test_a_rollout_undone_by_another_between_runs_is_seen():
    cluster = FakeCluster(365)
    cluster.up()
    cluster.roll_etcd()
    cluster["etcd"]["spec"]["infrastructureTemplate"] = {"name": "one"}
    cluster.up()
    assert len(cluster.secret_writes) == 1


@pytest.mark.parametrize("theirs", [{PAUSED: ""}, {SKIP: "true"}, {PAUSED: "true", SKIP: "yes"}])
def test_it_releases_only_its_own_annotations(theirs):
    cluster = FakeCluster()
    cluster.annotations.update(theirs)
    cluster.roll_etcd("replacing")
    cluster.up()
    assert {PAUSED, SKIP} <= cluster.annotations.keys()
    cluster.report("healthy")
    cluster.up()
    assert {key: value for key, value in cluster.annotations.items() if key in (PAUSED, SKIP)} == theirs


def test_a_pause_that_someone_took_over_stays():
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    cluster.annotations[PAUSED] = "maintenance"
    cluster.report("healthy")
    cluster.up()
    assert (cluster.annotations[PAUSED], SKIP in cluster.annotations) == ("maintenance", False)


def test_its_own_pause_is_lifted_even_if_the_record_was_deleted():
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    controller_renews(cluster)
    cluster.report("healthy")
    del cluster.annotations[EtcdRecord.annotation]
    assert (cluster.up().step.reason, PAUSED in cluster.annotations) == ("Current", False)


def stuck(cluster):
    cluster["etcd"]["status"]["conditions"][-1]["reason"] = "MaxNumberOfEtcdMachinesReached"


def refusing(cluster):
    cluster.report("healthy")
    cluster.answer = Answer("refused")


def other_stack(cluster):
    for key, value in cluster.annotations.items():
        cluster.annotations[key] = value.replace("test", "prod")


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (stuck, "RolloutStuck"),
        (refusing, "EtcdRefused"),
        (other_stack, "PausedByOtherStack"),
        (
            lambda cluster: cluster["edge"]["metadata"].update(managedFields=[{"manager": "eks-a-controller"}]),
            "PauseLeftBehind",
        ),
        (lambda cluster: cluster["edge"]["spec"].update(paused=True), "EtcdPaused"),
        (lambda cluster: cluster["edge-managed-etcd"]["data"].pop("tls.key"), "CAKeyMissing"),
    ],
)
def test_any_hold_with_the_pause_in_place_is_critical(trouble, reason):
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    trouble(cluster)
    report = cluster.up().report()
    assert (report["reason"], report["critical"], PAUSED in cluster.annotations) == (reason, True, True)
    assert f"--namespace clusters plane {PAUSED}- {SKIP}-`" in report["message"]


def test_running_out_of_time_does_not_stop_a_release():
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    cluster.report("healthy")
    [decision] = converge(cluster.world(Memory(stops={Entry("etcd", "edge"): Hold("Late", "late", "wait")})))
    assert (decision.step.reason, decision.finishing) == ("Signing", True)


def test_an_expired_certificate_that_blocks_a_rollout_is_replaced_only_on_request():
    cluster = FakeCluster(-1)
    cluster.roll_etcd("replacing")
    assert "allowEarlyRenewal" in cluster.up().step.message
    cluster.entry["allowEarlyRenewal"] = True
    assert cluster.up().step.reason == "EtcdRollingOut"
    assert (len(cluster.secret_writes), PAUSED in cluster.annotations) == (1, True)


def test_members_that_look_unhealthy_long_after_a_rollout_do_not_delay_a_renewal():
    cluster = FakeCluster(1)
    cluster.roll_etcd()
    cluster.now += timedelta(days=2)
    cluster["etcd"]["status"]["ready"] = False
    assert cluster.up().step.reason == "Current"
    assert len(cluster.secret_writes) == 1


def test_a_rollout_starts_only_on_a_healthy_etcd_and_ignores_dropped_defaults():
    cluster = FakeCluster(etcdadm={"etcdadmConfigSpec": {"etcdadmBuiltin": False}})
    assert cluster.up().step.reason == "Current"
    cluster.entry["etcdadm"] = {"infrastructureTemplate": "two"}
    cluster["etcd"]["status"]["ready"] = False
    assert (cluster.up().step.reason, PAUSED in cluster.annotations) == ("EtcdNotReady", False)
    cluster["etcd"]["status"]["ready"] = True
    cluster.up()
    assert [write.kind.name for write in cluster.writes[-2:]] == ["KubeadmControlPlane", "EtcdadmCluster"]


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
@pytest.mark.parametrize("machines", [True, False])
def test_the_control_plane_rolls_once_after_the_secret_is_written(version, machines):
    cluster = FakeCluster(30, version, rollControlPlane=True)
    if machines:
        cluster.add_machine("old")
    assert cluster.up().step.reason == "ControlPlaneRolling"
    spec = cluster["plane"]["spec"]
    after = spec["rolloutAfter"] if version == "v1beta1" else spec["rollout"]["after"]
    written = cluster[CLIENT]["metadata"]["managedFields"][0]["time"]
    assert datetime.fromisoformat(written) < datetime.fromisoformat(after) <= cluster.now

    cluster.objects.pop("old", None)
    if machines:
        cluster.add_machine("new")
    newer = {"RollingOut": "False", "MachinesUpToDate": "True", "Available": "True"}
    facts = {"MachinesSpecUpToDate": "True"} if version == "v1beta1" else newer
    conditions = [{"type": name, "status": status} for name, status in facts.items()]
    cluster["plane"]["status"] = {"observedGeneration": 1, "conditions": conditions}
    assert cluster.up().step.reason == "ControlPlaneRolling"
    cluster["plane"]["status"]["observedGeneration"] = 2
    report = cluster.up().report()

    assert report["needsRestart"] == ["the etcdadm controller, unless it has restarted since the renewal"]
    assert cluster.up().report() == report
    assert cluster["plane"]["metadata"]["generation"] == 2


def test_without_roll_control_plane_it_names_the_machines_and_a_later_roll_finds_them():
    cluster = FakeCluster(30)
    cluster.add_machine("old")
    decision = cluster.up()
    assert "Still to restart: Machine old" in decision.step.message
    assert "rollout" not in cluster["plane"]["spec"]
    cluster.entry["rollControlPlane"] = True
    assert "still to be replaced: old" in cluster.up().step.message


def test_a_first_run_on_a_sound_cluster_rolls_nothing():
    cluster = FakeCluster(rollControlPlane=True)
    cluster.add_machine("node")
    assert cluster.up().details["needsRestart"] == []
    assert cluster["plane"]["metadata"]["generation"] == 1


def test_an_object_stored_as_v1beta1_is_not_written_as_v1beta2():
    cluster = FakeCluster(version="v1beta1")
    cut = {"apiVersion": "controlplane.cluster.x-k8s.io/v1beta2", "spec": {"machineTemplate": {}}}
    cluster.objects["cut"] = cluster["plane"] | cut
    cluster.up(1)
    assert cluster.writes[0].kind.api_version.endswith("/v1beta1")


def test_leaving_the_stack_lifts_a_pause_only_once_the_secret_is_fresh():
    cluster = FakeCluster()
    cluster.roll_etcd("replacing")
    cluster.up()
    cluster.report("healthy")
    assert next(put_back(cluster.world(dropped=True))).step.reason == "PauseLeftBehind"
    controller_renews(cluster)
    cluster.apply(*next(put_back(cluster.world(dropped=True))).step.writes)
    assert cluster.annotations == {}


@pytest.mark.parametrize("entry", [{}, {"etcdadm": {"infrastructureTemplate": "two"}}, {"rollControlPlane": True}])
def test_with_no_control_plane_to_pause_it_renews_but_rolls_nothing(entry):
    cluster = FakeCluster(days_left=10, **entry)
    del cluster.objects["plane"]
    decision = cluster.up()
    assert (decision.step.reason, len(cluster.writes)) == (("ControlPlaneNotFound", 0) if entry else ("Current", 1))
    assert any("nothing is paused" in each for each in decision.warnings) == (not entry)
