"""The control: changes a cluster's root in the obvious way, all at once, which fails calls."""

from certshift_lab.grpc_cluster import GrpcCluster
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE, CLUSTER_ISSUER
from certshift_lab.waiting import until


def swap(cluster: GrpcCluster, issuer: str = "lab-ca") -> None:
    """Reissue both certificates under another root, and replace the trusted root. Returns when servers have both."""
    kube, namespace = cluster.kube, cluster.namespace
    signer = (kube.get(*CLUSTER_ISSUER, None, issuer) or {})["spec"]["ca"]["secretName"]
    root = kube.secret(CERT_MANAGER_NAMESPACE, signer)["ca.crt"]
    secrets = [f"{cluster.name}-server-tls", f"{cluster.name}-operator-client-tls"]
    for name in secrets:
        kube.patch(*CERTIFICATE, namespace, name, {"spec": {"issuerRef": {"name": issuer}}})
    until(lambda: all(kube.secret(namespace, name)["ca.crt"] == root for name in secrets), "the new certificates")
    kube.patch("v1", "ConfigMap", namespace, f"{cluster.name}-ca-bundle", {"data": {"ca.crt": root.decode()}})
    until(lambda: all(server.files == cluster.files() for server in cluster.servers), "the servers to reload")
