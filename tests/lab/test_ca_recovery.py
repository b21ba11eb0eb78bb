"""A private CA that is lost, or shared, against real cert-manager and real gRPC servers under load."""

import os
import re
import subprocess
from pathlib import Path

import yaml

from certshift import ClientResolver
from certshift.cluster.leases import ClientPod
from certshift_lab import programs
from certshift_lab.grpc_cluster import GrpcCluster
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, manifest
from certshift_lab.waiting import until
from tests.support import runs
from tests.support.fake_pki import advised_vouch
from tests.support.rbac import RBAC, grant

GUIDE = Path(__file__).parents[2] / "docs/ca-backup.md"
LEASE = ("coordination.k8s.io/v1", "Lease")


def shell(lab, ca, folder, script):
    env = os.environ | {"KUBECONFIG": str(lab.kubeconfig), "KUBECACHEDIR": str(folder / "cache")}
    env["PATH"] = f"{programs.path('kubectl').parent}{os.pathsep}{env['PATH']}"
    subprocess.run(["bash", "-euo", "pipefail", "-c", script.replace("internal", ca)], cwd=folder, env=env, check=True)


def test_the_guide_restores_a_lost_ca_and_without_it_a_rotation_gets_away(lab, tmp_path):
    names, back_up, restore = re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    delete = 'kubectl delete -n "$NAMESPACE" -l "certshift.io/private-ca=$CA" '
    with GrpcCluster(lab) as cluster:
        ca, state = cluster.namespace, {}

        def run(script):
            shell(lab, ca, tmp_path, names + script)

        def up(**spec):
            issuers = {"internal": {"privateCA": {"name": ca, **spec}}}
            client = runs.CountingClient(lab.kubeconfig)
            config = {"issuers": issuers, "clusters": {"orders": cluster.entry("internal")}}
            state.update(runs.up(lab.kubeconfig, config, client=client, reports=dict(state)))
            return state["issuers"]["internal"]["reason"], bool(client.writes)

        def lose_keys():
            run(delete + "secrets")
            until(lambda: lab.kube.secret(CERT_MANAGER_NAMESPACE, f"{ca}-intermediate-1-1"), "new keys")

        edwards = {"privateKey": {"algorithm": "Ed25519"}}
        up(root=edwards, intermediate=edwards)
        cluster.start(0)
        before = cluster.files()
        run(back_up)
        with cluster.load(cluster.resolver(refresh=0.2)) as load:
            run(delete + "certificates,issuers,clusterissuers,secrets,configmaps")
            assert up() == ("RootLost", False)
            run(restore)
            assert (up(), cluster.files()) == (("Ready", True), before)

            lose_keys()
            assert up() == ("RootKeyChanged", False)
            run(restore)
            assert (up(), cluster.files()) == (("Ready", True), before)

            lose_keys()
            assert up(generation=2, root={"privateKey": {"size": 521}}) == ("Ready", True)
        assert (load.failures, state["clusters"]["orders"]["probed"]) == ([], True)
        assert not cluster.accepts(before, cluster.servers[0])


def test_pulumis_state_remembers_a_ca_that_left_no_trace(lab, project, tmp_path):
    project.configure({"issuers": {"own": {"privateCA": {"name": "forgotten"}}}})
    project.up()
    before = project.outputs()["issuers"]["own"]
    kinds = "certificates,issuers,clusterissuers,secrets,configmaps"
    shell(lab, "", tmp_path, f"kubectl delete {kinds} -n cert-manager -l certshift.io/private-ca=forgotten")
    assert "RootLost" in project.preview().output
    project.up("--refresh")
    held = project.outputs()["issuers"]["own"]
    assert (held["reason"], held["trustBundle"]) == ("RootLost", before["trustBundle"])
    assert not lab.kube.secret(CERT_MANAGER_NAMESPACE, "forgotten-root-1")


def test_two_stacks_rotate_in_turns_and_wait_for_a_silent_resolver_until_its_pod_is_gone(lab, tmp_path):
    with GrpcCluster(lab) as cluster:
        kube, namespace = lab.kube, cluster.namespace
        entry = cluster.entry("internal") | {"server": {"reloadTime": "2s"}}
        # It has no right in the CA's namespace.
        tenant = grant(lab, f"tenant-{namespace}", {"clusters"}, [namespace])

        def owner(generation):
            config = {"issuers": {"internal": {"privateCA": {"name": namespace, "generation": generation}}}}
            report = runs.up(lab.kubeconfig, config, stack="platform")["issuers"]["internal"]
            return report["reason"], report["phase"]

        def user():
            config = {"issuers": {"internal": {"existing": {"name": namespace}}}, "clusters": {"orders": entry}}
            return runs.up(tenant, config, stack="shop")["issuers"]["internal"]

        owner(1)
        user()
        cluster.start(0)
        silent = lease_of_a_pod(cluster, tmp_path)
        assert ClientPod.read(silent).name == "operator"
        with cluster.load(cluster.resolver(refresh=0.2)) as load:
            assert owner(2) == ("OtherStackBehind", "widen")
            held = user()
            assert list(advised_vouch(held["message"])) == [f"lease/{namespace}/{silent['metadata']['name']}"]
            assert owner(2) == ("OtherStackBehind", "widen")
            kube.delete("v1", "Pod", namespace, "operator")
            turns = [(user()["reason"], owner(2)[1]) for _ in range(3)]
        assert turns == [("Following", phase) for phase in ("move", "narrow", "stable")]
        assert (load.failures, cluster.files()["ca.crt"].count(b"BEGIN")) == ([], 1)


def lease_of_a_pod(cluster, folder):
    """What a resolver with a pod's own token leaves behind when it is cut off, with a duration of a second."""
    kube, namespace = cluster.kube, cluster.namespace
    rules = [
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "patch"]},
    ]
    role, account = (
        {"apiGroup": RBAC, "kind": "Role", "name": "operator"},
        {"kind": "ServiceAccount", "name": "operator"},
    )
    spec = {"serviceAccountName": "operator", "containers": [{"name": "operator", "image": "operator"}]}
    kube.apply(
        manifest("v1", "ServiceAccount", namespace, "operator"),
        manifest(f"{RBAC}/v1", "Role", namespace, "operator", rules=rules),
        manifest(f"{RBAC}/v1", "RoleBinding", namespace, "operator", roleRef=role, subjects=[account]),
        manifest("v1", "Pod", namespace, "operator", spec=spec),
    )
    bound = "--bound-object-kind Pod --bound-object-name operator"
    shell(cluster.lab, namespace, folder, f"kubectl create token operator -n {namespace} {bound} > token")
    config = yaml.safe_load(cluster.lab.kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(folder / "token")}
    with ClientResolver(yaml.safe_dump(config)) as resolver:
        resolver.client(cluster.target)
    (lease,) = kube.list(*LEASE, namespace)
    return kube.patch(*LEASE, namespace, lease["metadata"]["name"], {"spec": {"leaseDurationSeconds": 1}})
