"""cert-manager's kinds."""

from certshift.kube.kinds import Kind

GROUP = "cert-manager.io"
CERTIFICATE = Kind(f"{GROUP}/v1", "Certificate", "certificates")
CERTIFICATE_REQUEST = Kind(f"{GROUP}/v1", "CertificateRequest", "certificaterequests")
ISSUER = Kind(f"{GROUP}/v1", "Issuer", "issuers")
CLUSTER_ISSUER = Kind(f"{GROUP}/v1", "ClusterIssuer", "clusterissuers", namespaced=False)

CA_SECRET_SUFFIX = "-managed-etcd"
"""Of the Secret in which etcdadm keeps a cluster's CA."""
