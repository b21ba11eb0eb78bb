# Written by certshift 0.1.0 in the middle of a move. Never regenerate it: later releases must read these very texts.
config:
  issuers:
    lab:
      existing: {name: lab-ca}
  gateways:
    public: {namespace: gateway, name: shared, waveSize: 5, rollbackWindow: 3d}
  apps:
    issued:
      gateway: public
      namespace: issued
      hostname: issued.lab.test
      certificate:
        certManager: {issuer: lab, duration: 92d}
    provided:
      gateway: public
      namespace: provided
      hostname: provided.lab.test
      certificate: {secretName: provided-tls, namespace: gateway}
    plain:
      gateway: public
      namespace: plain
      hostname: plain.lab.test
      certificate:
        certManager: {issuer: lab}
      tls: disabled
    draining:
      gateway: public
      namespace: draining
      hostname: draining.shared.lab.test
      certificate:
        certManager: {issuer: lab}
state:
  version: 1
  stack: test
  settings: '{"timeout":"10m0s","onHold":"warn","allowDelete":[],"clusterResourceNamespace":"cert-manager"}'
  entries: {issuers/existing/lab: '{"key":"lab","spec":{"existing":{"kind":"ClusterIssuer","name":"lab-ca","group":"cert-manager.io"}}}',
    gateways/gateway/shared: '{"key":"public","spec":{"namespace":"gateway","name":"shared","probe":{"statusOnly":false},"waveSize":5,"rollbackWindow":"72h0m0s","ignoreOtherWriters":false},"roots":""}',
    apps/gateway/shared/issued/issued.lab.test: '{"key":"issued","spec":{"namespace":"issued","hostname":"issued.lab.test","certificate":{"certManager":{"issuer":"lab","duration":"2208h0m0s","privateKey":{"algorithm":"ECDSA"}}},"attach":"listenerSet","tls":"enabled","probe":{"statusOnly":false},"allowHttp1":false,"ignoreOtherWriters":false},"gatewayNamespace":"gateway","gatewayName":"shared","issuer":{"kind":"ClusterIssuer","name":"lab-ca","group":"cert-manager.io"}}',
    apps/gateway/shared/provided/provided.lab.test: '{"key":"provided","spec":{"namespace":"provided","hostname":"provided.lab.test","certificate":{"secretName":"provided-tls","namespace":"gateway"},"attach":"listenerSet","tls":"enabled","probe":{"statusOnly":false},"allowHttp1":false,"ignoreOtherWriters":false},"gatewayNamespace":"gateway","gatewayName":"shared"}',
    apps/gateway/shared/plain/plain.lab.test: '{"key":"plain","spec":{"namespace":"plain","hostname":"plain.lab.test","certificate":{"certManager":{"issuer":"lab","privateKey":{"algorithm":"ECDSA"}}},"attach":"listenerSet","tls":"disabled","probe":{"statusOnly":false},"allowHttp1":false,"ignoreOtherWriters":false},"gatewayNamespace":"gateway","gatewayName":"shared","issuer":{"kind":"ClusterIssuer","name":"lab-ca","group":"cert-manager.io"}}',
    apps/gateway/shared/draining/draining.shared.lab.test: '{"key":"draining","spec":{"namespace":"draining","hostname":"draining.shared.lab.test","certificate":{"certManager":{"issuer":"lab","privateKey":{"algorithm":"ECDSA"}}},"attach":"listenerSet","tls":"enabled","probe":{"statusOnly":false},"allowHttp1":false,"ignoreOtherWriters":false},"gatewayNamespace":"gateway","gatewayName":"shared","issuer":{"kind":"ClusterIssuer","name":"lab-ca","group":"cert-manager.io"}}'}
