"""An entry that leaves the stack. Its certificates stay while an object that the stack did not make uses them."""

from collections.abc import Iterator
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE
from certshift.cluster.identity import CLUSTER_LABEL, Cluster
from certshift.cluster.intent import ClusterIntent
from certshift.kube.kinds import CONFIG_MAP, SECRET, Kind
from certshift.kube.objects import Obj, describe, is_deleting, labels_of
from certshift.kube.writes import Delete
from certshift.planning import Act, Decision, Done, Step, Wait, World
from certshift.planning.records import is_ours


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(ClusterIntent):
        yield Decision(intent.entry, _remove(Cluster(intent, world)))


def _remove(cluster: Cluster) -> Step:
    intent, world = cluster.intent, cluster.world
    live = cluster.target.live(world) if cluster.target else None
    if live and not is_ours(live, world.stack):
        return Done("Kept", f"{describe(live)} keeps its certificates, which go when it goes.")
    # Secrets go after their Certificates, or cert-manager would make them again.
    rounds = [(kind, _owned(cluster, kind)) for kind in (CERTIFICATE, SECRET, CONFIG_MAP)]
    if live and cluster.target:
        rounds.insert(0, (cluster.target.kind, [live]))
    for kind, found in rounds:
        if not found:
            continue
        what = f"{describe(live)} and its certificates" if live else f"the certificates of {cluster}"
        if hold := world.deletion_hold(intent.entry, what):
            return replace(hold, fix=f"{hold.fix}. To rename the entry, give the new one name: {intent.name}")
        if present := [obj for obj in found if not is_deleting(obj)]:
            message = f"Deleting {', '.join(map(describe, present))}"
            return Act("Deleting", message, [Delete(kind, obj) for obj in present])
        return Wait("Deleting", f"{describe(found[0])} is being deleted")
    return Done("Removed", f"The certificates of {cluster} are deleted.")


def _owned(cluster: Cluster, kind: Kind) -> list[Obj]:
    listed = cluster.world.cluster.list(kind.labelled(CLUSTER_LABEL), cluster.intent.spec.namespace)
    return [obj for obj in listed if cluster.labels.items() <= labels_of(obj).items()]
