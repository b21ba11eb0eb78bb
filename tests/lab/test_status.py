"""`certshift status` as a command, run by a user who may only read."""

import json

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from certshift.probes.https import HttpsProbe
from certshift_lab import crds, manifests
from certshift_lab.grpc_cluster import GrpcCluster
from certshift_lab.kube import is_true
from certshift_lab.manifests import CERTIFICATE, SECRET
from certshift_lab.operator_sites import MultigresSite, TemporalSite
from certshift_lab.stand_ins import multigres
from certshift_lab.valkey_site import ValkeySite
from certshift_lab.waiting import until
from tests.support import runs
from tests.support.rbac import RBAC, ROLES, binding
from tests.support.scene import Scene, all_in
from tests.support.statuses import run_status, write_stack

ISSUER = ("cert-manager.io/v1", "Issuer")
LAB_CA = {"lab": {"existing": {"name": "lab-ca"}}}


@pytest.fixture(scope="module")
def reader(lab):
    """The kubeconfig of a user with the shipped roles less their writes."""
    rules = [
        rule | {"verbs": verbs}
        for path in ROLES.glob("*.yaml")
        for role in yaml.safe_load_all(path.read_text())
        for rule in role["rules"]
        if (verbs := [v for v in rule["verbs"] if v in ("get", "list", "watch") or "portforward" in str(rule)])
    ]
    role = manifests.manifest(f"{RBAC}/v1", "ClusterRole", None, "status-reader", rules=rules)
    lab.kube.apply(role, binding("status-reader", "status-reader"))
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
    review["spec"] = {"user": "status-reader", "resourceAttributes": {"resource": "secrets", "verb": "list"}}
    until(lambda: lab.kube.create(review)["status"]["allowed"], "the binding to count")
    return lab.kubeconfig_for("status-reader")


@pytest.fixture
def status(reader, tmp_path):
    def status(config, *flags):
        return run_status(reader, write_stack(tmp_path, config), *flags)

    return status


def entries(result):
    assert result.returncode in (0, 1), result.stderr
    return {f"{each['section']}.{each['name']}": each for each in json.loads(result.stdout)["entries"]}


def reasons(entry):
    return [finding["reason"] for each in (*entry["certificates"], entry) for finding in each["findings"]]


def served(entry):
    return {each["role"]: each["served"]["state"] for each in entry["certificates"]}


def test_apps_before_during_and_after_a_move_in_every_format(site, status):
    shop, blog = site.add_apps("shop", "blog")
    scene = Scene(site, [shop, blog], stack="certshift.test")
    before = entries(status(scene.config, "-o", "json"))["apps.shop"]
    assert (before["state"], reasons(before), served(before)) == ("pending", ["Pending"], {"serving": "same"})

    with pytest.raises(runs.Killed):
        scene.up(die_after=9)
    during = entries(status(scene.config, "-o", "json"))
    assert "move" in [each["kind"] for name in ("shop", "blog") for each in during[f"apps.{name}"]["activities"]]

    all_in(scene.up(), "onListenerSet")
    outputs = {name: status(scene.config, "-o", name) for name in ("table", "json", "prometheus", "html")}
    assert {(each.returncode, each.stderr) for each in outputs.values()} == {(0, "")}, outputs["table"].stdout
    after = entries(outputs["json"])["apps.shop"]
    [certificate] = after["certificates"]
    assert (after["state"], after["activities"], certificate["issuer"]) == ("onListenerSet", [], "ClusterIssuer lab-ca")
    assert certificate["served"] == {"state": "same", "detail": "https://shop.lab.test", "probed": True}
    assert certificate["expires"] == min(link["notAfter"] for link in certificate["chain"])
    assert certificate["chain"][-1]["subject"] == certificate["chain"][-1]["issuer"]
    assert outputs["table"].stdout.count("as stored") == 2 and "shop.lab.test" in outputs["html"].stdout
    metrics = {each.name: each.samples for each in text_string_to_metric_families(outputs["prometheus"].stdout)}
    assert [each.value for each in metrics["certshift_certificate_served_is_stored"]] == [1, 1]


def test_a_certificate_that_envoy_has_not_loaded(lab, site, status):
    [app] = site.add_apps("shop")
    scene = Scene(site, [app], stack="certshift.test")
    site.add_certificate("own", "own", app.hostname, namespace=app.namespace)
    site.add_certificate("newer", "newer", app.hostname, namespace=app.namespace)
    site.kube.delete(*CERTIFICATE, app.namespace, "own")
    scene.apps["shop"]["certificate"] = {"secretName": "own"}
    all_in(scene.up(), "onListenerSet")
    probe = HttpsProbe(site.address, 443, app.hostname)
    old = probe.run().fingerprint
    lab.stop("envoy-gateway")
    try:
        site.kube.patch(*SECRET, app.namespace, "own", {"data": site.kube.get(*SECRET, app.namespace, "newer")["data"]})
        result = status(scene.config, "-o", "json")
    finally:
        lab.start("envoy-gateway")
        until(lambda: probe.run().fingerprint not in ("", old), "Envoy to get the new certificate")
    entry = entries(result)["apps.shop"]
    assert (result.returncode, served(entry), reasons(entry)) == (1, {"serving": "different"}, ["ServedDiffers"])
    assert "the served one expires on" in entry["certificates"][0]["findings"][0]["cause"]
    assert status(scene.config).returncode == 0