objects:
- apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  metadata:
    name: shared
    namespace: gateway
    annotations: {certshift.io/gateway: '{"version":1,"admitted":["draining","issued","provided"],"allowedListeners":{"namespaces":{"from":"Same"}},"drains":{"https":{"certificateRefs":[{"group":"","kind":"Secret","name":"https-tls"}],"hostnames":["draining.shared.lab.test"]}},"plaintext":{"test/plain/plain.lab.test":{"origin":{"listener":{"name":"tls-plain","hostname":"plain.lab.test","protocol":"HTTPS","port":443,"tls":{"mode":"Terminate","certificateRefs":[{"group":"","kind":"Secret","name":"plain-tls"}]},"allowedRoutes":{"namespaces":{"from":"All"}}},"shared":false,"after":["http","https","tls-issued","tls-provided"],"parents":{"HTTPRoute
        plain/plain":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"tls-plain"}]},"certificate":{"apiVersion":"cert-manager.io/v1","kind":"Certificate","metadata":{"name":"plain-cert","namespace":"gateway"},"spec":{"secretName":"plain-tls","dnsNames":["plain.lab.test"],"privateKey":{"algorithm":"ECDSA","size":256},"issuerRef":{"group":"cert-manager.io","kind":"ClusterIssuer","name":"lab-ca"}}}},"parents":{"HTTPRoute
        plain/plain":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"tls-plain"}]}}},"declaredListeners":[]}'}
  spec:
    gatewayClassName: envoy-gateway
    listeners:
    - name: http
      protocol: HTTP
      port: 80
      allowedRoutes:
        namespaces: {from: All}
    - name: https
      hostname: '*.shared.lab.test'
      protocol: HTTPS
      port: 443
      tls:
        mode: Terminate
        certificateRefs:
        - {group: '', kind: Secret, name: https-tls-drain-edef64768d}
      allowedRoutes:
        namespaces: {from: All}
    allowedListeners:
      namespaces:
        from: Selector
        selector:
          matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: In
            values: [gateway, issued, provided, draining]
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata:
    name: issued
    namespace: issued
    annotations: {}
  spec:
    parentRefs:
    - {group: gateway.networking.k8s.io, kind: ListenerSet, namespace: issued, name: issued.lab.test, sectionName: certshift}
    rules:
    - backendRefs:
      - {name: issued, port: 80}
      matches:
      - path: {type: PathPrefix, value: /}
    hostnames: [issued.lab.test]
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata:
    name: provided
    namespace: provided
    annotations: {}
  spec:
    parentRefs:
    - {group: gateway.networking.k8s.io, kind: ListenerSet, namespace: provided, name: provided.lab.test, sectionName: certshift}
    rules:
    - backendRefs:
      - {name: provided, port: 80}
      matches:
      - path: {type: PathPrefix, value: /}
    hostnames: [provided.lab.test]
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata: {name: plain, namespace: plain}
  spec:
    parentRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, namespace: gateway, name: shared, sectionName: http}
    rules:
    - backendRefs:
      - {name: plain, port: 80}
      matches:
      - path: {type: PathPrefix, value: /}
    hostnames: [plain.lab.test]
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata:
    name: draining
    namespace: draining
    annotations: {certshift.io/route: '{"version":1,"stack":"test","app":"910e0b2740","hostname":"draining.shared.lab.test","mask":"fenced","hostnames":["draining.shared.lab.test"],"parents":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"https"},{"group":"gateway.networking.k8s.io","kind":"ListenerSet","namespace":"draining","name":"draining.shared.lab.test","sectionName":"certshift"}],"maskedHostnames":[],"maskedParents":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"https"},{"group":"gateway.networking.k8s.io","kind":"ListenerSet","namespace":"draining","name":"draining.shared.lab.test","sectionName":"certshift"}]}'}
  spec:
    parentRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, namespace: gateway, name: shared, sectionName: https}
    - {group: gateway.networking.k8s.io, kind: ListenerSet, namespace: draining, name: draining.shared.lab.test, sectionName: certshift}
    rules:
    - backendRefs:
      - {name: draining, port: 80}
      matches:
      - path: {type: PathPrefix, value: /}
        headers:
        - {type: RegularExpression, name: host, value: '(?i)(?P<certshift>draining\.shared\.lab\.test)(:[0-9]+)?'}
- apiVersion: gateway.networking.k8s.io/v1beta1
  kind: ReferenceGrant
  metadata:
    name: certshift-listenerset-c35eb8175b
    namespace: gateway
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: 2f9e35787a}
  spec:
    from:
    - {group: gateway.networking.k8s.io, kind: ListenerSet, namespace: provided}
    to:
    - {group: '', kind: Secret, name: provided-tls}
- apiVersion: cert-manager.io/v1
  kind: Certificate
  metadata:
    name: issued.lab.test-listener-tls
    namespace: issued
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: f5608b2706}
  spec:
    secretName: issued.lab.test-listener-tls
    secretTemplate:
      labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: f5608b2706}
    issuerRef: {group: cert-manager.io, kind: ClusterIssuer, name: lab-ca}
    dnsNames: [issued.lab.test]
    usages: [digital signature, server auth]
    privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
    duration: 2208h0m0s
