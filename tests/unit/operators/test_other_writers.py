"""An operator's object that a tool or a controller would put back is left untouched, and moves by their hand."""

import pytest
import yaml

from certshift.patch.run import patch_repository
from certshift.planning import Commit
from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.etcd import PAUSED, FakeCluster
from tests.support.fake_valkey import OLDER, OWN, RELOADING
from tests.support.subjects import (
    CONTROLLED,
    MARKS,
    merge,
    plaintext_multigres,
    plaintext_temporal,
    set_spec,
    valkey_on_its_own_secret,
)

SUBJECTS = {
    "spec.mTLS": plaintext_temporal,
    "spec.internalTLS": plaintext_multigres,
    "spec.networking.tls.certificates.server.secretName": valkey_on_its_own_secret,
}
FLUX = MARKS["Flux"]


def merge_all(fake, *arguments, **entry):
    """Returns the last decision and the commits before it."""
    commits = []
    while isinstance((decision := fake.up(*arguments, **entry)).step, Commit):
        merge(fake, decision.step)
        commits.append(decision.step)
        assert len(commits) < 10
    return decision, commits


@pytest.mark.parametrize(
    ("field", "tool"), list(zip([*SUBJECTS] * 2, [*MARKS, "Helm", "Flux", "Argo CD"], strict=True))
)
def test_the_fields_are_offered_and_the_entry_carries_on_once_they_arrive(field, tool):
    fake = SUBJECTS[field](MARKS[tool])
    before, decision = fake.cluster, fake.up()
    report = decision.report()
    assert (report["state"], tool in report["message"], field in report["message"]) == ("awaitingCommit", True, True)
    assert (fake.cluster["metadata"], fake.cluster["spec"]) == (before["metadata"], before["spec"])
    assert (fake.up().report(), fake.acts) == (report, [])
    merge(fake, decision.step)
    assert (fake.up().report()["state"], fake.up().probed) == ("ready", True)
    assert fake.cluster["metadata"].get("annotations") == before["metadata"].get("annotations")


@pytest.mark.parametrize("field", SUBJECTS)
def test_a_controllers_object_is_held_with_the_fields_until_it_has_them(field):
    fake, twin = SUBJECTS[field](CONTROLLED), SUBJECTS[field](CONTROLLED)
    before, step = fake.cluster["spec"], fake.up().step
    assert (step.reason, "Platform all" in step.cause, field in step.fix) == ("OwnedByController", True, True)
    assert fake.cluster["spec"] == before
    assert twin.up(ignoreOtherWriters=True).report()["state"] == "ready"
    set_spec(fake, twin.cluster["spec"])
    assert fake.up().report()["state"] == "ready"


def test_no_pod_waits_for_a_secret_when_the_commit_arrives():
    fake = plaintext_temporal(FLUX)
    assert merge_all(fake)[0].step.reason == "MtlsOn"
    assert fake.operator.pods.failed_mounts == set()


@pytest.mark.parametrize("image", [OLDER, RELOADING])
def test_valkey_crosses_to_another_root_by_commits_each_of_which_may_be_reverted(image):
    fake, entry = valkey_on_its_own_secret(FLUX, image=image), {"issuer": "second", "bridgeRoots": True}
    while isinstance(step := fake.up(**entry).step, Commit):
        before = fake.cluster["spec"]
        merge(fake, step)
        after = fake.cluster["spec"]
        fake.up(**entry)
        for spec in (before, after):
            set_spec(fake, spec)
            fake.operate(times=3)
            assert fake.has_data()
    assert (step.reason, {len(node.roots) for node in fake.nodes.values()}) == ("Serving", {1})


def test_a_secret_that_an_unmerged_commit_names_outlasts_a_change_of_mind():
    fake = valkey_on_its_own_secret(FLUX)
    commit = fake.up().step
    assert fake.up(OWN).step.reason == "Serving"
    merge(fake, commit)
    fake.operate(times=3)
    assert fake.has_data()


def test_a_secret_that_an_unmerged_commit_names_stays_under_its_root():
    fake = valkey_on_its_own_secret(FLUX)
    commit = fake.up().step
    assert fake.up(issuer="second").step.reason == "RootChange"
    merge(fake, commit)
    fake.operate(times=3)
    assert fake.has_data()


