# Reduced stand-ins for multigres-operator's CRDs, from before `issuerName`. The lab adds that field where it needs it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: multigresclusters.multigres.com}
spec:
  group: multigres.com
  scope: Namespaced
  names: {kind: MultigresCluster, listKind: MultigresClusterList, plural: multigresclusters, singular: multigrescluster}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-validations:
            - {rule: self.metadata.name.size() <= 25, message: the name has more than 25 characters}
          properties:
            metadata: {type: object}
            status: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [postgresPasswordSecretRef]
              properties:
                postgresPasswordSecretRef: *open
                cells: {type: array, items: *open}
                databases: {type: array, items: *open}
                backup: *open
                logLevels: *open
                certCommonName: {type: string}
                internalTLS: {type: object, properties: {enabled: {type: boolean}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shards.multigres.com}
spec:
  group: multigres.com
  scope: Namespaced
  names: {kind: Shard, listKind: ShardList, plural: shards, singular: shard}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: *open
