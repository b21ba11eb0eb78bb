"""A Certificate that its user wrote, and then gave the stack's label."""

from dataclasses import replace

import pytest

from certshift.etcd.planner import converge
from certshift.planning.records import owned_labels
from certshift.planning.targets import merged
from certshift.stack.load import resolve_stack
from tests.support.etcd import FakeCluster
from tests.support.snapshot import Snapshot

ISSUER = {
    "apiVersion": "cert-manager.io/v1",
    "kind": "ClusterIssuer",
    "metadata": {"name": "ca", "generation": 1},
    "spec": {"vault": {}},
    "status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]},
}


def step_without(left_out, tmp_path):
    entry = {"namespace": "clusters", "certificate": {"certManager": {"issuer": "ca"}}, "probe": {"statusOnly": True}}
    config = {"etcd": {"edge": entry}, "issuers": {"ca": {"existing": {"name": "ca"}}}}
    intent = next(each for each in resolve_stack(config, tmp_path).intents if each.section == "etcd")
    cluster = FakeCluster()
    world = replace(cluster.world(), intents=[intent])
    theirs = merged(intent.certificate_manifest(owned_labels(world.stack)), {"spec": left_out})
    objects = [obj for name, obj in cluster.objects.items() if name != "etcd"]
    (decision,) = converge(replace(world, cluster=Snapshot([*objects, theirs, ISSUER])))
    return decision.step


@pytest.mark.parametrize(
    "left_out",
    [{"privateKey": None}, {"privateKey": {"algorithm": None}}, {"usages": None}, {"commonName": None}, None],
)
def test_what_it_leaves_to_cert_manager_is_judged_by_the_certificate_in_use(tmp_path, left_out):
    step = step_without(left_out, tmp_path)
    assert (step.reason, "its signer" in step.cause) == ("CertificateUnproven", True)


def test_an_issuer_without_its_group_is_the_same_issuer(tmp_path):
    assert step_without({"issuerRef": {"group": None}}, tmp_path).reason == "Issuing"
