"""Decisions for the `clusters` section."""

from collections.abc import Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.cluster.identity import Cluster, Identity, establish
from certshift.cluster.intent import ClusterIntent
from certshift.cluster.servers import check_servers
from certshift.planning import Decision, Done, Hold, Wait, World
from certshift.probes.verdict import Verdict


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(ClusterIntent):
        yield _decide(Cluster(intent, world))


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
        return Decision(intent.entry, identity, details=details, preview=_preview(cluster))
    verdict = check_servers(cluster, identity)
    if isinstance(verdict, Wait | Hold):
        return Decision(intent.entry, verdict, details=details)
    if verdict.probed:
        done = Done(
            "Ready", f"A call to {intent.server_name} is answered with the client certificate, and not without."
        )
    else:
        done = Done("Issued", f"The certificates are issued and verified. No call was made: {verdict.why_not}.")
    return Decision(intent.entry, done, verdict.probed, details, _warnings(cluster, identity, verdict))


def _warnings(cluster: Cluster, identity: Identity, verdict: Verdict) -> list[str]:
    stale = [found.served[0] for found in verdict.results if found.served and found.served[0] != identity.server.leaf]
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
        if target.live(cluster.world) is None:
            steps.append(f"make {target}")
        elif not target.has(intent.spec.resource.tls, cluster.world):
            allowed = intent.spec.allow_disruption
            steps.append(f"write the TLS fields of {target}" if allowed else "hold until allowDisruption is set")
    if (intent.spec.service or intent.spec.probe.address) and not intent.spec.probe.status_only:
        steps.append("call each server")
    return ", then ".join(steps) + "."
