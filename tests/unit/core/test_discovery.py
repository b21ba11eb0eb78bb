"""Aggregated APIs that are odd or down. The API server is a stand-in, as the lab has no such API."""

import httpx2 as httpx
import pytest

from certshift.kube.cache import Cache
from certshift.kube.client import Client, FailingError
from certshift.kube.config import Target

KUBECONFIG = """
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "http://stand-in.invalid"}}]
users: [{name: u, user: {token: x}}]
"""


def stand_in_serving(group, resource):
    """It is ready, lists the group, and answers 503 for all that is in it."""
    found = {
        "metadata": {"name": group},
        "versions": [{"version": "v3", "freshness": "Stale", "resources": [resource]}],
    }
    bodies = {"/api": {"items": []}, "/apis": {"items": [found]}, "/readyz": {}}

    def answer(request):
        body = bodies.get(request.url.path)
        return httpx.Response(503, json={"message": "unavailable"}) if body is None else httpx.Response(200, json=body)

    client = Client(Target(KUBECONFIG), patience=0)
    client.http = httpx.Client(base_url="http://stand-in.invalid", transport=httpx.MockTransport(answer))
    return client


def test_a_subresource_with_no_parent_is_skipped():
    parent = {"resource": "pods", "scope": "Namespaced", "verbs": None, "responseKind": {"kind": ""}}
    assert stand_in_serving("custom.metrics.k8s.io", parent).kinds() == ()


def test_a_kind_whose_api_is_down_cannot_be_listed_and_is_named():
    resource = {"resource": "policies", "scope": "Namespaced", "verbs": ["list"], "responseKind": {"kind": "Policy"}}
    view = Cache(stand_in_serving("projectcalico.org", resource)).view()
    (kind,) = view.kinds()
    assert not view.can_list(kind)
    with pytest.raises(FailingError, match=r"503 for /apis/projectcalico\.org/v3/policies"):
        view.list(kind)
