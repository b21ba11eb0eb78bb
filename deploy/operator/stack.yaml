# For the Pulumi Kubernetes Operator 2.x. Change projectRepo and backend, make the Secret certshift-pulumi, and bind
# the roles of your stack's sections to the service account: see docs/pipelines.md.
apiVersion: v1
kind: Namespace
metadata:
  name: certshift
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: certshift
  namespace: certshift
---
# The workspace pod uses this to check who is calling it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: certshift-auth-delegator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
  - {kind: ServiceAccount, name: certshift, namespace: certshift}
---
apiVersion: pulumi.com/v1
kind: Stack
metadata:
  name: certshift-prod
  namespace: certshift
spec:
  stack: prod
  projectRepo: https://git.example.com/platform/tls.git
  branch: main
  backend: s3://example-pulumi-state
  serviceAccountName: certshift
  envRefs:
    PULUMI_CONFIG_PASSPHRASE:
      type: Secret
      secret: {name: certshift-pulumi, key: passphrase}
  config:
    # The pod has no kubeconfig, and reaches its own cluster as the service account.
    kubernetes:context: ""
    # Three failures in a row stall a Stack, and a hold may wait for a person.
    certshift:onHold: warn
  # Held entries are tried again, and renewals that depend on time are made, only when `up` runs.
  continueResyncOnCommitMatch: true
  # This is also how often the operator looks for a new commit.
  resyncFrequencySeconds: 300
  # Deleting this object must not move every app back.
  destroyOnFinalize: false
  workspaceTemplate:
    spec:
      image: pulumi/pulumi:3.277.0-nonroot
      resources:
        requests: {cpu: 250m, memory: 768Mi}
