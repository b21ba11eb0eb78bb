"""The private CA and the cluster component, on real cert-manager and the real garbage collector."""

import base64
import json
import threading

import pytest

from certshift import ClientResolver, ClientUnavailableError, ClusterTarget
from certshift.engine.run import CannotRemoveError
from certshift.planning import WRITE
from certshift.probes.cert_manager import CertManagerAnswers
from certshift_lab.grpc_cluster import GrpcCluster
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE, CLUSTER_ISSUER, manifest
from certshift_lab.waiting import until
from tests.support import runs
from tests.support.rbac import RBAC, binding

DATABASE = ("clusters.lab.test/v1", "Database")
TEXT_MAP = {"type": "object", "additionalProperties": {"type": "string"}}
SPEC = {"type": "object", "properties": {"size": {"type": "integer"}, "tls": TEXT_MAP, "podAnnotations": TEXT_MAP}}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "databases.clusters.lab.test"},
    "spec": {
        "group": "clusters.lab.test",
        "scope": "Namespaced",
        "names": {"kind": "Database", "plural": "databases"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": SPEC}}},
            }
        ],
    },
}
TLS = {"tls": {"secretName": "orders-server-tls"}}
RESOURCE = {"apiVersion": DATABASE[0], "kind": DATABASE[1]}


@pytest.fixture(scope="module", autouse=True)
def database_crd(lab):
    """The shipped role cannot know the operator's kind, so its user adds that."""
    lab.kube.install_crds(CRD)
    rule = {"apiGroups": [CRD["spec"]["group"]], "resources": ["databases"], "verbs": list(WRITE)}
    role = manifest(f"{RBAC}/v1", "ClusterRole", None, "databases", rules=[rule])
    lab.kube.apply(role, binding("databases", "clusters+issuers"), binding("databases", "clusters"))


@pytest.fixture
def cluster(lab):
    with GrpcCluster(lab) as cluster:
        yield cluster


def config(cluster, ca=None, **entry):
    issuer = {"privateCA": {"name": cluster.namespace} | (ca or {})}
    return {"issuers": {"own": issuer}, "clusters": {"orders": cluster.entry("own") | entry}}


def up(cluster, **entry):
    return runs.up(cluster.lab.kubeconfig, config(cluster, **entry))["clusters"]["orders"]


def add_database(cluster):
    metadata = {"namespace": cluster.namespace, "name": "orders"}
    cluster.kube.apply(RESOURCE | {"metadata": metadata, "spec": {"size": 3}})


def database(cluster):
    return cluster.kube.get(*DATABASE, cluster.namespace, "orders")


def leftovers(cluster):
    kinds = (CERTIFICATE, ("v1", "Secret"), ("v1", "ConfigMap"))
    return [found["metadata"]["name"] for kind in kinds for found in cluster.kube.list(*kind, cluster.namespace)]


def test_nothing_is_written_until_cert_managers_webhook_answers(cluster):
    kube, hook = cluster.kube, ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    webhook = {
        "name": "down.lab.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:1"},
        "rules": [
            {"apiGroups": ["cert-manager.io"], "apiVersions": ["*"], "operations": ["*"], "resources": ["issuers"]}
        ],
    }
    kube.create({"apiVersion": hook[0], "kind": hook[1], "metadata": {"name": "down"}, "webhooks": [webhook]})
    client, written_meanwhile = runs.CountingClient(cluster.lab.kubeconfig), []

    def say(line):
        if "does not answer yet" in line and "down.lab.test" in line:
            written_meanwhile.append(len(client.writes))
            kube.delete(*hook, None, "down")

    try:
        until(lambda: CertManagerAnswers(CERT_MANAGER_NAMESPACE).run(client), "the webhook to apply")
        reports = runs.up(cluster.lab.kubeconfig, config(cluster), client=client, say=say)
    finally:
        kube.delete(*hook, None, "down")
    assert (written_meanwhile, reports["issuers"]["own"]["reason"]) == ([0], "Ready")


def test_an_existing_cluster_gets_only_its_tls_fields_and_takes_its_certificates_along(cluster):
    add_database(cluster)
    resource = RESOURCE | {"tls": TLS}
    assert up(cluster, resource=RESOURCE | {"tls": {"mtls": True}})["reason"] == "FieldNotSupported"
    assert leftovers(cluster) == []
    assert up(cluster, resource=resource)["reason"] == "DisruptionNotAllowed"
    assert database(cluster)["spec"] == {"size": 3}

    report = up(cluster, resource=resource, allowDisruption=True)
    assert (report["reason"], report["probed"]) == ("Issued", False)
    assert "does not exist" in report["message"]
    assert database(cluster)["spec"] == {"size": 3} | TLS
    assert up(cluster, resource=resource)["reason"] == "Issued"
    assert not runs.preview(cluster.lab.kubeconfig, config(cluster, resource=resource)).pending

    only_ca = {"issuers": config(cluster)["issuers"]}
    runs.up(cluster.lab.kubeconfig, only_ca, previous=config(cluster, resource=resource))
    assert len(leftovers(cluster)) == 5
    raised = {"issuers": config(cluster, {"generation": 2})["issuers"]}
    assert runs.up(cluster.lab.kubeconfig, raised)["issuers"]["own"]["reason"] == "UnknownConsumers"

    cluster.kube.delete(*DATABASE, cluster.namespace, "orders")
    until(lambda: not leftovers(cluster), "the garbage collector")


