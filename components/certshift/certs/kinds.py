"""cert-manager's kinds."""

from certshift.kube.kinds import Kind

GROUP = "cert-manager.io"
CERTIFICATE = Kind(f"{GROUP}/v1", "Certificate", "certificates")
CERTIFICATE_REQUEST = Kind(f"{GROUP}/v1", "CertificateRequest", "certificaterequests")
ISSUER = Kind(f"{GROUP}/v1", "Issuer", "issuers")
CLUSTER_ISSUER = Kind(f"{GROUP}/v1", "ClusterIssuer", "clusterissuers", namespaced=False)

CERTIFICATE_NAME = f"{GROUP}/certificate-name"
WATCHED = {f"controller.{GROUP}/fao": "true"}
"""cert-manager caches Secrets with and without this label apart. If it has to add the label itself, the Secret is in
neither cache for a moment, and may be reissued as missing."""

CA_SECRET_SUFFIX = "-managed-etcd"
"""Of the Secret in which etcdadm keeps a cluster's CA."""
