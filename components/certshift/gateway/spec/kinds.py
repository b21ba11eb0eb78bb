"""The kinds of the Gateway API and of Envoy Gateway."""

from certshift.kube.kinds import Kind

GROUP = "gateway.networking.k8s.io"
GATEWAY = Kind(f"{GROUP}/v1", "Gateway", "gateways")
GATEWAY_CLASS = Kind(f"{GROUP}/v1", "GatewayClass", "gatewayclasses", namespaced=False)
LISTENER_SET = Kind(f"{GROUP}/v1", "ListenerSet", "listenersets")
HTTP_ROUTE = Kind(f"{GROUP}/v1", "HTTPRoute", "httproutes")
GRPC_ROUTE = Kind(f"{GROUP}/v1", "GRPCRoute", "grpcroutes")
REFERENCE_GRANT = Kind(f"{GROUP}/v1beta1", "ReferenceGrant", "referencegrants")
ROUTE_KINDS = {kind.name: kind for kind in (HTTP_ROUTE, GRPC_ROUTE)}

ENVOY_GROUP = "gateway.envoyproxy.io"
ENVOY_PROXY = Kind(f"{ENVOY_GROUP}/v1alpha1", "EnvoyProxy", "envoyproxies")
SECURITY_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "SecurityPolicy", "securitypolicies")
CLIENT_TRAFFIC_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "ClientTrafficPolicy", "clienttrafficpolicies")
ENVOY_PATCH_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "EnvoyPatchPolicy", "envoypatchpolicies")
