# The fields that certshift and the stand-in use, where valkey-operator v0.5.0 has them.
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
                networking:
                  type: object
                  properties:
                    tls:
                      type: object
                      required: [certificate]
                      properties:
                        certificate:
                          type: object
                          required: [secretName]
                          properties:
                            secretName: {type: string, minLength: 1}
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
                  required: [certificate]
                  properties:
                    certificate:
                      type: object
                      required: [secretName]
                      properties:
                        secretName: {type: string, minLength: 1}
