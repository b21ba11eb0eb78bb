"""What real calls must show of each of a cluster's servers."""

from dataclasses import replace
from functools import partial

from certshift.cluster.identity import FILES_ANNOTATION, Cluster, Identity
from certshift.kube.kinds import POD, SERVICE
from certshift.kube.objects import Obj, annotations_of, describe, dig, is_deleting, labels_of, name_of, selects
from certshift.planning import Hold, Reason, Wait
from certshift.planning.workloads import is_finished, is_ready
from certshift.probes.grpc_call import GrpcProbe
from certshift.probes.reach import Endpoint
from certshift.probes.tls import CERTIFICATE_REFUSED
from certshift.probes.verdict import Verdict, all_of, expect_answer, expect_refusal

_FIXES: dict[str, str] = {
    Reason.NO_TLS: "turn TLS on in the servers, with resource.tls or by yourself, or correct the port",
    Reason.UNREACHABLE: "start the server, or correct the port",
    Reason.NO_REPLY: "look at the server's log",
}


def server_pods(cluster: Cluster) -> list[Obj]:
    selector = dig(_service(cluster), "spec", "selector")
    pods = cluster.world.cluster.list(POD, cluster.intent.spec.namespace) if selector else ()
    return [pod for pod in pods if selects({"matchLabels": selector}, labels_of(pod)) and not is_finished(pod)]


def check_servers(cluster: Cluster, identity: Identity) -> Verdict | Wait | Hold:
    spec, intent = cluster.intent.spec, cluster.intent
    pods = server_pods(cluster)
    if wait := _rolling(cluster, identity, pods):
        return wait
    if spec.probe.status_only:
        return Verdict(False, "probe.statusOnly is set")
    endpoints = server_endpoints(cluster, pods)
    if not isinstance(endpoints, list):
        return endpoints
    secret = (spec.namespace, intent.client_secret)
    epoch = identity.digest + (cluster.authority.epoch if cluster.authority else "")
    probe = partial(GrpcProbe, server_name=intent.server_name, client_secret=secret, method=spec.method)
    steps = [_check(cluster, probe(at, roots=identity.bundle, epoch=f"{epoch}/{uid}")) for at, uid in endpoints]
    if hold := next((step for step in steps if isinstance(step, Hold)), None):
        return hold
    verdict = all_of(step for step in steps if not isinstance(step, Hold))
    return _unless_overdue(cluster, verdict) if isinstance(verdict, Wait) else verdict


def _unless_overdue(cluster: Cluster, wait: Wait) -> Wait | Hold:
    intent = cluster.intent
    waited = cluster.world.lasted(intent.entry, wait)
    if wait.reason == Reason.PROBING or waited <= intent.spec.server.reload_time.total_seconds():
        return wait
    mount = (
        f"have the servers load Secret {intent.server_secret} and trust ConfigMap {intent.trust_name}; if they read "
        "files only at start-up, set resource.podAnnotations; if they are only slow, raise server.reloadTime"
    )
    return Hold(wait.reason, f"After server.reloadTime, {wait.message}", _FIXES.get(wait.reason, mount))


def _service(cluster: Cluster) -> Obj | None:
    service = cluster.intent.spec.service
    return cluster.get(SERVICE, service.name or cluster.intent.name) if service else None


def _rolling(cluster: Cluster, identity: Identity, pods: list[Obj]) -> Wait | None:
    resource = cluster.intent.spec.resource
    if resource is None or resource.pod_annotations is None:
        return None
    for pod in pods:
        if annotations_of(pod).get(FILES_ANNOTATION) != identity.server_files:
            return Wait("PodsRolling", f"{describe(pod)} was started before its files changed")
        if not is_ready(pod):
            return Wait("PodsRolling", f"{describe(pod)} is not ready")
    return None


def server_endpoints(cluster: Cluster, pods: list[Obj]) -> list[tuple[Endpoint, str]] | Verdict | Wait:
    """Each with the UID of its pod."""
    spec, service = cluster.intent.spec, _service(cluster)
    if spec.probe.address:
        return [(Endpoint(spec.probe, spec.namespace, spec.service.port if spec.service else 0), "")]
    if spec.service is None:
        return Verdict(False, "the entry gives neither service nor probe.address")
    if service is None or not pods:
        name = f"Service {spec.namespace}/{spec.service.name or cluster.intent.name}"
        why = f"{name} {'selects no pods' if service else 'does not exist'}"
        # An object that this stack made has an operator that is about to start them.
        return Wait("NoServers", why) if spec.resource and spec.resource.spec is not None else Verdict(False, why)
    rotating = cluster.authority is not None and cluster.authority.phase != "stable"
    # A pod that is not ready may come back with what it has, so a rotation does not pass it by.
    chosen = [pod for pod in pods if not is_deleting(pod) and (rotating or is_ready(pod))]
    if not chosen:
        return Wait("NoServers", f"{describe(service)} has no ready pod")
    return [
        (Endpoint(spec.probe, spec.namespace, port, pod=name_of(pod)), pod["metadata"].get("uid", ""))
        for pod in chosen
        if (port := _pod_port(service, spec.service.port, pod))
    ]


def _check(cluster: Cluster, probe: GrpcProbe) -> Verdict | Wait | Hold:
    world, authority = cluster.world, cluster.authority
    own = expect_answer(probe, world)
    if isinstance(own, Wait) or not own.probed:
        return own
    served = own.results[0].served
    if authority and not (served and authority.signed(served[0])):
        return Wait("OldCertificateServed", f"{probe.endpoint} still serves a certificate from another signer", [probe])
    anonymous = replace(probe, client_secret=None)
    if any(result.answered for result in world.results(anonymous)):
        return Hold(
            "ClientCertificateNotRequired",
            f"{probe.endpoint} answers a client that has no certificate",
            "have the servers require and verify client certificates",
        )
    more = [expect_refusal(anonymous, world)]
    if authority and authority.new_witness:
        trusting = expect_answer(replace(probe, client_secret=authority.new_witness), world)
        if isinstance(trusting, Wait) and trusting.reason in CERTIFICATE_REFUSED:
            trusting = Wait("TrustNotLoaded", f"{probe.endpoint} does not trust the new root yet", trusting.probes)
        more.append(trusting)
    if authority and authority.old_witness and authority.phase == "narrow":
        refusing = expect_refusal(replace(probe, client_secret=authority.old_witness), world)
        if isinstance(refusing, Wait) and refusing.reason == Reason.STILL_ACCEPTED:
            refusing = Wait("TrustNotLoaded", f"{probe.endpoint} still trusts the other root", refusing.probes)
        more.append(refusing)
    rest = all_of(more)
    return rest if isinstance(rest, Wait) or not rest.probed else own


def _pod_port(service: Obj, port: int, pod: Obj) -> int | None:
    """Where a Service's port leads on a pod."""
    listed: Obj = next((found for found in dig(service, "spec", "ports") or [] if found["port"] == port), {})
    target = listed.get("targetPort") or port
    if isinstance(target, int):
        return target
    ports = (found for container in dig(pod, "spec", "containers") or [] for found in container.get("ports") or [])
    return next((found["containerPort"] for found in ports if found.get("name") == target), None)
