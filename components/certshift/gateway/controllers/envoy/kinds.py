"""Envoy Gateway's own kinds."""

from certshift.kube.kinds import Kind

ENVOY_GROUP = "gateway.envoyproxy.io"
CONTROLLER_NAME = f"{ENVOY_GROUP}/gatewayclass-controller"
ENVOY_PROXY = Kind(f"{ENVOY_GROUP}/v1alpha1", "EnvoyProxy", "envoyproxies")
SECURITY_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "SecurityPolicy", "securitypolicies")
EXTENSION_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "EnvoyExtensionPolicy", "envoyextensionpolicies")
CLIENT_TRAFFIC_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "ClientTrafficPolicy", "clienttrafficpolicies")
ENVOY_PATCH_POLICY = Kind(f"{ENVOY_GROUP}/v1alpha1", "EnvoyPatchPolicy", "envoypatchpolicies")
