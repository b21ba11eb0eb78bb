# Reduced stand-ins for temporal-operator's CRDs: the fields that bear on mTLS are exact, and the rest are open.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: temporalclusters.temporal.io}
spec:
  group: temporal.io
  scope: Namespaced
  names: {kind: TemporalCluster, listKind: TemporalClusterList, plural: temporalclusters, singular: temporalcluster}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: &open {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              required: [numHistoryShards, persistence]
              properties:
                version: &text {type: string}
                image: *text
                numHistoryShards: {type: integer, minimum: 1}
                persistence: *open
                services: *open
                log: *open
                ui: *open
                admintools: *open
                mTLS:
                  type: object
                  properties:
                    provider: {type: string, default: cert-manager, enum: [cert-manager, linkerd, istio]}
                    internode:
                      type: object
                      properties: {enabled: &switch {type: boolean}}
                    frontend:
                      type: object
                      properties: {enabled: *switch, extraDnsNames: {type: array, items: *text}}
                    certificatesDuration:
                      type: object
                      properties:
                        rootCACertificate: *text
                        intermediateCAsCertificates: *text
                        internodeCertificate: *text
                        frontendCertificate: *text
                        clientCertificates: *text
                    renewBefore: *text
                    refreshInterval: *text
                    permissiveMetrics: *switch
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: temporalclusterclients.temporal.io}
spec:
  group: temporal.io
  scope: Namespaced
  names:
    kind: TemporalClusterClient
    listKind: TemporalClusterClientList
    plural: temporalclusterclients
    singular: temporalclusterclient
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [clusterRef]
              properties:
                clusterRef:
                  type: object
                  properties: {name: &text {type: string}, namespace: *text}
            status:
              type: object
              required: [serverName]
              properties:
                serverName: *text
                secretRef: {type: object, properties: {name: *text}}
