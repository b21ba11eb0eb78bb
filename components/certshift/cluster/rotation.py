"""A cluster's part in a CA rotation: its servers are probed, and its clients report or are given time."""

from datetime import datetime, timedelta

from certshift.cluster.identity import Cluster, Identity, establish
from certshift.cluster.leases import ClientRecord, live_leases
from certshift.cluster.model import ClusterIntent
from certshift.cluster.servers import check_servers, server_pods
from certshift.kube.kinds import CONFIG_MAP
from certshift.kube.objects import describe, dig
from certshift.kube.writes import annotate
from certshift.pki.authority import Authority, Loaded
from certshift.pki.lifetimes import in_words
from certshift.planning import Act, Hold, Pending, Wait, World
from certshift.planning.records import Record


class FilesRecord(Record):
    """When the files were first seen as they are, so that a wait for unseen readers survives a kill."""

    annotation = "certshift.io/files-since"
    digest: str
    since: datetime


def rotation_step(intent: ClusterIntent, authority: Authority, world: World) -> Loaded | Pending:
    cluster, spec = Cluster(intent, world), intent.spec
    identity = establish(cluster)
    if isinstance(identity, Act):
        # The entry's own planner makes that write.
        return Wait(identity.reason, identity.message)
    if not isinstance(identity, Identity):
        return identity
    servers = check_servers(cluster, identity)
    if isinstance(servers, Wait | Hold):
        return servers
    restarted = bool(spec.resource and spec.resource.pod_annotations and server_pods(cluster))
    if not (servers.probed or restarted or spec.probe.status_only):
        return Hold(
            "ServersUnseen",
            f"What the servers of {cluster} have loaded cannot be seen: {servers.why_not}",
            "give a service or probe.address that gets through; or set probe.statusOnly, and each phase waits for "
            "server.reloadTime instead",
        )
    if step := _clients_behind(cluster, identity, authority):
        return step
    # One address shows one server, of perhaps several.
    all_seen = servers.probed and not (spec.probe.address and len(server_pods(cluster)) > 1)
    unseen = [spec.client.reload_time, None if all_seen or restarted else spec.server.reload_time]
    patience = max(filter(None, unseen), default=timedelta())
    return _give_time(cluster, identity, patience) or Loaded(all_seen and not patience)


def _clients_behind(cluster: Cluster, identity: Identity, authority: Authority) -> Wait | Hold | None:
    intent = cluster.intent
    leases = live_leases(intent.spec.namespace, intent.client_secret, cluster.world)
    if not leases and intent.spec.client.reload_time is None:
        return Hold(
            "ClientsUnseen",
            f"No client resolver reports what it has loaded from Secret {intent.spec.namespace}/{intent.client_secret}",
            "start the operator with the right to write Leases; or set client.reloadTime to how long its clients "
            "take to re-read their files (0s if there are none)",
        )
    wanted = ClientRecord.of(identity.client.leaf, authority.roots)
    for lease in leases:
        if ClientRecord.read(lease) != wanted:
            who = dig(lease, "spec", "holderIdentity")
            return Wait("ClientBehind", f"the client on {who} has not loaded its new files ({describe(lease)})")
    return None


def _give_time(cluster: Cluster, identity: Identity, patience: timedelta) -> Act | Wait | None:
    if not patience:
        return None
    trust, now = cluster.get(CONFIG_MAP, cluster.intent.trust_name), cluster.world.now
    record = FilesRecord.read(trust)
    assert trust is not None
    if record is None or record.digest != identity.digest:
        annotations = FilesRecord(digest=identity.digest, since=now).annotations(trust)
        write = annotate(CONFIG_MAP, trust, annotations)
        return Act("TimingReload", f"Giving {cluster} {in_words(patience)} to load its files", [write])
    if now < record.since + patience:
        return Wait("ReloadTime", f"what cannot be seen has until {record.since + patience:%F %T} UTC to reload")
    return None
