"""Decisions for the `clusters` section."""

from collections.abc import Iterator
from dataclasses import replace

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import stored_certificate
from certshift.cluster.identity import CLUSTER_LABEL, Cluster, Identity, establish
from certshift.cluster.model import ClusterIntent
from certshift.cluster.servers import check_servers
from certshift.kube.kinds import CONFIG_MAP, SECRET, Kind
from certshift.kube.objects import Obj, describe, is_deleting, labels_of, name_of
from certshift.pki.consent import tend
from certshift.planning import Commit, Decision, Done, Hold, Step, Wait, World
from certshift.planning.records import deletion, is_ours
from certshift.probes.verdict import Verdict


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(ClusterIntent):
        cluster = Cluster(intent, world)
        yield tend(_decide(cluster), cluster.disruption)


def _decide(cluster: Cluster) -> Decision:
    intent = cluster.intent
    details = {
        "serverName": intent.server_name,
        "serverSecret": intent.server_secret,
        "clientSecret": intent.client_secret,
        "trustConfigMap": intent.trust_name,
    }
    identity = establish(cluster)
    if not isinstance(identity, Identity):
        preview = "" if isinstance(identity, Commit) else _preview(cluster)
        return Decision(intent.entry, identity, details=details, preview=preview)
    verdict = check_servers(cluster, identity)
    if isinstance(verdict, Wait | Hold):
        return Decision(intent.entry, verdict, details=details)
    if verdict.probed:
        done = Done(
            "Ready", f"A call to {intent.server_name} is answered with the client certificate, and not without."
        )
    else:
        done = Done("Issued", f"The certificates are issued and verified. No call was made: {verdict.why_not}.")
    warnings = [*_formers_left(cluster, verdict), *_missed_renewal(cluster, identity, verdict)]
    return Decision(intent.entry, done, verdict.probed, details, warnings)


def _formers_left(cluster: Cluster, verdict: Verdict) -> Iterator[str]:
    served = [found.served[0] for found in verdict.results if found.served]
    for certificate in cluster.formers:
        in_use = stored_certificate(cluster.get(SECRET, name_of(certificate))) in served
        yield (
            f"{describe(certificate)} is from an earlier secretName, and "
            f"{'a server still presents it' if in_use else 'may still be in use'}. It is renewed and rotated until "
            "you delete it and its Secret."
        )


def _missed_renewal(cluster: Cluster, identity: Identity, verdict: Verdict) -> list[str]:
    current = [identity.server.leaf, *(stored_certificate(cluster.get(SECRET, name_of(c))) for c in cluster.formers)]
    stale = [found.served[0] for found in verdict.results if found.served and found.served[0] not in current]
    # Just after a renewal, a server may only be about to reload.
    allowance = identity.server.leaf.not_valid_before_utc + cluster.intent.spec.server.reload_time
    if not stale or cluster.world.now < allowance:
        return []
    return [
        f"A server still presents a certificate that expires on {min(each.not_valid_after_utc for each in stale):%F}, "
        "although it has been renewed. Restart it, or set resource.podAnnotations."
    ]


def _preview(cluster: Cluster) -> str:
    intent, target = cluster.intent, cluster.target
    if cluster.get(CERTIFICATE, intent.client_secret):
        return ""
    steps = [
        f"Issue Secrets {intent.server_secret} (for {intent.server_name}) and {intent.client_secret}",
        f"write the roots to ConfigMap {intent.trust_name}",
    ]
    if target and intent.spec.resource:
        if cluster.live is None:
            steps.append(f"make {target}")
        elif not target.has(intent.spec.resource.tls, cluster.world):
            allowed = cluster.disruption.given
            writer = target.other_writer(cluster.world)
            write = f"leave the TLS fields of {target} to {writer}" if writer else f"write the TLS fields of {target}"
            steps.append(write if allowed else "hold until allowDisruption is set")
    if (intent.spec.service or intent.spec.probe.address) and not intent.spec.probe.status_only:
        steps.append("call each server")
    return ", then ".join(steps) + "."


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(ClusterIntent):
        cluster = Cluster(intent, world)
        step = _remove(cluster)
        yield Decision(intent.entry, (cluster.notes.delete() if isinstance(step, Done) else None) or step)


def _remove(cluster: Cluster) -> Step:
    """The certificates stay while an object that the stack did not make uses them."""
    intent, world, live = cluster.intent, cluster.world, cluster.live
    if live and not is_ours(live, world.stack):
        return Done("Kept", f"{describe(live)} keeps its certificates, which go when it goes.")
    # Secrets go after their Certificates, or cert-manager would make them again.
    rounds = [(kind, _owned(cluster, kind)) for kind in (CERTIFICATE, SECRET, CONFIG_MAP)]
    if live and cluster.target:
        rounds.insert(0, (cluster.target.kind, [live]))
    for kind, found in (each for each in rounds if each[1]):
        what = f"{describe(live)} and its certificates" if live else f"the certificates of {cluster}"
        if hold := world.deletion_hold(intent.entry, what):
            return replace(hold, fix=f"{hold.fix}. To rename the entry, give the new one name: {intent.name}")
        if present := [obj for obj in found if not is_deleting(obj)]:
            return deletion("Deleting", kind, present)
        return Wait("Deleting", f"{describe(found[0])} is being deleted")
    return Done("Removed", f"The certificates of {cluster} are deleted.")


def _owned(cluster: Cluster, kind: Kind) -> list[Obj]:
    listed = cluster.world.cluster.list(kind.labelled(CLUSTER_LABEL), cluster.intent.spec.namespace)
    return [obj for obj in listed if cluster.labels.items() <= labels_of(obj).items()]