@pytest.mark.parametrize("commits", [1, 2])
def test_a_copy_that_is_deleted_as_its_commit_arrives_is_made_again(commits):
    fake, entry = valkey_on_its_own_secret(FLUX), {"issuer": "second", "bridgeRoots": True}
    for _ in range(commits):
        merge(fake, fake.up(**entry).step)
    name = fake.cluster["spec"]["networking"]["tls"]["certificates"]["server"]["secretName"]
    data = fake.objects.pop(("Secret", "prod", name))["data"]
    fake.want(**entry)
    for _ in range(2):
        fake.step()
    fake.up(**entry)
    assert (fake.objects["Secret", "prod", name]["data"], fake.has_data()) == (data, True)


@pytest.mark.parametrize("generation", [1, 2])
def test_the_commit_that_migrates_valkeys_field_also_removes_the_old_one(generation, tmp_path):
    fake, file = valkey_on_its_own_secret(FLUX, generation=generation), tmp_path / "cache.yaml"
    head = {"apiVersion": "valkey.io/v1alpha1", "kind": "ValkeyCluster", "metadata": {"name": "cache"}}
    file.write_text(yaml.safe_dump(head | {"spec": fake.cluster["spec"]}))
    fake.up(OWN)
    fake.run_operator(None)
    fake.install(3)
    decision = fake.up(OWN)
    assert "Keep the operator stopped" in decision.step.message
    assert patch_repository(tmp_path, [decision]).edited
    in_git = yaml.safe_load(file.read_text())["spec"]
    assert in_git == {"shards": 1, "replicas": 1} | tls_fields(3, "cache-tls")
    set_spec(fake, in_git)
    fake.run_operator(3)
    assert (fake.up(OWN).step.reason, fake.has_data()) == ("Serving", True)


def test_valkeys_record_moves_onto_an_object_that_certshift_may_write():
    fake = valkey_on_its_own_secret(FLUX)
    merge_all(fake)
    fake.renew()
    assert (fake.up(ignoreOtherWriters=True).step.reason, fake.has_data()) == ("Serving", True)
    assert not [place for place in fake.objects if place[0] == "ConfigMap"]


def test_an_entrys_own_spec_does_not_fight_a_tool_that_took_the_object_over():
    fake, spec = valkey_on_its_own_secret().without_a_cluster(), {"shards": 1, "replicas": 1}
    fake.up(spec=spec)
    fake.patch({"metadata": FLUX})
    assert fake.up(spec=spec).step.reason == "Serving"
    assert (fake.up(spec=spec | {"replicas": 2}).step.reason, fake.cluster["spec"]["replicas"]) == ("OtherWriter", 1)


def etcd_in_git(*names, **entry):
    cluster = FakeCluster(30, **entry)
    cluster.add_machine("old")
    for name in names:
        cluster[name]["metadata"]["labels"] |= FLUX["labels"]
        cluster[name]["metadata"]["ownerReferences"] = [
            {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "edge", "controller": True}
        ]
    return cluster


def test_an_etcd_rollout_is_offered_after_the_renewal_and_nothing_stays_paused_for_it():
    cluster = etcd_in_git("etcd", etcdadm={"infrastructureTemplate": "two"})
    step = cluster.up().step
    assert [each.changes for each in step.changes] == [{"spec": {"infrastructureTemplate": {"name": "two"}}}]
    assert (len(cluster.secret_writes), PAUSED in cluster.annotations) == (1, False)
    assert cluster["etcd"]["metadata"]["generation"] == 1

    cluster.apply(step.changes[0])
    cluster.report("replacing")
    assert (cluster.up().step.reason, PAUSED in cluster.annotations) == ("EtcdRollingOut", True)

    cluster = etcd_in_git("etcd", etcdadm={"infrastructureTemplate": "two"}, ignoreOtherWriters=True)
    assert cluster.up().step.reason == "EtcdRollingOut"


def test_a_roll_of_a_control_plane_in_git_is_a_commit():
    cluster = etcd_in_git("plane", rollControlPlane=True)
    step = cluster.up().step
    assert ("spec.rollout" in step.message, "rollout" in cluster["plane"]["spec"]) == (True, False)
    assert cluster.up().step.message == step.message
    cluster.apply(step.changes[0])
    assert cluster.up().step.reason == "ControlPlaneRolling"
