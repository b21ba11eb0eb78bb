"""Restarting the pods that hold an older certificate than their Secret. They read it once, at start-up."""

from certshift.kube.objects import Obj, annotations_of, describe, dig, name_of
from certshift.kube.writes import Patch, Write
from certshift.multigres import kinds
from certshift.multigres.calls import pod_probe
from certshift.multigres.issuer import window_hold
from certshift.multigres.view import Pending, View
from certshift.pki.material import Material, chain_fault
from certshift.planning import Act, Wait
from certshift.planning.workloads import mounted_secrets, pods_of, started_at
from certshift.values import short_hash

RESTART_ANNOTATION = "certshift.io/restarted-for"
SPEC_HASH = "multigres.com/spec-hash"
"""Without it the operator finds a pool pod out of date, and replaces it: drained, one at a time, the primary last."""


def restart_step(view: View) -> Pending | None:
    probes = {name_of(pod): probe for pod in view.poolers if (probe := pod_probe(pod, view))}
    if unasked := [probe for probe in probes.values() if not view.world.results(probe)]:
        return Wait("Probing", "asking each pooler which certificate it serves", unasked)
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
        for pod in view.poolers
        if (served[name_of(pod)][0] != wanted.leaf if name_of(pod) in served else _started_earlier(pod, view))
    ]
    deployments = [
        deployment
        for deployment in view.children(kinds.MULTIGRES_DEPLOYMENT)
        if any(_started_earlier(pod, view) for pod in pods_of(deployment, view.pods))
    ]
    writes: list[Write] = [write for deployment in deployments if (write := _restart(deployment, view))]
    forget = {"metadata": {"annotations": {SPEC_HASH: None}}}
    writes += [Patch(kinds.MULTIGRES_POD, pod, forget) for pod in poolers if SPEC_HASH in annotations_of(pod)]
    if writes:
        return Act("Restarting", f"Restarting the pods of {view} that hold an older certificate", writes)
    if poolers:
        return Wait("RestartPending", f"the operator has not replaced {describe(poolers[0])} yet")
    return None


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
    return Patch(kinds.MULTIGRES_DEPLOYMENT, deployment, changes)