def test_a_cluster_is_made_after_its_secrets_and_deleted_only_when_allowed(cluster):
    kubeconfig = cluster.lab.kubeconfig
    wanted = config(cluster, resource=RESOURCE | {"spec": {"size": 1}, "tls": TLS}, probe={"statusOnly": True})
    assert runs.up(kubeconfig, wanted)["clusters"]["orders"]["state"] == "ready"
    made = int(database(cluster)["metadata"]["resourceVersion"])
    requests = cluster.kube.list(CERTIFICATE[0], "CertificateRequest", cluster.namespace)
    assert [int(request["metadata"]["resourceVersion"]) < made for request in requests] == [True, True]

    renamed = {
        "issuers": {"other": wanted["issuers"]["own"]},
        "clusters": {"shop": wanted["clusters"]["orders"] | {"name": "orders", "issuer": "other"}},
    }
    client = runs.CountingClient(kubeconfig)
    runs.up(kubeconfig, renamed, previous=wanted, client=client)
    with pytest.raises(CannotRemoveError, match=r"(?s)private CA.*Database"):
        runs.destroy(kubeconfig, wanted, client=client)
    assert client.writes == []

    runs.destroy(kubeconfig, wanted | {"allowDelete": ["own", "orders"]})
    assert (database(cluster), leftovers(cluster)) == (None, [])
    assert cluster.kube.get(*CLUSTER_ISSUER, None, cluster.namespace) is None
    assert cluster.namespace not in json.dumps(cluster.kube.list("v1", "Secret", CERT_MANAGER_NAMESPACE))


def test_a_server_that_lets_anyone_in_is_held(cluster):
    up(cluster)
    cluster.start(None, require_client_certificate=False)
    assert up(cluster)["reason"] == "ClientCertificateNotRequired"


def test_an_existing_issuer_serves_too_and_a_change_of_issuer_is_held(cluster):
    existing = config(cluster) | {"issuers": {"own": {"existing": {"name": "lab-ca"}}}}
    runs.up(cluster.lab.kubeconfig, existing)
    cluster.start(0)
    report = runs.up(cluster.lab.kubeconfig, existing)["clusters"]["orders"]
    assert (report["reason"], report["probed"]) == ("Ready", True)
    assert up(cluster)["reason"] == "DisruptionNotAllowed"
    assert cluster.files()["ca.crt"] == cluster.lab.ca_file.read_bytes()


def test_servers_that_read_once_are_rolled_in_each_phase(cluster):
    add_database(cluster)
    entry = {"resource": RESOURCE | {"podAnnotations": "spec.podAnnotations"}}
    up(cluster, **entry)
    cluster.start(None)
    stopped, rolls = threading.Event(), []

    def stand_in_operator():
        while not stopped.wait(0.1):
            if (wanted := database(cluster)["spec"]["podAnnotations"]) not in rolls:
                cluster.servers[0].files = cluster.files()
                cluster.kube.patch("v1", "Pod", cluster.namespace, "orders-1", {"metadata": {"annotations": wanted}})
                rolls.append(wanted)

    operator = threading.Thread(target=stand_in_operator)
    operator.start()
    try:
        with cluster.load(cluster.resolver(refresh=0.2)) as load:
            reports = runs.up(cluster.lab.kubeconfig, config(cluster, {"generation": 2}, **entry))
    finally:
        stopped.set()
        operator.join()
    assert (load.failures, reports["issuers"]["own"]["reason"], len(rolls)) == ([], "Ready", 4)


def test_the_resolver_needs_only_the_rights_that_the_manual_lists(cluster):
    rbac, user = "rbac.authorization.k8s.io", cluster.namespace
    metadata = {"namespace": cluster.namespace, "name": "operator"}
    rules = [
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "patch", "delete"]},
    ]
    binding = {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "operator"}}
    binding["subjects"] = [{"apiGroup": rbac, "kind": "User", "name": user}]
    cluster.kube.apply(
        {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules},
        {"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
    )
    up(cluster)
    with ClientResolver(str(cluster.lab.kubeconfig_for(user))) as resolver:
        assert resolver.client(cluster.target).server_name == f"orders.{cluster.namespace}.svc"
        assert len(cluster.kube.list("coordination.k8s.io/v1", "Lease", cluster.namespace)) == 1
        with pytest.raises(ClientUnavailableError, match="forbidden"):
            resolver.client(ClusterTarget("default", "orders"))
    assert cluster.kube.list("coordination.k8s.io/v1", "Lease", cluster.namespace) == []


PROGRAM = """
import pulumi
from certshift import Cluster, ClusterClient, ClusterSpec, Issuer, IssuerSpec, PrivateCA

issuer = Issuer("own", IssuerSpec(private_ca=PrivateCA(name="{namespace}", generation={generation})))
spec = ClusterSpec(
    namespace="{namespace}", server={{"reloadTime": "1s"}}, client=ClusterClient(reload_time="0s"),
    probe={{"statusOnly": True}},
)
cluster = Cluster("orders", spec, issuer=issuer)
pulumi.export("secret", cluster.client_secret)
pulumi.export("issuer", issuer.report)
"""


def test_the_components_rotate_under_pulumi_and_no_key_reaches_its_state(cluster, project):
    keys, said = [], ""
    for generation in (1, 2):
        project.write_program(PROGRAM.format(namespace=cluster.namespace, generation=generation))
        said += project.up().output
        root = cluster.kube.secret(CERT_MANAGER_NAMESPACE, f"{cluster.namespace}-root-{generation}")
        keys += [root["tls.key"], cluster.client_files()["tls.key"]]
    outputs = project.outputs()
    assert (outputs["secret"], outputs["issuer"]["generation"]) == ("orders-operator-client-tls", 2)
    project.preview("--expect-no-changes")
    kept = said + json.dumps(project.state())
    assert not any(key.splitlines()[1].decode() in kept or base64.b64encode(key).decode() in kept for key in keys)