def test_the_deepest_cause_of_a_certificate_that_is_not_issued(site, status):
    [app] = site.add_apps("shop")
    scene, place = Scene(site, [app], stack="certshift.test"), (app.namespace, "team")
    signer = {"type": "kubernetes.io/tls", "data": site.kube.get(*SECRET, "cert-manager", "lab-ca")["data"]}
    site.kube.apply(manifests.manifest(*SECRET, *place, **signer))
    site.kube.apply(manifests.manifest(*ISSUER, *place, spec={"ca": {"secretName": "team"}}))
    scene.config["issuers"]["lab"]["existing"] = {"kind": "Issuer", "name": "team"}
    all_in(scene.up(), "onListenerSet")

    site.kube.delete(*SECRET, *place)
    until(lambda: not is_true(site.kube.get(*ISSUER, *place), "Ready"), "the issuer to notice")
    [certificate] = site.kube.list(*CERTIFICATE, app.namespace)
    site.kube.delete(*SECRET, app.namespace, certificate["spec"]["secretName"])

    def refused():
        requests = site.kube.list("cert-manager.io/v1", "CertificateRequest", app.namespace)
        conditions = [each for request in requests for each in request.get("status", {}).get("conditions", [])]
        return any((each["type"], each["status"]) == ("Ready", "False") for each in conditions)

    until(refused, "a request that cannot be signed")
    result = status(scene.config, "-o", "json")
    entry = entries(result)["apps.shop"]
    [finding, *_] = entry["certificates"][0]["findings"]
    assert (entry["state"], entry["reason"], entry["findings"]) == ("held", "IssuerNotReady", [])
    assert (result.returncode, finding["severity"], finding["reason"]) == (1, "critical", "IssuerSecretMissing")
    assert finding["cause"].startswith(f"Secret {app.namespace}/team, the CA of Issuer")
    assert [step.split()[0] for step in finding["trail"]] == ["There", "Certificate", "CertificateRequest", "Issuer"]


def test_a_private_ca_and_a_server_that_keeps_an_old_certificate(lab, status):
    with GrpcCluster(lab) as cluster:
        config = {"issuers": {"own": {"privateCA": {"name": cluster.namespace}}}}
        config["clusters"] = {"orders": cluster.entry("own")}
        runs.up(lab.kubeconfig, config, stack="certshift.test")
        cluster.start(None)
        found = entries(status(config, "-o", "json"))
        assert served(found["clusters.orders"]) == {"server": "same", "client": "notSeen"}
        assert [reasons(each) for each in found.values()] == [[], []]

        lab.kube.delete(*SECRET, cluster.namespace, "orders-server-tls")
        until(lambda: lab.kube.secret(cluster.namespace, "orders-server-tls"), "a new certificate")
        assert served(entries(status(config, "-o", "json"))["clusters.orders"])["server"] == "different"


def test_valkey(lab, status, tmp_path):
    with ValkeySite(lab, tmp_path) as site:
        site.add_cluster("cache", "cache-tls")
        entry = {"namespace": site.namespace, "certificates": {"server": {"secretName": "cache-tls"}}}
        config = {"valkey": {"cache": entry}}
        runs.up(lab.kubeconfig, config, stack="certshift.test")
        [found] = entries(status(config, "-o", "json")).values()
        assert (found["state"], served(found)["server"], reasons(found)) == ("ready", "same", [])


def test_multigres(lab, status):
    multigres.install_crds(lab.kube, crds.REDUCED, issuer_name=True)
    with MultigresSite(lab) as site:
        site.start(internalTLS={"enabled": True}, issuerName="lab-ca")
        config = {"issuers": LAB_CA, "multigres": {"orders": {"namespace": site.namespace, "issuer": "lab"}}}
        runs.up(lab.kubeconfig, config, stack="certshift.test")
        found = entries(status(config, "-o", "json"))["multigres.orders"]
        assert (found["state"], served(found)["multipooler"], reasons(found)) == ("ready", "same", [])


def test_temporal(lab, status):
    crds.install(lab.kube, "temporal")
    with TemporalSite(lab) as site:
        site.start()
        entry = {"namespace": site.namespace, "internode": True, "frontend": True, "allowDisruption": True}
        runs.up(lab.kubeconfig, {"temporal": {"flow": entry}}, stack="certshift.test")
        [found] = entries(status({"temporal": {"flow": entry}}, "-o", "json")).values()
        assert (found["state"], served(found)["frontend"], reasons(found)) == ("ready", "same", [])


def test_a_user_who_may_read_nothing_is_told_so(lab, tmp_path):
    stack_file = write_stack(tmp_path, {"issuers": LAB_CA})
    result = run_status(lab.kubeconfig_for("nobody"), stack_file)
    assert (result.returncode, result.stdout) == (2, "") and "clusterissuers" in result.stderr
