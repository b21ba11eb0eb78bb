"""The kinds that a conversion reads and makes."""

from certshift.kube.kinds import SECRET, Kind

INGRESS = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
INGRESS_CLASS = Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses", namespaced=False)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")

MADE_LABEL = "certshift.io/from-ingress"
DIGEST = "certshift.io/converted"
CLOSED = "closed"
"""In place of the digest, on a route that lacks some or all of its backends."""
GATEWAY_API = "gateway.networking.k8s.io"
ENVOY = "gateway.envoyproxy.io"
ROUTE = Kind(f"{GATEWAY_API}/v1", "HTTPRoute", "httproutes")
GRANT = Kind(f"{GATEWAY_API}/v1beta1", "ReferenceGrant", "referencegrants")
SECURITY_POLICY = Kind(f"{ENVOY}/v1alpha1", "SecurityPolicy", "securitypolicies")
BACKEND_POLICY = Kind(f"{ENVOY}/v1alpha1", "BackendTrafficPolicy", "backendtrafficpolicies")
CLIENT_POLICY = Kind(f"{ENVOY}/v1alpha1", "ClientTrafficPolicy", "clienttrafficpolicies")
ROUTE_FILTER = Kind(f"{ENVOY}/v1alpha1", "HTTPRouteFilter", "httproutefilters")
BACKEND = Kind(f"{ENVOY}/v1alpha1", "Backend", "backends")
USERS_SECRET = SECRET.labelled(MADE_LABEL)

REFERENTS = (USERS_SECRET, GRANT, BACKEND, ROUTE_FILTER)
POLICIES = (CLIENT_POLICY, SECURITY_POLICY, BACKEND_POLICY)
LISTED = (GRANT, *POLICIES, ROUTE)
"""Those that every app reads in the whole cluster."""
MADE = (*REFERENTS, *POLICIES, ROUTE)
"""In the order in which they are made."""
