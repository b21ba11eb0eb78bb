"""Makes a Namespace, a Service and a route with pulumi-kubernetes, and gives them a host with certshift.

The defaults fit `certshift lab up`.
"""

import pulumi
import pulumi_kubernetes as k8s

import certshift

config = pulumi.Config()
hostname = config.get("hostname", "store.lab.test")
cluster = k8s.Provider("cluster", kubeconfig=config.get("kubeconfig"), context=config.get("context"))
on_cluster = pulumi.ResourceOptions(provider=cluster)

namespace = k8s.core.v1.Namespace("store", opts=on_cluster).metadata.name
service = k8s.core.v1.Service(
    "store",
    # The example brings no pods, so there are no endpoints to wait for.
    metadata={"namespace": namespace, "name": "store", "annotations": {"pulumi.com/skipAwait": "true"}},
    spec={"selector": {"app": "store"}, "ports": [{"name": "http", "port": 80}]},
    opts=on_cluster,
)

issuer = certshift.Issuer("ca", {"existing": {"name": config.get("issuer", "lab-ca")}}, opts=on_cluster)
gateway = certshift.Gateway(
    "shared",
    {"namespace": config.get("gatewayNamespace", "gateway"), "name": "shared", "probe": {"caFile": config.get("ca")}},
    opts=on_cluster,
)
app = certshift.App(
    "store",
    {"namespace": namespace, "hostname": hostname, "certificate": {"certManager": {}}},
    gateway=gateway,
    issuer=issuer,
)

# `listener_set` orders the route after the host, and has it deleted first.
k8s.apiextensions.CustomResource(
    "store",
    api_version="gateway.networking.k8s.io/v1",
    kind="HTTPRoute",
    metadata={"namespace": namespace},
    spec={
        "parentRefs": [{"group": "gateway.networking.k8s.io", "kind": "ListenerSet", "name": app.listener_set}],
        "hostnames": [hostname],
        "rules": [{"backendRefs": [{"name": service.metadata.name, "port": 80}]}],
    },
    opts=on_cluster,
)

pulumi.export("namespace", namespace)
pulumi.export("state", app.state)
