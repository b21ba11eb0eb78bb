"""The default names of what a cluster gets. The component and the client resolver agree through these."""


def server_name(namespace: str, cluster: str) -> str:
    return f"{cluster}.{namespace}.svc"


def server_secret(cluster: str) -> str:
    return f"{cluster}-server-tls"


def client_secret(cluster: str) -> str:
    return f"{cluster}-operator-client-tls"


def trust(cluster: str) -> str:
    return f"{cluster}-ca-bundle"
