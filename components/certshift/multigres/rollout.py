"""Whether every shard, pod and Deployment has taken the change, and whether the poolers answer a real `Status` call."""

from dataclasses import replace

from certshift.certs.material import to_pem
from certshift.kube.kinds import DEPLOYMENT
from certshift.kube.objects import Obj, condition, describe, dig, name_of
from certshift.multigres import kinds
from certshift.multigres.view import View
from certshift.planning import Hold, Wait
from certshift.planning.workloads import is_ready, mounted_secrets, not_rolled, pod_trouble, started_at
from certshift.probes.grpc_call import GrpcProbe
from certshift.probes.reach import Endpoint
from certshift.probes.verdict import Verdict, all_of, expect_answer, expect_refusal

STATUS = "/multipoolermanager.MultipoolerManager/Status"
_POSTURE_HINTS = {
    kinds.CLIENT_UNAVAILABLE: "the operator has not loaded its client certificate yet, and tries again every 10 s",
    "ObservationIncomplete": "the operator's calls to some poolers fail; it re-reads its Secret every 5 minutes",
}


def unhealthy(obj: Obj) -> Wait | None:
    """For a cluster or a shard. The cluster's `Available` condition covers only its cells, and is not read."""
    status = obj.get("status") or {}
    reason = "ShardPending" if obj["kind"] == kinds.SHARD.name else "ClusterNotHealthy"
    if status.get("observedGeneration") != obj["metadata"].get("generation"):
        return Wait(reason, f"the operator has not judged the present spec of {describe(obj)}")
    if status.get("phase") != "Healthy":
        said = f": {status['message']}" if status.get("message") else ""
        return Wait(reason, f"{describe(obj)} is {status.get('phase')}{said}")
    return None


def mounts_pending(view: View) -> Wait | None:
    """Each pool overwrites its shard's one `RollingUpdate` condition, so the pods themselves are read."""
    for pod in view.poolers:
        if (view.identity(kinds.POOLER) in mounted_secrets(pod)) != view.intent.spec.internal_tls:
            return Wait("ShardPending", f"the operator has not replaced {describe(pod)} yet{pod_trouble(view.poolers)}")
    return None


def rollout_pending(view: View) -> Wait | Hold | None:
    assert view.live is not None
    shards = view.children(kinds.SHARD)
    if not shards:
        return Wait("ShardPending", f"{view} has no Shard yet")
    unready = (pod for pod in view.poolers if not is_ready(pod))
    steps = (
        *map(_shard_pending, shards),
        *(Wait("ShardPending", f"{describe(pod)} is not ready{pod_trouble([pod])}") for pod in unready),
        *(_deployment_pending(deployment, view) for deployment in view.children(DEPLOYMENT)),
        unhealthy(view.live),
    )
    return next(filter(None, steps), None)


def _shard_pending(shard: Obj) -> Wait | None:
    what, posture = describe(shard), condition(shard, "PostureConsistent")
    if posture and not posture.true:
        reason = posture.reason or "ShardPending"
        return Wait(reason, f"{what} is {posture}" + (f": {hint}" if (hint := _POSTURE_HINTS.get(reason)) else ""))
    if step := unhealthy(shard):
        return step
    available, rolling = condition(shard, "Available"), condition(shard, "RollingUpdate")
    written = {each["type"] for each in dig(shard, "status", "conditions") or []}
    if available is None or rolling is None or (posture is None and "PostureConsistent" in written):
        return Wait("ShardPending", f"the conditions of {what} are not current")
    if not (available.true and rolling.false):
        return Wait("ShardPending", f"{what} is {rolling if available.true else available}")
    return None


def _deployment_pending(deployment: Obj, view: View) -> Wait | Hold | None:
    component = dig(deployment, "metadata", "labels", "app.kubernetes.io/component")
    mounts = view.identity(component) in mounted_secrets(deployment["spec"]["template"])
    if component in kinds.SERVERS and mounts != view.intent.spec.internal_tls:
        return Wait("OperatorPending", f"the operator has not updated {describe(deployment)} yet")
    return not_rolled(deployment, view.pods)


def pod_probe(pod: Obj, view: View) -> GrpcProbe | None:
    """None where a call cannot be aimed at this very pod."""
    settings = view.intent.spec.probe
    if settings.status_only or settings.address or not is_ready(pod):
        return None
    return _probe(name_of(pod), [pod], view)


def verify(view: View, stranger: tuple[str, str] | None = None) -> Verdict | Wait:
    """Each pooler must answer with the Secret's certificate, and refuse a client with `stranger`'s, or with none."""
    settings = view.intent.spec.probe
    if settings.status_only:
        return Verdict(False, "probe.statusOnly is set")
    probes = [_probe("", view.poolers, view)] if settings.address else [pod_probe(pod, view) for pod in view.poolers]
    verdicts: list[Verdict | Wait] = []
    for probe in filter(None, probes):
        verdicts += [_answers(probe, view), expect_refusal(replace(probe, client_secret=stranger), view.world)]
    return all_of(verdicts)


def _answers(probe: GrpcProbe, view: View) -> Verdict | Wait:
    verdict, wanted = expect_answer(probe, view.world), view.material(view.identity(kinds.POOLER))
    for result in verdict.results if isinstance(verdict, Verdict) else ():
        if wanted and result.served and result.served[0] != wanted.leaf:
            return Wait("OldCertificateServed", f"{probe.endpoint} serves another certificate than its Secret", [probe])
    return verdict


def _probe(pod_name: str, pods: list[Obj], view: View) -> GrpcProbe:
    """With the operator's own client certificate, and the poolers' exact name."""
    name, client = view.identity(kinds.POOLER), view.identity(kinds.OPERATOR)
    server, own = view.material(name), view.material(client)
    epoch = [f"{dig(pod, 'metadata', 'uid')}@{started_at(pod)}" for pod in pods]
    epoch += [found.fingerprint for found in (server, own) if found]
    endpoint = Endpoint(view.intent.spec.probe, view.namespace, kinds.POOLER_PORT, pod=pod_name)
    return GrpcProbe(
        endpoint, name, (view.namespace, client), STATUS, roots=to_pem(own.ca if own else ()), epoch=",".join(epoch)
    )
