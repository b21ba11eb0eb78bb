# The fields that certshift and the stand-in use, where valkey-operator v0.1.0 to v0.4.0 has them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: valkeyclusters.valkey.io}
spec:
  group: valkey.io
  scope: Namespaced
  names: {kind: ValkeyCluster, plural: valkeyclusters}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [shards]
              properties:
                image: {type: string}
                workloadType: {type: string, default: StatefulSet, enum: [StatefulSet, Deployment]}
                config: {type: object, additionalProperties: {type: string}}
                persistence: {type: object, x-kubernetes-preserve-unknown-fields: true}
                shards: {type: integer, minimum: 1}
                replicas: {type: integer, minimum: 0}
                tls:
                  type: object
                  properties:
                    certificate:
                      type: object
                      properties:
                        secretName: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: valkeynodes.valkey.io}
spec:
  group: valkey.io
  scope: Namespaced
  names: {kind: ValkeyNode, plural: valkeynodes}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              properties:
                image: {type: string}
                workloadType: {type: string, default: StatefulSet, enum: [StatefulSet, Deployment]}
                config: {type: object, additionalProperties: {type: string}}
                persistence: {type: object, x-kubernetes-preserve-unknown-fields: true}
                tls:
                  type: object
                  properties:
                    certificate:
                      type: object
                      properties:
                        secretName: {type: string}
