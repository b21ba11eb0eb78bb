# Bind this with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-multigres-cluster
rules:
  # Its UID shows that this is the stack's own cluster.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Written only for a CRD without `issuerName`.
  - apiGroups: [cert-manager.io]
    resources: [clusterissuers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [cert-manager.io]
    resources: [certificates]
    verbs: [get, list, watch]
  # Optional: finds other clusters on the same CA.
  - apiGroups: [multigres.com]
    resources: [multigresclusters]
    verbs: [get, list, watch]
---
# Bind this with a RoleBinding in the clusters' namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certshift-multigres
rules:
  - apiGroups: [multigres.com]
    resources: [multigresclusters]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [multigres.com]
    resources: [shards]
    verbs: [get, list, watch]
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
    resources: [secrets, services]
    verbs: [get, list, watch]
  # Restarts the poolers that hold an older certificate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  # Optional: lets probes reach pods from a workstation.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
