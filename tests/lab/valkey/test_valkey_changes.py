"""Valkey's TLS on real servers, under the stand-in operator."""

import pytest

from certshift.engine.run import CannotRemoveError
from certshift.planning.targets import merged
from certshift_lab import manifests
from certshift_lab.manifests import CERTIFICATE, SECRET
from certshift_lab.stand_ins.valkey import CLUSTER, NODE, tls_fields
from certshift_lab.valkey_site import KEYS, RELOADING_IMAGE
from certshift_lab.waiting import until
from tests.support.crds import both_crds
from tests.support.valkey import SERVING, leaf_of, outcome, renew, secret


@both_crds
def test_a_new_cluster_reloads_a_renewal_and_goes_only_when_allowed(open_site, crd_root):
    site, stack = open_site(crd_root=crd_root)
    entry = {"spec": {"shards": 1, "replicas": 1, "image": RELOADING_IMAGE}, "reloadInterval": "1s"}
    assert "create ValkeyCluster" in stack.preview(**entry).wanted[-1].preview
    assert not site.kube.list(*CERTIFICATE, site.namespace)

    report = stack.up(**entry)
    assert outcome(report) == SERVING
    assert report["TLSConfigured"] == {"status": "True", "reason": "Serving"}
    assert stack.preview(**entry).wanted[-1].report() == report

    renew(site, "valkey-cache-server")
    assert stack.up(**entry)["fingerprint"] == leaf_of(site, "valkey-cache-server") != report["fingerprint"]
    assert site.operator.pod_starts == 2

    with pytest.raises(CannotRemoveError, match=r"ValkeyCluster .* and its data"):
        stack.run({}, previous=stack.config(**entry))
    stack.run({"allowDelete": ["cache"]}, previous=stack.config(**entry))
    assert not site.cluster("cache")
    assert not site.kube.list(*CERTIFICATE, site.namespace) + site.kube.list(*SECRET, site.namespace)


def test_a_cluster_that_cannot_reload_is_rolled_after_a_renewal_and_keeps_tls_when_it_leaves(open_site):
    site, stack = open_site()
    site.add_cluster("cache", "cache-tls", config={"maxmemory": "64mb"})
    assert outcome(stack.up()) == SERVING
    assert site.cluster("cache")["spec"]["config"] == {"maxmemory": "64mb"}

    renew(site, "valkey-cache-server")
    assert stack.preview().pending
    report = stack.up()
    assert (outcome(report), report["reloads"]) == (SERVING, False)
    assert report["fingerprint"] == leaf_of(site, "valkey-cache-server")
    assert not stack.preview().pending

    stack.run({}, previous=stack.config())
    assert {pod.secret_name for pod in site.pods("cache")} == {"valkey-cache-server"}
    assert not site.kube.secret(site.namespace, report["secrets"]["server"])
    assert stack.up()["fingerprint"] == report["fingerprint"]
    assert site.key_counts("cache") == [KEYS, KEYS]
    assert site.operator.pod_starts == 8


def test_turning_tls_on_or_off_is_held_because_it_does_lose_the_data(open_site):
    site, stack = open_site()
    site.add_cluster("cache", None)
    before = site.cluster("cache")
    assert outcome(stack.up()) == ("held", "DataLoss", False)
    assert site.cluster("cache") == before
    assert not site.kube.list(*CERTIFICATE, site.namespace)

    assert outcome(stack.up(allowDataLoss=True)) == SERVING
    assert site.key_counts("cache") == [0, 0]

    assert outcome(stack.up(None, tls=False, allowDataLoss=True)) == ("held", "DataLoss", False)
    report = stack.up(None, tls=False, allowDataLoss="for-tls-off")
    assert report["TLSConfigured"] == {"status": "False", "reason": "TlsOff"}
    assert [pod.secret_name for pod in site.pods("cache")] == [None, None]


