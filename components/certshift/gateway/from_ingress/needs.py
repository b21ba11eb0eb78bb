"""The permissions that a host's Ingresses turn out to need."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.observe.move import Move
from certshift.ingress import kinds
from certshift.kube.kinds import CONFIG_MAP
from certshift.kube.objects import namespace_of
from certshift.planning import READ, WRITE, Need


def ingress_needs(move: Move) -> Iterator[Need]:
    source, cluster = move.ingresses, move.cluster
    if not move.on_ingress:
        return
    if source.secure and cluster.serves(CERTIFICATE):
        yield Need(CERTIFICATE, (*READ, "patch"), move.intent.secret[0])
    served = [kind for kind in kinds.MADE if cluster.serves(kind)]
    yield from (Need(kind, WRITE, namespace) for namespace in source.namespaces for kind in served)
    if place := source.server and source.server.nginx.config_map:
        yield Need(CONFIG_MAP, READ, place[0])
        if not cluster.can_list(CONFIG_MAP, *place):
            return
    if all(cluster.can_list(kinds.USERS_SECRET, each) for each in source.namespaces) and source.conversion:
        yield from (Need(kind, WRITE, namespace_of(grant)) for kind, grant in source.conversion.of(kinds.GRANT))
