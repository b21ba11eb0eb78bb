# Bind this with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-apps-cluster
rules:
  # Its UID shows that this is the stack's own cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, listenersets, httproutes, grpcroutes, tlsroutes, referencegrants]
    verbs: [get, list, watch]
  # No policy may be overlooked. Add other projects' policy kinds here.
  - apiGroups: [gateway.envoyproxy.io]
    resources: [securitypolicies, clienttrafficpolicies, backendtrafficpolicies, envoyextensionpolicies, envoypatchpolicies]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [cert-manager.io]
    resources: [clusterissuers]
    verbs: [get, list, watch]
  # Optional: counts the ACME orders of all namespaces against the rate limits.
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch]
  # These two give Envoy Gateway's version and drain time, and the settings of external-dns.
  - apiGroups: [gateway.envoyproxy.io]
    resources: [envoyproxies]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
---
# Bind this with a RoleBinding in the namespaces of the apps, their routes, their Secrets and the Gateway.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-apps
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [listenersets, referencegrants]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [patch]
  # For an app with a `service` or an ACME issuer, and for witness and curtain routes.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes]
    verbs: [create, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch, create, patch, delete]
  # Asks cert-manager to issue again.
  - apiGroups: [cert-manager.io]
    resources: [certificates/status]
    verbs: [patch]
  - apiGroups: [cert-manager.io]
    resources: [issuers]
    verbs: [get, list, watch]
  # Optional: names the cause when a certificate is not issued.
  - apiGroups: [cert-manager.io]
    resources: [certificaterequests]
    verbs: [get, list, watch]
  - apiGroups: [acme.cert-manager.io]
    resources: [orders, challenges]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  # Only where a policy is aimed at an app's old listener: its copy.
  - apiGroups: [gateway.envoyproxy.io]
    resources: [securitypolicies, clienttrafficpolicies, backendtrafficpolicies, envoyextensionpolicies]
    verbs: [get, list, watch, create, patch, delete]
  # What must outlive an app's namespace, and copies of the ConfigMaps that policies name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # An old Secret is deleted only if none of these refers to it. Without these rights it stays.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [backendtlspolicies]
    verbs: [get, list, watch]
  - apiGroups: [gateway.envoyproxy.io]
    resources: [backends, httproutefilters]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