def test_another_root_is_held_then_bridged_and_a_jump_loses_the_data(open_site):
    site, stack = open_site()
    site.add_cluster("cache", "cache-tls", image=RELOADING_IMAGE)
    mounted = stack.up(reloadInterval="1s")["secrets"]["server"]
    leaf = leaf_of(site, mounted)

    stack.issuers = {"lab": {"existing": site.add_issuer("other")}}
    report = stack.up(reloadInterval="1s")
    assert outcome(report) == ("held", "RootChange", False)
    assert "allowDataLoss" in report["message"]
    assert leaf_of(site, mounted) == leaf

    assert outcome(stack.up(reloadInterval="1s", bridgeRoots=True)) == SERVING
    assert site.key_counts("cache") == [KEYS, KEYS]
    root = site.kube.secret(site.namespace, "other")["tls.crt"]
    assert [(pod.files / "ca.crt").read_bytes() for pod in site.pods("cache")] == [root, root]
    names = {each["metadata"]["name"] for each in site.kube.list(*SECRET, site.namespace)}
    assert names == {"other", "cache-tls", "valkey-cache-server-b"}

    site.patch("cache", tls_fields(3, "cache-tls"))
    site.wait_for("cache", "ClusterHealthy")
    assert site.key_counts("cache") == [0, 0]


def test_a_certificate_without_client_auth_is_refused_because_no_cluster_forms(open_site):
    site, stack = open_site()
    site.add_secret("half", "cache", usages=["digital signature", "server auth"])
    spec = {"shards": 1, "replicas": 1}
    assert outcome(stack.up(secret("half"), spec=spec)) == ("held", "SecretWrongUsage", False)
    assert not site.cluster("cache")

    site.kube.apply(manifests.manifest(*CLUSTER, site.namespace, "cache", spec=spec | tls_fields(3, "half")))
    site.wait_for("cache", "MissingReplicas")
    until(lambda: any("unsupported certificate" in pod.log.read_text() for pod in site.pods("cache")), "the refusal")


@both_crds
@pytest.mark.parametrize("generation", [1, 3])
def test_a_standalone_node_is_made_and_never_restarted_empty(open_site, crd_root, generation):
    site, stack = open_site(generation, crd_root)
    entry = {"kind": "ValkeyNode", "spec": {"image": RELOADING_IMAGE}}
    report = stack.up(**entry)
    assert (outcome(report), report["reloads"]) == (SERVING, False)
    spec = site.kube.get(*NODE, site.namespace, "cache")["spec"]
    assert spec["tls"] == tls_fields(generation, "valkeynode-cache-server", "ValkeyNode")["tls"]

    assert site.kube.secret(site.namespace, "internal--system-passwords") == {"_replication": b""}

    renew(site, "valkeynode-cache-server")
    assert outcome(stack.up(**entry)) == ("held", "DataLoss", False)
    assert site.operator.pod_starts == 1

    stack.run({"allowDelete": ["cache"]}, previous=stack.config(**entry))
    assert not site.kube.list(*SECRET, site.namespace)


def test_a_cluster_in_git_crosses_to_another_root_by_commits_under_repeated_syncs(open_site):
    site, stack = open_site()
    site.add_cluster("cache", "cache-tls")
    in_git = manifests.manifest(*CLUSTER, site.namespace, "cache", spec=site.cluster("cache")["spec"])

    def sync():
        site.kube.apply(in_git, manager="kustomize-controller")
        site.wait_for("cache", "ClusterHealthy")

    sync()
    stack.issuers, commits = {"lab": {"existing": site.add_issuer("other")}}, 0
    while (report := stack.up(bridgeRoots=True))["state"] == "awaitingCommit":
        assert site.cluster("cache")["spec"] == in_git["spec"]
        [change] = stack.preview(bridgeRoots=True).wanted[-1].step.changes
        sync()
        in_git, commits = merged(in_git, change.changes), commits + 1
        sync()
    assert (outcome(report), commits, site.key_counts("cache")) == (SERVING, 3, [KEYS, KEYS])
    assert "certshift" not in {each["manager"] for each in site.cluster("cache")["metadata"]["managedFields"]}

    stack.run({}, previous=stack.config(bridgeRoots=True))
    assert not site.kube.get("v1", "ConfigMap", site.namespace, "certshift.valkeycluster.cache")
