"""The hosts of one class of Ingress, as apps."""

from collections.abc import Iterator

from certshift.adopt.hosts import Host
from certshift.errors import InputError
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.spec.api import ListenerSpec
from certshift.ingress.controller import class_of, find_nginx
from certshift.ingress.kinds import INGRESS
from certshift.ingress.server import Server
from certshift.kube.objects import Obj, describe, name_of, namespace_of
from certshift.planning import Hold
from certshift.planning.world import Objects


def find_ingress_hosts(cluster: Objects, class_name: str, gateway: Parent) -> Iterator[Host | str]:
    """Each host, and a sentence for all that is left out."""
    nginx = find_nginx(cluster, class_name)
    classes = sorted({class_of(each) for each in cluster.list(INGRESS)} - {""})
    if isinstance(nginx, Hold) or not nginx.ingresses:
        cause = nginx.cause if isinstance(nginx, Hold) else f"No Ingress has the class {class_name}"
        raise InputError(f"{cause}. The cluster's Ingresses have the classes: {', '.join(classes) or 'none'}.")
    for hostname, ingresses in sorted(nginx.hosts.items()):
        server, names = Server(nginx, hostname), ", ".join(map(describe, ingresses))
        if not hostname:
            yield f"The rules with no host in {names} stay: an app needs a hostname."
        elif not server.mains:
            yield f"{hostname} has only a canary ({names}), which nginx does not serve."
        else:
            yield _app(server, gateway)


def _app(server: Server, gateway: Parent) -> Host:
    """It uses the Ingress's own Secret, so that the Certificate stays as it is and nothing is issued."""
    namespace = namespace_of(next((each for each in server.mains if each["spec"].get("tls")), server.mains[0]))
    names = [name_of(each) for each in server.mains if namespace_of(each) == namespace]
    entry: Obj = {"fromIngress": names[0] if len(names) == 1 else names}
    if server.secret is None:
        return Host(server.hostname, 443, namespace, None, settings=entry | {"tls": "disabled"})
    home, secret = server.secret
    entry["certificate"] = {"secretName": secret} | ({"namespace": home} if home != namespace else {})
    spec: ListenerSpec = {"name": "", "protocol": "HTTPS", "port": 443, "hostname": server.hostname}
    spec["tls"] = {"certificateRefs": [{"name": secret, "namespace": home}]}
    return Host(server.hostname, 443, namespace, Listener(gateway, gateway, spec), settings=entry)
