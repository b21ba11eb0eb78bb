"""The ways to a pod. The API server and the gRPC server are real, and the kubelet is a stand-in."""

import os
from dataclasses import replace

import pytest

from certshift.kube.client import Client
from certshift.kube.config import Target
from certshift.kube.kinds import POD
from certshift.probes.grpc_call import GrpcProbe
from certshift.probes.reach import Endpoint, ProbeSettings
from certshift_lab.grpc_server import GrpcServer
from certshift_lab.stand_in_port_forward import StandInPortForward
from certshift_lab.waiting import until
from tests.support.authorities import authority, issue, secret

NAMESPACE, CA = "grpc-reach", authority("own")
ECHO = "/lab.Echo/Echo"


@pytest.fixture(scope="module")
def server():
    with GrpcServer(issue("server", CA, hosts=["orders"]), methods={ECHO: bytes}) as server:
        yield server


@pytest.fixture(scope="module")
def kubelet(api_server, server):
    place = {"namespace": NAMESPACE, "name": "orders"}
    api_server.kube.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        secret(issue("client", CA)) | {"metadata": place},
    )
    with StandInPortForward(api_server) as kubelet:
        kubelet.add_pod(NAMESPACE, "orders-0", "127.0.0.1", {"app": "orders"})
        # Loopback, but the server does not listen there.
        kubelet.add_pod(NAMESPACE, "starting", "127.0.0.2", {})
        yield kubelet


@pytest.fixture
def client(api_server):
    return Client(Target(str(api_server.kubeconfig)))


@pytest.fixture
def probe(server):
    def to(pod="orders-0", **settings):
        endpoint = Endpoint(ProbeSettings(**settings), NAMESPACE, server.port, pod)
        return GrpcProbe(endpoint, "orders", (NAMESPACE, "orders"))

    return to


def test_a_workstation_gets_through_by_port_forward(kubelet, probe, client):
    before, payload = kubelet.forwarded, os.urandom(300_000)
    result = replace(probe(), method=ECHO, request=payload).run(client)
    assert (result.reply == payload, kubelet.forwarded > before) == (True, True)


def test_a_refusal_keeps_its_cause_through_a_port_forward(kubelet, probe, client):
    assert replace(probe(), client_secret=None, roots=CA["ca.crt"]).run(client).reason == "NoClientCertificate"


def test_in_a_cluster_the_pod_is_dialled(kubelet, probe, client, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    before = kubelet.forwarded
    assert (probe().run(client).answered, kubelet.forwarded) == (True, before)


@pytest.mark.parametrize("via", ["portForward", "direct"])
def test_a_server_that_is_not_up_is_down(kubelet, probe, client, via):
    result = probe("starting", via=via).run(client)
    assert (result.outcome, "refused" in result.detail) == ("down", True)


def test_without_the_right_to_forward_it_says_so(api_server, kubelet, probe):
    rbac, metadata = "rbac.authorization.k8s.io", {"namespace": NAMESPACE, "name": "reader"}
    rules = [{"apiGroups": [""], "resources": ["secrets", "pods", "services"], "verbs": ["get", "list"]}]
    binding = {"roleRef": {"apiGroup": rbac, "kind": "Role", "name": "reader"}}
    binding["subjects"] = [{"apiGroup": rbac, "kind": "User", "name": "grpc-reader"}]
    api_server.kube.apply(
        {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": rules},
        {"apiVersion": f"{rbac}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
    )
    reader = Client(Target(str(api_server.kubeconfig_for("grpc-reader"))))
    until(lambda: reader.allows("get", POD, NAMESPACE), "the binding to apply")
    result = probe().run(reader)
    assert (result.outcome, "pods/portforward" in result.detail) == ("unreachable", True)