- apiVersion: gateway.networking.k8s.io/v1
  kind: ListenerSet
  metadata:
    name: provided.lab.test
    namespace: provided
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: 2f9e35787a}
    annotations: {cert-manager.io/ignore-tls-listeners: certshift, certshift.io/move: '{"version":1,"origin":{"listener":{"name":"tls-provided","hostname":"provided.lab.test","protocol":"HTTPS","port":443,"tls":{"mode":"Terminate","certificateRefs":[{"group":"","kind":"Secret","name":"provided-tls"}]},"allowedRoutes":{"namespaces":{"from":"All"}}},"shared":false,"after":["http","https","tls-issued"],"parents":{"HTTPRoute
        provided/provided":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"tls-provided"}]},"certificate":{"apiVersion":"cert-manager.io/v1","kind":"Certificate","metadata":{"name":"provided-cert","namespace":"gateway"},"spec":{"secretName":"provided-tls","dnsNames":["provided.lab.test"],"privateKey":{"algorithm":"ECDSA","size":256},"issuerRef":{"group":"cert-manager.io","kind":"ClusterIssuer","name":"lab-ca"}}}},"movedAt":"2026-12-25T09:12:15.200212Z","probed":true}'}
  spec:
    parentRef: {group: gateway.networking.k8s.io, kind: Gateway, namespace: gateway, name: shared}
    listeners:
    - name: certshift
      protocol: HTTPS
      port: 443
      hostname: provided.lab.test
      tls:
        mode: Terminate
        certificateRefs:
        - {group: '', kind: Secret, name: provided-tls, namespace: gateway}
      allowedRoutes:
        namespaces: {from: All}
- apiVersion: gateway.networking.k8s.io/v1
  kind: ListenerSet
  metadata:
    name: issued.lab.test
    namespace: issued
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: f5608b2706}
    annotations: {cert-manager.io/ignore-tls-listeners: certshift, certshift.io/move: '{"version":1,"origin":{"listener":{"name":"tls-issued","hostname":"issued.lab.test","protocol":"HTTPS","port":443,"tls":{"mode":"Terminate","certificateRefs":[{"group":"","kind":"Secret","name":"issued-tls"}]},"allowedRoutes":{"namespaces":{"from":"All"}}},"shared":false,"after":["http","https"],"parents":{"HTTPRoute
        issued/issued":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"tls-issued"}]},"certificate":{"apiVersion":"cert-manager.io/v1","kind":"Certificate","metadata":{"name":"issued-cert","namespace":"gateway"},"spec":{"secretName":"issued-tls","dnsNames":["issued.lab.test"],"privateKey":{"algorithm":"ECDSA","size":256},"issuerRef":{"group":"cert-manager.io","kind":"ClusterIssuer","name":"lab-ca"}}}},"movedAt":"2026-12-25T09:12:15.200212Z","probed":true}'}
  spec:
    parentRef: {group: gateway.networking.k8s.io, kind: Gateway, namespace: gateway, name: shared}
    listeners:
    - name: certshift
      protocol: HTTPS
      port: 443
      hostname: issued.lab.test
      tls:
        mode: Terminate
        certificateRefs:
        - {group: '', kind: Secret, name: issued.lab.test-listener-tls, namespace: issued}
      allowedRoutes:
        namespaces: {from: All}
- apiVersion: cert-manager.io/v1
  kind: Certificate
  metadata:
    name: draining.shared.lab.test-listener-tls
    namespace: draining
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: 910e0b2740}
  spec:
    secretName: draining.shared.lab.test-listener-tls
    secretTemplate:
      labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: 910e0b2740}
    issuerRef: {group: cert-manager.io, kind: ClusterIssuer, name: lab-ca}
    dnsNames: [draining.shared.lab.test]
    usages: [digital signature, server auth]
    privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
- apiVersion: gateway.networking.k8s.io/v1
  kind: ListenerSet
  metadata:
    name: draining.shared.lab.test
    namespace: draining
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/app: 910e0b2740}
    annotations: {cert-manager.io/ignore-tls-listeners: certshift, certshift.io/move: '{"version":1,"origin":{"listener":{"name":"https","hostname":"*.shared.lab.test","protocol":"HTTPS","port":443,"tls":{"mode":"Terminate","certificateRefs":[{"group":"","kind":"Secret","name":"https-tls"}]},"allowedRoutes":{"namespaces":{"from":"All"}}},"shared":true,"after":[],"parents":{"HTTPRoute
        draining/draining":[{"group":"gateway.networking.k8s.io","kind":"Gateway","namespace":"gateway","name":"shared","sectionName":"https"}]}},"baseline":[{"hostname":"draining.shared.lab.test","path":"/","status":200,"alpn":"h2","trusted":true}],"probed":false}'}
  spec:
    parentRef: {group: gateway.networking.k8s.io, kind: Gateway, namespace: gateway, name: shared}
    listeners:
    - name: certshift
      protocol: HTTPS
      port: 443
      hostname: draining.shared.lab.test
      tls:
        mode: Terminate
        certificateRefs:
        - {group: '', kind: Secret, name: draining.shared.lab.test-listener-tls, namespace: draining}
      allowedRoutes:
        namespaces: {from: All}
- apiVersion: v1
  kind: Secret
  metadata:
    name: https-tls-drain-edef64768d
    namespace: gateway
    labels: {app.kubernetes.io/managed-by: certshift, certshift.io/stack: test, certshift.io/drain: faf0063e47}
    annotations: {cert-manager.io/issuer-name: lab-ca, cert-manager.io/issuer-kind: ClusterIssuer, cert-manager.io/certificate-name: https-tls-drain-edef64768d}
  type: kubernetes.io/tls
