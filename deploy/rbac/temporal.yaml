# Bind this with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-temporal-cluster
rules:
  # Its UID shows that this is the stack's own cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Optional: finds clients in other namespaces.
  - apiGroups: [temporal.io]
    resources: [temporalclusterclients]
    verbs: [get, list, watch]
---
# Bind this with a RoleBinding in the namespaces of the clusters and of their clients.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-temporal
rules:
  - apiGroups: [temporal.io]
    resources: [temporalclusters, temporalclusterclients]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [get, list, watch, create, patch, delete]
  # Asks cert-manager to issue again.
  - apiGroups: [cert-manager.io]
    resources: [certificates/status]
    verbs: [patch]
  # Optional: names the cause when a certificate is not issued.
  - apiGroups: [cert-manager.io]
    resources: [certificaterequests]
    verbs: [get, list, watch]
  # Keeps certshift's notes beside a cluster.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get, list, watch]
  # Optional: lets probes reach pods from a workstation.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
