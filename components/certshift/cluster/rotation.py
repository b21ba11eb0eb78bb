"""A cluster's part in a CA rotation: its servers are probed, and its clients report or are given time."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from certshift.certs.material import stored_certificate
from certshift.cluster.identity import Cluster, Identity, establish
from certshift.cluster.leases import LEASE, ClientRecord, held_leases, silent_since
from certshift.cluster.model import ClusterIntent
from certshift.cluster.servers import check_servers, server_pods
from certshift.kube.kinds import CONFIG_MAP, SECRET
from certshift.kube.objects import Obj, describe, dig, name_of, namespace_of
from certshift.kube.writes import annotate
from certshift.pki.authority import Answer, Authority, Behind, Loaded, answer
from certshift.pki.lifetimes import in_words
from certshift.planning import Act, Hold, Wait, World
from certshift.planning.records import Record


class FilesRecord(Record):
    """When the files were first seen as they are, so that a wait for unseen readers survives a kill."""

    annotation = "certshift.io/files-since"
    digest: str
    since: datetime


def rotation_step(intent: ClusterIntent, authority: Authority, world: World) -> Answer:
    cluster, spec = Cluster(intent, world), intent.spec
    formers = [(spec.namespace, name_of(each)) for each in cluster.formers]
    identity, clients = establish(cluster, rotating=True), list(_clients_behind(cluster, authority))
    if not isinstance(identity, Identity):
        # The entry's own planner makes its writes.
        own = Wait(identity.reason, identity.message) if isinstance(identity, Act) else identity
        return Behind([own, *clients], formers)
    servers = check_servers(cluster, identity)
    if isinstance(servers, Wait | Hold):
        return Behind([servers, *clients], formers)
    restarted = bool(spec.resource and spec.resource.pod_annotations and server_pods(cluster))
    if not (servers.probed or restarted or spec.probe.status_only):
        hold = Hold(
            "ServersUnseen",
            f"What the servers of {cluster} have loaded cannot be seen: {servers.why_not}",
            "give a service or probe.address that gets through; or set probe.statusOnly, and each phase waits for "
            "server.reloadTime instead",
        )
        return Behind([hold, *clients], formers)
    if clients:
        return Behind(clients, formers)
    # One address shows one server, of perhaps several. Only a witness shows whether a server trusts the new root.
    all_seen = servers.probed and not (spec.probe.address and len(server_pods(cluster)) > 1)
    all_seen &= authority.new_witness is not None or not authority.root_changes
    unseen = [spec.client.reload_time, None if all_seen or restarted else spec.server.reload_time]
    patience = max(filter(None, unseen), default=timedelta())
    digest = identity.digest + (f"-{authority.record.revision}" if authority.record.revision else "")
    return answer([_give_time(cluster, digest, patience)], Loaded(all_seen and not patience, formers))


def _clients_behind(cluster: Cluster, authority: Authority) -> Iterator[Wait | Hold]:
    intent, namespace = cluster.intent, cluster.intent.spec.namespace
    if not cluster.world.cluster.can_list(LEASE, namespace):
        cause = f"The Leases in namespace {namespace}, where client resolvers report, may not be listed"
        yield Hold(
            "ClientsUnseen", cause, "grant get, list and watch on leases there, as deploy/rbac/clusters.yaml does"
        )
        return
    secrets = [intent.client_secret, *map(name_of, cluster.formers)]
    leases = [(name, lease) for name in secrets for lease in held_leases(namespace, name, cluster.world)]
    if not leases and intent.spec.client.reload_time is None:
        yield Hold(
            "ClientsUnseen",
            f"No client resolver reports what it has loaded from Secret {namespace}/{intent.client_secret}",
            "start the operator with the right to write Leases; or set client.reloadTime to how long its clients "
            "take to re-read their files (0s if there are none)",
        )
    for name, lease in leases:
        leaf = stored_certificate(cluster.get(SECRET, name))
        loaded = leaf and authority.new_root and ClientRecord.read(lease) == ClientRecord.of(leaf, authority.roots)
        if not loaded and (step := _client_behind(lease, authority, cluster.world)):
            yield step


def _client_behind(lease: Obj, authority: Authority, world: World) -> Wait | Hold | None:
    who, name = dig(lease, "spec", "holderIdentity"), f"lease/{namespace_of(lease)}/{name_of(lease)}"
    if authority.is_vouched(name):
        return None
    since = silent_since(lease, world.now)
    if since is None:
        return Wait("ClientBehind", f"the client on {who} has not loaded its new files ({describe(lease)})")
    if not authority.root_changes:
        return None  # What it has stays valid.
    return Hold(
        "ClientSilent",
        f"The client on {who} has not renewed {describe(lease)} since {since:%F %T} UTC, and may still be calling with "
        "what it loaded then",
        f"let it reach the API server, or delete its pod; if it is gone, "
        f"delete the Lease or {authority.vouching(name)}",
    )


def _give_time(cluster: Cluster, digest: str, patience: timedelta) -> Act | Wait | None:
    if not patience:
        return None
    trust, now = cluster.get(CONFIG_MAP, cluster.intent.trust_name), cluster.world.now
    record = FilesRecord.read(trust)
    assert trust is not None
    if record is None or record.digest != digest:
        annotations = FilesRecord(digest=digest, since=now).annotations(trust)
        write = annotate(CONFIG_MAP, trust, annotations)
        return Act("TimingReload", f"Giving {cluster} {in_words(patience)} to load its files", [write])
    if now < record.since + patience:
        return Wait("ReloadTime", f"what cannot be seen has until {record.since + patience:%F %T} UTC to reload")
    return None
