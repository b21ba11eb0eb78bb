"""Policies for the Gateway of a `Layout`, and what happens to them in a cluster's life."""

from certshift.kube.kinds import Kind
from certshift_lab import manifests
from tests.support.envoy_model import key_of

ENVOY, GROUP = manifests.SECURITY_POLICY[0], "gateway.networking.k8s.io"
AUTH_POLICY = Kind("kuadrant.io/v1", "AuthPolicy", "authpolicies")
KEEPALIVE = {"tcpKeepalive": {"idleTime": "20m"}}
LOCAL_SECRET = {"extAuth": {"contextExtensions": [{"valueRef": {"kind": "Secret", "name": "token", "key": "it"}}]}}


def target(section=None, kind="Gateway", name="shared"):
    return {"group": GROUP, "kind": kind, "name": name} | ({"sectionName": section} if section else {})


def security_policy(namespace, name, action, *targets, **spec):
    spec = {"targetRefs": list(targets), "authorization": {"defaultAction": action}} | spec
    return manifests.manifest(ENVOY, "SecurityPolicy", namespace, name, spec=spec)


def on_listener(section, action, name="guard", **spec):
    return security_policy("gateway", name, action, target(section), **spec)


def client_policy(section, **spec):
    spec = {"targetRefs": [target(section)]} | spec
    return manifests.manifest(ENVOY, "ClientTrafficPolicy", "gateway", f"client-{section}".lower(), spec=spec)


def with_foreign_kind(stack, *, hidden=False, spec=None):
    """Installs AuthPolicy. `spec` is the schema of its spec, or None for a CRD that cannot be read."""
    stack.kinds, stack.hidden = [*stack.kinds, AUTH_POLICY], (AUTH_POLICY.name,) * hidden
    if spec is not None:
        versions = [{"name": "v1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]
        crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, AUTH_POLICY.resource)
        stack.cluster.store(manifests.manifest(*crd, spec={"versions": versions}))
    return stack


def deploy_again(stack, namespace, *routes):
    """Deletes all that is in a namespace. Its routes come back as they were, or as given."""
    cluster = stack.cluster
    there = [obj for key, obj in cluster.objects.items() if key[1] == namespace]
    for obj in sorted(there, key=lambda each: each["kind"] != "ListenerSet"):
        cluster.delete(key_of(obj))
        cluster.settle()
    for route in routes or (each for each in there if each["kind"] == "HTTPRoute"):
        cluster.store({key: value for key, value in route.items() if key != "status"})
    cluster.settle()
