"""A cluster's two certificates, for `certshift status`."""

from collections.abc import Iterator

from certshift.cluster.identity import Cluster
from certshift.cluster.intent import ClusterIntent
from certshift.cluster.servers import server_endpoints, server_pods
from certshift.planning import World
from certshift.planning.inventory import Item, Kept
from certshift.probes.served import ServedAt


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(ClusterIntent):
        entry, namespace, name = intent.entry, intent.spec.namespace, intent.server_name
        cluster = Cluster(intent, world)
        found = server_endpoints(cluster, server_pods(cluster))
        servers = [ServedAt(endpoint, name) for endpoint, _ in found] if isinstance(found, list) else []
        unseen = "probe.statusOnly is set" if intent.spec.probe.status_only else "no ready server was found"
        yield Kept(
            entry,
            "server",
            namespace,
            intent.server_secret,
            in_use=False,
            hostnames=[name],
            servers=servers,
            unseen=unseen,
        )
        yield Kept(entry, "client", namespace, intent.client_secret, in_use=False)
