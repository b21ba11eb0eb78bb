"""Upgrades of the operator: the safe order, and each way in which another order goes wrong."""

import pytest

from certshift_lab.stand_ins.valkey import tls_fields
from certshift_lab.valkey_site import KEYS
from tests.support.crds import both_crds
from tests.support.valkey import SERVING, outcome, secret

OWN = secret("cache-tls")
OLD_FIELD = {1: "spec.tls.certificate.secretName", 2: "spec.networking.tls.certificate.secretName"}
NEW_FIELD = "spec.networking.tls.certificates.server.secretName"


def upgrade_alone(site):
    site.operator.run_generation(None)
    site.install_crds(3)
    site.operator.run_generation(3)


@both_crds
@pytest.mark.parametrize(("generation", "restarts"), [(1, 2), (2, 0)])
def test_the_safe_order_loses_nothing(open_site, crd_root, generation, restarts):
    site, stack = open_site(generation, crd_root)
    site.add_cluster("cache", "cache-tls")
    report = stack.up(OWN)
    assert (outcome(report), report["field"]) == (SERVING, OLD_FIELD[generation])
    assert "stop the operator" in report["warnings"][0]

    site.operator.run_generation(None)
    assert "Apply both new CRDs" in stack.up(OWN)["warnings"][0]

    site.install_crds(3)
    assert OLD_FIELD[generation] in stack.preview(OWN).wanted[-1].preview
    report = stack.up(OWN)
    assert outcome(report) == ("held", "OperatorStopped", False)
    assert f"reads back with cache-tls at {NEW_FIELD}" in report["message"]

    site.operator.run_generation(3)
    report = stack.up(OWN)
    assert (outcome(report), report["field"], report.get("warnings")) == (SERVING, NEW_FIELD, None)
    assert site.key_counts("cache") == [KEYS, KEYS]
    assert site.operator.pod_starts == 2 + restarts


@both_crds
def test_a_standalone_node_is_carried_across_too(open_site, crd_root):
    site, stack = open_site(2, crd_root)
    entry = {"kind": "ValkeyNode", "spec": {}}
    assert stack.up(**entry)["field"] == OLD_FIELD[1]
    site.fill("cache")
    upgrade_alone(site)
    report = stack.up(**entry)
    assert (outcome(report), report["field"]) == (SERVING, "spec.tls.certificates.server.secretName")
    assert (site.key_counts("cache"), site.operator.pod_starts) == ([KEYS], 1)


def test_an_upgrade_alone_from_the_first_generation_loses_tls_and_the_data_and_is_recognised(open_site):
    site, stack = open_site(1)
    site.add_cluster("cache", "cache-tls")
    upgrade_alone(site)
    site.wait_for("cache", "ClusterHealthy")
    assert [pod.secret_name for pod in site.pods("cache")] == [None, None]
    assert site.key_counts("cache") == [0, 0]

    report = stack.up(OWN)
    assert outcome(report) == ("held", "SilentlyPlaintext", False)
    assert OLD_FIELD[1] in report["message"]
    assert report["TLSConfigured"] == {"status": "False", "reason": "SilentlyPlaintext"}


def test_a_frozen_cluster_is_mended_without_a_restart(open_site):
    site, stack = open_site(2)
    site.add_cluster("cache", "cache-tls")
    upgrade_alone(site)
    site.wait_for("cache", "ValkeyNodeError")

    assert outcome(stack.up(OWN)) == SERVING
    assert len([line for line in stack.said if "is frozen" in line and OLD_FIELD[2] in line]) == 1
    assert site.cluster("cache")["spec"]["networking"] == tls_fields(3, "cache-tls")["networking"]
    assert (site.key_counts("cache"), site.operator.pod_starts) == ([KEYS, KEYS], 2)


def test_new_crds_under_the_old_operator_are_recovered_from_while_the_primary_lives(open_site):
    site, stack = open_site(1)
    site.add_cluster("cache", "cache-tls")
    site.install_crds(3)
    site.wait_for("cache", "UpdatingNodes")
    assert [pod.secret_name for pod in site.pods("cache")] == ["cache-tls", None]

    site.operator.run_generation(None)
    assert outcome(stack.up(OWN)) == ("held", "OperatorStopped", False)
    site.operator.run_generation(3)
    assert outcome(stack.up(OWN)) == SERVING
    assert site.key_counts("cache") == [KEYS, KEYS]


def test_a_new_operator_on_the_old_crds_is_recognised(open_site):
    site, stack = open_site(1)
    site.add_cluster("cache", "cache-tls")
    stack.up(OWN)
    site.operator.run_generation(3)
    site.wait_for("cache", "UpdatingNodes")
    step = stack.preview(OWN).wanted[-1].step
    assert step.reason == "OperatorMismatch"
    assert "comes up in plaintext" in step.message
