# A reduced CRD: only the fields that certshift and the lab's stand-ins use.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: etcdadmclusters.etcdcluster.cluster.x-k8s.io}
spec:
  group: etcdcluster.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: EtcdadmCluster, plural: etcdadmclusters}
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
              required: [infrastructureTemplate]
              properties:
                replicas: {type: integer}
                infrastructureTemplate: &anything {type: object, x-kubernetes-preserve-unknown-fields: true}
                etcdadmConfigSpec:
                  type: object
                  properties:
                    etcdadmBuiltin: {type: boolean}
                    cipherSuites: {type: string}
                    cloudInitConfig: *anything
            status: *anything
