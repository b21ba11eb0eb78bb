"""Builders of the objects that the lab and its tests make, and the (apiVersion, kind) pairs to read them back."""

from typing import Any

from certshift_lab.addresses import BACKEND_PORT
from certshift_lab.kube import Object

NAMESPACE = ("v1", "Namespace")
SECRET = ("v1", "Secret")
SERVICE = ("v1", "Service")
DEPLOYMENT = ("apps/v1", "Deployment")
ENDPOINT_SLICE = ("discovery.k8s.io/v1", "EndpointSlice")
GATEWAY_CLASS = ("gateway.networking.k8s.io/v1", "GatewayClass")
GATEWAY = ("gateway.networking.k8s.io/v1", "Gateway")
LISTENER_SET = ("gateway.networking.k8s.io/v1", "ListenerSet")
HTTP_ROUTE = ("gateway.networking.k8s.io/v1", "HTTPRoute")
GRPC_ROUTE = ("gateway.networking.k8s.io/v1", "GRPCRoute")
CERTIFICATE = ("cert-manager.io/v1", "Certificate")
CLUSTER_ISSUER = ("cert-manager.io/v1", "ClusterIssuer")
ENVOY_PROXY = ("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy")
SECURITY_POLICY = ("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy")

CLASS_NAME = "envoy-gateway"
ENVOY_NAMESPACE = "envoy-gateway-system"
CERT_MANAGER_NAMESPACE = "cert-manager"
ISSUER = "lab-ca"


def manifest(api_version: str, kind: str, namespace: str | None, name: str, /, **fields: Any) -> Object:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name: str) -> Object:
    return manifest(*NAMESPACE, None, name)


def certificate(namespace: str, name: str, secret: str, *hostnames: str, issuer: str = ISSUER, **spec: Any) -> Object:
    defaults = {
        "secretName": secret,
        **({"dnsNames": list(hostnames)} if hostnames else {}),
        "privateKey": {"algorithm": "ECDSA", "size": 256},
        "issuerRef": {"group": "cert-manager.io", "kind": "ClusterIssuer", "name": issuer},
    }
    return manifest(*CERTIFICATE, namespace, name, spec=defaults | spec)


def envoy_proxy(namespace: str, name: str, drain: str | None = None, replicas: int = 1) -> Object:
    """Has Envoy bind ports 80 and 443 itself, so that nothing stands between it and the clients."""
    deployment = {"envoyDeployment": {"replicas": replicas}} if replicas > 1 else {}
    spec = {
        "provider": {"type": "Kubernetes", "kubernetes": {"useListenerPortAsContainerPort": True, **deployment}},
        "telemetry": {"accessLog": {"disable": True}},
        **({"shutdown": {"drainTimeout": drain}} if drain else {}),
    }
    return manifest(*ENVOY_PROXY, namespace, name, spec=spec)


def gateway(namespace: str, name: str, *listeners: Object, envoy_proxy: str | None = None, **spec: Any) -> Object:
    if envoy_proxy:
        reference = {"group": "gateway.envoyproxy.io", "kind": "EnvoyProxy", "name": envoy_proxy}
        spec["infrastructure"] = {"parametersRef": reference}
    return manifest(
        *GATEWAY, namespace, name, spec={"gatewayClassName": CLASS_NAME, "listeners": list(listeners), **spec}
    )


def _routes_from(namespace: str | None) -> Object:
    if namespace is None:
        return {"namespaces": {"from": "All"}}
    return {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}}


def http_listener(name: str = "http", port: int = 80) -> Object:
    return {"name": name, "protocol": "HTTP", "port": port, "allowedRoutes": _routes_from(None)}


def https_listener(
    name: str, hostname: str | None, secret: str, routes_from: str | None = None, port: int = 443
) -> Object:
    """With no `routes_from`, routes of every namespace are allowed."""
    return {
        "name": name,
        **({"hostname": hostname} if hostname else {}),
        "protocol": "HTTPS",
        "port": port,
        "tls": {"mode": "Terminate", "certificateRefs": [{"group": "", "kind": "Secret", "name": secret}]},
        "allowedRoutes": _routes_from(routes_from),
    }


def parent_ref(namespace: str, name: str, section: str | None = None, kind: str = "Gateway") -> Object:
    reference = {"group": "gateway.networking.k8s.io", "kind": kind, "namespace": namespace, "name": name}
    return reference | ({"sectionName": section} if section else {})


def listener_set(namespace: str, name: str, parent: Object, *listeners: Object) -> Object:
    return manifest(*LISTENER_SET, namespace, name, spec={"parentRef": parent, "listeners": list(listeners)})


def http_route(namespace: str, name: str, hostname: str | None, service: str, *parents: Object) -> Object:
    spec = {
        "parentRefs": list(parents),
        **({"hostnames": [hostname]} if hostname else {}),
        "rules": [{"backendRefs": [{"name": service, "port": 80}]}],
    }
    return manifest(*HTTP_ROUTE, namespace, name, spec=spec)


def grpc_route(namespace: str, name: str, hostname: str | None, service: str, *parents: Object) -> Object:
    return http_route(namespace, name, hostname, service, *parents) | {"kind": GRPC_ROUTE[1]}


def backend(namespace: str, name: str, address: str, h2c: bool = False) -> list[Object]:
    """A Service on port 80, and the EndpointSlice that no controller is here to make."""
    protocol = {"appProtocol": "kubernetes.io/h2c"} if h2c else {}
    port = {"name": "http", "port": 80, "targetPort": BACKEND_PORT, **protocol}
    return [
        manifest(*SERVICE, namespace, name, spec={"ports": [port]}),
        manifest(
            *ENDPOINT_SLICE,
            namespace,
            name,
            metadata={"labels": {"kubernetes.io/service-name": name}},
            addressType="IPv4",
            ports=[{"name": "http", "port": BACKEND_PORT, "protocol": "TCP", **protocol}],
            endpoints=[{"addresses": [address], "conditions": {"ready": True}}],
        ),
    ]


def deny_all(namespace: str, name: str, kind: str, target: str, section: str | None = None) -> Object:
    """A SecurityPolicy that answers 403 to every request."""
    reference = {"group": "gateway.networking.k8s.io", "kind": kind, "name": target}
    reference |= {"sectionName": section} if section else {}
    spec = {"targetRefs": [reference], "authorization": {"defaultAction": "Deny"}}
    return manifest(*SECURITY_POLICY, namespace, name, spec=spec)
