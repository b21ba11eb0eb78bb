"""Restarting the pods that hold an older certificate than their Secret. They read it once, at start-up."""

from certshift.certs.material import Material, chain_fault
from certshift.kube.kinds import DEPLOYMENT, POD
from certshift.kube.objects import Obj, annotations_of, describe, dig, name_of
from certshift.kube.writes import Delete, Patch, Write
from certshift.multigres import kinds
from certshift.multigres.issuer import window_hold
from certshift.multigres.rollout import pod_probe
from certshift.multigres.view import View
from certshift.planning import Act, Pending, Reason, Wait
from certshift.planning.workloads import is_ready, mounted_secrets, pods_of, started_at
from certshift.values import short_hash

RESTART_ANNOTATION = "certshift.io/restarted-for"
POOLER_COUNT = "certshift.io/restart-among"
"""How many poolers there were before the first was deleted. A shard's status is too slow to show that one is gone."""
SPEC_HASH = "multigres.com/spec-hash"
"""Without it the operator finds a pool pod out of date, and replaces it: drained, one at a time, the primary last."""


def restart_step(view: View) -> Pending | None:
    probes = {name_of(pod): probe for pod in view.poolers if (probe := pod_probe(pod, view))}
    if unasked := [probe for probe in probes.values() if not view.world.results(probe)]:
        return Wait(Reason.PROBING, "asking each pooler which certificate it serves", unasked)
    served = {name: chain for name, probe in probes.items() if (chain := view.world.results(probe)[-1].served)}
    wanted = view.material(view.identity(kinds.POOLER))
    assert wanted is not None
    for name, chain in served.items():
        expired = chain[0].not_valid_after_utc < view.world.now
        if not expired and chain_fault(chain[0], chain, wanted.ca, view.world.now):
            why = f"Pod {view.namespace}/{name} serves a certificate from another root than its Secret's"
            if hold := window_hold(why, view):
                return hold
    poolers = [
        pod
        for pod in _primaries_last(view)
        if (served[name_of(pod)][0] != wanted.leaf if name_of(pod) in served else _started_earlier(pod, view))
    ]
    deployments = [
        deployment
        for deployment in view.children(DEPLOYMENT)
        if any(_started_earlier(pod, view) for pod in pods_of(deployment, view.pods))
    ]
    writes: list[Write] = [write for deployment in deployments if (write := _restart(deployment, view))]
    forget = {"metadata": {"annotations": {SPEC_HASH: None, RESTART_ANNOTATION: short_hash(wanted.fingerprint)}}}
    writes += [Patch(POD, pod, forget) for pod in poolers if SPEC_HASH in annotations_of(pod)]
    if writes:
        return Act("Restarting", f"Restarting the pods of {view} that hold an older certificate", writes)
    if asked := [pod for pod in poolers if RESTART_ANNOTATION in annotations_of(pod)]:
        return Wait("RestartPending", f"the operator has not replaced {describe(asked[0])} yet")
    return _delete_next(poolers, view) if poolers else None


def _delete_next(poolers: list[Obj], view: View) -> Pending:
    """For an operator that keeps no such hash. It is not asked to drain the pod, so queries on it fail."""
    cause = (
        f"{describe(poolers[0])} holds an older certificate than its Secret, and has no {SPEC_HASH} annotation "
        "through which the operator could be made to replace it"
    )
    fix = f"delete such pods one at a time, replicas first, or set {view.disruption.setting} on {view.intent.entry}"
    if hold := view.disruption.hold("RestartNeedsWindow", cause, fix):
        return hold
    count = {"metadata": {"annotations": {POOLER_COUNT: str(len(view.poolers))}}}
    if writes := [
        Patch(POD, pod, count) for pod in poolers if not annotations_of(pod).get(POOLER_COUNT, "").isdecimal()
    ]:
        return Act("Restarting", f"Marking the poolers of {view} that hold an older certificate", writes)
    ready, expected = sum(map(is_ready, view.poolers)), int(annotations_of(poolers[0])[POOLER_COUNT])
    if ready < expected:
        return Wait("RestartPending", f"only {ready} of the {expected} poolers of {view} are ready")
    message = f"Deleting {describe(poolers[0])}, which holds an older certificate"
    return Act("Restarting", message, [Delete(POD, poolers[0])])


def _primaries_last(view: View) -> list[Obj]:
    """The operator acts on the first mark. A primary that goes first hands over to a pod that must go too."""
    roles = [dig(shard, "status", "podRoles") or {} for shard in view.children(kinds.SHARD)]
    return sorted(view.poolers, key=lambda pod: any(each.get(name_of(pod)) == "PRIMARY" for each in roles))


def _loaded(pod: Obj, view: View) -> list[Material]:
    names = sorted(mounted_secrets(pod) & set(view.secrets.values()))
    return [found for name in names if (found := view.material(name))]


def _started_earlier(pod: Obj, view: View) -> bool:
    since = started_at(pod)
    return since is not None and any(since < found.leaf.not_valid_before_utc for found in _loaded(pod, view))


def _restart(deployment: Obj, view: View) -> Patch | None:
    """As `kubectl rollout restart` does, but once for each set of certificates."""
    template = deployment["spec"]["template"]
    token = short_hash(",".join(found.fingerprint for found in _loaded(template, view)))
    if dig(template, "metadata", "annotations", RESTART_ANNOTATION) == token:
        return None
    changes = {"spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: token}}}}}
    return Patch(DEPLOYMENT, deployment, changes)
