"""Whether an operator's Deployments and pods have taken a change."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from certshift.kube.objects import Obj, describe, dig, is_deleting, labels_of, selects
from certshift.planning.steps import Hold, Wait


def mounted_secrets(pod: Obj | None) -> set[str]:
    """Of a pod, or of a pod template."""
    volumes = dig(pod, "spec", "volumes") or []
    return {name for volume in volumes if (name := dig(volume, "secret", "secretName"))}


def pods_of(deployment: Obj, pods: Iterable[Obj]) -> list[Obj]:
    return [pod for pod in pods if selects(dig(deployment, "spec", "selector"), labels_of(pod))]


def is_ready(pod: Obj) -> bool:
    conditions = dig(pod, "status", "conditions") or []
    ready = any((found["type"], found["status"]) == ("Ready", "True") for found in conditions)
    return ready and not is_deleting(pod)


def is_finished(pod: Obj) -> bool:
    """Such as an evicted pod, whose object stays."""
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def started_at(pod: Obj) -> datetime | None:
    """When the longest-running of its containers started."""
    times = (dig(each, "state", "running", "startedAt") for each in dig(pod, "status", "containerStatuses") or [])
    return min((datetime.fromisoformat(time) for time in times if time), default=None)


def pod_trouble(pods: Iterable[Obj]) -> str:
    """What keeps the first waiting container from running, to end a sentence with."""
    for pod in pods:
        for container in dig(pod, "status", "containerStatuses") or []:
            if waiting := dig(container, "state", "waiting"):
                return f": {describe(pod)} is in {waiting.get('reason')} {waiting.get('message', '')}".rstrip()
    return ""


def not_rolled(deployment: Obj, pods: Sequence[Obj]) -> Wait | Hold | None:
    """Why the Deployment does not yet run only ready pods of its present template."""
    what, status, wanted = describe(deployment), deployment.get("status") or {}, deployment["spec"].get("replicas", 1)
    if not status and not pods_of(deployment, pods):
        return None  # It has never run anything, so only the operator's own status can speak for it.
    if status.get("observedGeneration") != deployment["metadata"].get("generation"):
        return Wait("RolloutPending", f"{what} has not begun to roll")
    counts = [status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")]
    if counts == [wanted] * len(counts):
        return None
    trouble = pod_trouble(pods_of(deployment, pods))
    if deployment["spec"].get("paused"):
        return Hold("DeploymentPaused", f"{what} is paused, so its pods are not replaced", "resume it")
    if any(each.get("reason") == "ProgressDeadlineExceeded" for each in status.get("conditions") or []):
        return Hold("RolloutStuck", f"{what} has passed its progress deadline{trouble}", "repair its new pods")
    return Wait("RolloutPending", f"{what} is rolling{trouble}")
