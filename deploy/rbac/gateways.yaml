# Bind this with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-gateways-cluster
rules:
  # Its UID shows that this is the stack's own cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways, listenersets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
---
# Bind this with a RoleBinding in the Gateway's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-gateways
rules:
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [patch]
  # Only for a gateway with `create`.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gateways]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
