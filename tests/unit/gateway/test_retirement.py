"""The old Certificate and Secret are deleted only if they are nobody else's."""

import pytest

from certshift_lab import manifests
from tests.support.fake_cluster import issued, tls_secret
from tests.support.moves import layout_of, moved, said

OLD = {("Secret", "gateway", "shop-tls"), ("Certificate", "gateway", "shop-cert")}
HELM = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "edge"}}


@pytest.fixture
def layout():
    layout = layout_of("shop")
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    return layout


def test_what_nobody_uses_is_deleted(layout):
    assert not OLD & moved(layout).cluster.objects.keys()


@pytest.mark.parametrize(
    "metadata",
    [
        HELM,
        {"labels": {"app.kubernetes.io/managed-by": "terraform"}},
        {"ownerReferences": [{"kind": "Site", "name": "shop"}]},
        {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}},
    ],
)
def test_what_another_tool_owns_stays(layout, metadata):
    layout.find("Certificate", "shop-cert")["metadata"] |= metadata
    assert moved(layout).cluster.objects.keys() >= OLD


@pytest.mark.parametrize(
    "pod",
    [
        {"volumes": [{"name": "tls", "secret": {"secretName": "shop-tls"}}]},
        {"volumes": [{"name": "tls", "projected": {"sources": [{"secret": {"name": "shop-tls"}}]}}]},
        {"initContainers": [{"image": "init:1", "envFrom": [{"secretRef": {"name": "shop-tls"}}]}]},
    ],
)
def test_what_a_workload_uses_stays(layout, pod):
    layout.deployment("mail", "mail:1")
    layout.find("Deployment", "mail")["spec"]["template"]["spec"] |= pod
    stack = moved(layout)
    assert stack.cluster.objects.keys() >= OLD
    assert "Deployment gateway/mail" in said(stack.reports["apps"]["shop"])


def test_what_a_policy_refers_to_stays(layout):
    spec = {"tls": {"clientValidation": {"caCertificateRefs": [{"kind": "Secret", "name": "shop-tls"}]}}}
    layout.add(manifests.manifest(manifests.SECURITY_POLICY[0], "ClientTrafficPolicy", "gateway", "mtls", spec=spec))
    assert moved(layout).cluster.objects.keys() >= OLD


@pytest.mark.parametrize("metadata", [HELM, {}])
def test_a_secret_that_has_only_the_old_name_stays(metadata):
    stack = moved(layout_of("shop"))
    stack.cluster.delete(("Certificate", "gateway", "shop-cert"))
    stack.cluster.store(tls_secret("gateway", "shop-tls", issued(("other.lab.test",)), **metadata))
    stack.gateway["rollbackWindow"] = "0s"
    stack.up()
    assert ("Secret", "gateway", "shop-tls") in stack.cluster.objects


def test_what_a_controller_elsewhere_names_in_a_flag_stays(layout):
    layout.deployment("nginx", "nginx:1", ["--default-ssl-certificate=gateway/shop-tls"])
    layout.find("Deployment", "nginx")["metadata"]["namespace"] = layout.namespace("ingress")
    assert moved(layout).cluster.objects.keys() >= OLD


def test_what_cannot_be_listed_may_need_it(layout):
    stack = layout.stack()
    stack.hidden = ("BackendTLSPolicy",)
    assert "backendtlspolicies" in said(stack.up()["shop"])
    assert stack.cluster.objects.keys() >= OLD
