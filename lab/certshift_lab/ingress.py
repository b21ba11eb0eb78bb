"""The old side of a move from ingress-nginx, which itself cannot be had.

Traefik's ingress-nginx provider stands in for the controller. A real nginx, with a configuration written by hand,
stands in for the proxy where Traefik differs from it.
"""

import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from certshift_lab import client, linux, namespace, programs
from certshift_lab.errors import LabError
from certshift_lab.kube import Object
from certshift_lab.lab import Lab
from certshift_lab.manifests import CERTIFICATE, DEPLOYMENT, manifest
from certshift_lab.manifests import namespace as namespace_manifest
from certshift_lab.processes import Command, Server
from certshift_lab.site import DOMAIN, Site
from certshift_lab.waiting import until

INGRESS = ("networking.k8s.io/v1", "Ingress")
CLASS = "nginx"
PREFIX = "nginx.ingress.kubernetes.io/"
CONFIG_MAP = ("v1", "ConfigMap", "ingress-nginx", "ingress-nginx-controller")
_HOSTS = Path("/etc/hosts")


def ingress(
    namespace: str,
    name: str,
    hostname: str,
    paths: Mapping[str, str],
    annotations: Mapping[str, str] | None = None,
    secret: str | None = None,
) -> Object:
    """`paths` gives each path's Service, and `=` marks an exact one. Annotations with no prefix get nginx's."""
    rules = [
        {
            "path": path.removeprefix("="),
            "pathType": "Exact" if path[0] == "=" else "ImplementationSpecific" if "(" in path else "Prefix",
            "backend": {"service": {"name": service, "port": {"number": 80}}},
        }
        for path, service in paths.items()
    ]
    spec: Object = {"ingressClassName": CLASS, "rules": [{"host": hostname, "http": {"paths": rules}}]}
    spec |= {"tls": [{"hosts": [hostname], "secretName": secret}]} if secret else {}
    said = {key if "/" in key else PREFIX + key: value for key, value in (annotations or {}).items()}
    return manifest(*INGRESS, namespace, name, metadata={"annotations": said}, spec=spec)


def add_app(
    site: Site, namespace: str, name: str, paths: Mapping[str, str], annotations: Mapping[str, str] | None = None
) -> None:
    """An Ingress for NAME.lab.test, its Services, and a Certificate that it owns, as cert-manager's shim makes it."""
    hostname, secret = f"{name}.{DOMAIN}", f"{name}-tls"
    for service in set(paths.values()):
        site.add_backend(namespace, service)
    site.add_certificate(secret, secret, hostname, namespace=namespace)
    (made,) = site.kube.apply(ingress(namespace, name, hostname, paths, annotations, secret))
    owner = {"apiVersion": INGRESS[0], "kind": INGRESS[1], "name": name, "uid": made["metadata"]["uid"]}
    site.kube.patch(*CERTIFICATE, namespace, secret, {"metadata": {"ownerReferences": [owner | {"controller": True}]}})


def renew(site: Site, name: str) -> None:
    """Has cert-manager renew the Certificate of `add_app` now, and waits until the Gateway serves the new one."""
    hostname = f"{name}.{DOMAIN}"
    before = site.request(hostname).serial
    issuing = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}
    patch = [{"op": "add", "path": "/status/conditions/-", "value": issuing}]
    site.kube.patch(*CERTIFICATE, name, f"{name}-tls", patch, "status")
    until(lambda: site.request(hostname).serial != before, f"the renewed certificate of {hostname}")


def wait_for_addresses(lab: Lab) -> None:
    until(lambda: all(each["status"]["loadBalancer"] for each in lab.kube.list(*INGRESS)), "the Ingresses' addresses")


def installation(settings: Mapping[str, str] | None = None) -> list[Object]:
    """The objects by which an ingress-nginx is known. Its Deployment has no pods."""
    *_, home, name = CONFIG_MAP
    arguments = ["/nginx-ingress-controller", f"--configmap=$(POD_NAMESPACE)/{name}"]
    pod = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "controller", "image": "ingress-nginx", "args": arguments}]},
    }
    deployment = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": pod}
    return [
        namespace_manifest(home),
        manifest(INGRESS[0], "IngressClass", None, CLASS, spec={"controller": "k8s.io/ingress-nginx"}),
        manifest(*CONFIG_MAP, data=dict(settings or {})),
        manifest(*DEPLOYMENT, home, name, spec=deployment),
    ]


@contextmanager
def traefik(lab: Lab) -> Iterator[str]:
    """Yields its address, which it also writes into each Ingress's status."""
    lab.kube.apply(*installation())
    address, provider = lab.add_backend("traefik"), "--providers.kubernetesingressnginx"
    command: Command = [
        programs.path("traefik"),
        "--global.checknewversion=false",
        f"--entrypoints.web.address={address}:80",
        f"--entrypoints.websecure.address={address}:443",
        "--providers.providersthrottleduration=100ms",
        f"{provider}.httpentrypoint=web",
        f"{provider}.httpsentrypoint=websecure",
        f"{provider}.publishstatusaddress={address}",
    ]
    with _serving(Server("traefik", command, lab.logs, {"KUBECONFIG": str(lab.kubeconfig)}), address):
        yield address


@contextmanager
def nginx(lab: Lab, folder: Path, servers: str) -> Iterator[str]:
    """Yields its address. `servers` is the inside of the `http` block, with ADDRESS where that goes."""
    address = lab.add_backend("nginx")
    scratch = "".join(f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi"))
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; user root; pid nginx.pid; error_log stderr; events {}\n"
        f"http {{ access_log off; {scratch}\n{servers.replace('ADDRESS', address)}\n}}\n"
    )
    command: Command = [programs.path("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with _serving(Server("nginx", command, lab.logs), address):
        yield address


@contextmanager
def _serving(server: Server, address: str) -> Iterator[None]:
    def listens() -> bool:
        with socket.socket() as attempt:
            return attempt.connect_ex((address, 443)) == 0

    server.start()
    try:
        server.wait_until(listens)
        yield
    finally:
        server.stop()


@contextmanager
def records(folder: Path) -> Iterator[Callable[[str, str], None]]:
    """Stands in for DNS with a hosts file that only the lab sees. Yields a function of a name and its address."""
    if not namespace.is_inside():
        raise LabError("names can be pointed only inside the lab")
    file, usual, pointed = folder / "hosts", _HOSTS.read_text(), dict[str, str]()

    def point(name: str, address: str) -> None:
        pointed[name] = address
        file.write_text(usual + "".join(f"\n{place} {each}" for each, place in pointed.items()) + "\n")

    file.write_text(usual)
    linux.bind(file, _HOSTS)
    try:
        yield point
    finally:
        linux.unbind(_HOSTS)


def status_of(lab: Lab, address: str, hostname: str, path: str = "/") -> int | None:
    """None if nothing answers."""
    tls = client.tls_context(lab.ca_file, [client.HTTP2, client.HTTP1])
    try:
        return client.request(address, 443, hostname, path, tls).status
    except client.REQUEST_ERRORS:
        return None
