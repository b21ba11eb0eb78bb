# For apps with `fromIngress`, beside the roles in apps.yaml. Bind this with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-ingresses-cluster
rules:
  # The Ingresses of one host merge across namespaces.
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses]
    verbs: [get, list, watch]
  # The controller's flags name its class and its ConfigMap.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
---
# Bind this with a RoleBinding in the namespaces of the Ingresses, of their auth services and of ingress-nginx.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-ingresses
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, referencegrants]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [gateway.envoyproxy.io]
    resources: [securitypolicies, clienttrafficpolicies, backendtrafficpolicies, httproutefilters, backends]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
