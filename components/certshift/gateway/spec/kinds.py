"""The kinds of the Gateway API."""

from certshift.kube.kinds import CONFIG_MAP, Kind

GROUP = "gateway.networking.k8s.io"
GATEWAY = Kind(f"{GROUP}/v1", "Gateway", "gateways")
GATEWAY_CLASS = Kind(f"{GROUP}/v1", "GatewayClass", "gatewayclasses", namespaced=False)
LISTENER_SET = Kind(f"{GROUP}/v1", "ListenerSet", "listenersets")
HTTP_ROUTE = Kind(f"{GROUP}/v1", "HTTPRoute", "httproutes")
GRPC_ROUTE = Kind(f"{GROUP}/v1", "GRPCRoute", "grpcroutes")
TLS_ROUTE = Kind(f"{GROUP}/v1", "TLSRoute", "tlsroutes")
BACKEND_TLS_POLICY = Kind(f"{GROUP}/v1", "BackendTLSPolicy", "backendtlspolicies")
REFERENCE_GRANT = Kind(f"{GROUP}/v1beta1", "ReferenceGrant", "referencegrants")
OWN_CONFIG_MAP = CONFIG_MAP.labelled("certshift.io/app")
ROUTE_KINDS = {kind.name: kind for kind in (HTTP_ROUTE, GRPC_ROUTE)}
