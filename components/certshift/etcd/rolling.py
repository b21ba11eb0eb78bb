"""Having the control plane replace its machines, through a field that others may have set or may own."""

from datetime import datetime

from certshift.etcd.control_plane import ControlPlane, stamp
from certshift.etcd.view import EtcdView
from certshift.kube.objects import describe, dig
from certshift.planning import Act, Commit, Hold, Pending, Reason, Wait
from certshift.planning.commits import by_commit

_UNPAUSE_SECONDS = 30
"""AWS's Cluster controller lifts its own pause soon after certshift's is gone."""
_TOPOLOGY = ("spec", "topology", "controlPlane", "rollout", "after")


def not_ours_to_roll(now: EtcdView, plane: ControlPlane, since: datetime) -> Wait | Commit | Hold | None:
    """For a control plane that is not yet asked to replace the machines made before `since`."""
    cluster, ignore = now.found.cluster, bool(now.found.intent.spec.ignore_other_writers)
    inherited = dig(cluster, *_TOPOLOGY)
    planned = datetime.fromisoformat(inherited) if inherited else plane.rollout_after
    if planned and planned > now.world.now:
        return Hold(
            "RollPlanned",
            f"A roll of {plane} is already planned for {stamp(planned)}, and that is kept. Until then its machines "
            "use the older etcd client certificate",
            f"wait for it if that certificate lasts until then; or move it to {stamp(since)}",
        )
    if cluster and planned and inherited and not ignore:
        cause = f"The topology controller copies {'.'.join(_TOPOLOGY)} of {describe(cluster)} to {plane}"
        if planned >= since:
            return Wait("TopologyPending", f"{cause}, and has not done so yet")
        return Hold("OwnedByController", f"{cause}, which would undo a roll", f"set that field to {stamp(since)}")
    step = by_commit(Act("Rolling", f"roll {plane}", [plane.roll(since)]), ignore_other_writers=ignore)
    return None if isinstance(step, Act) else step


def follow_roll(now: EtcdView) -> Pending | None:
    plane, record, entry = now.plane, now.current, now.found.intent.entry
    if not (plane and now.found.intent.spec.roll_control_plane and record.roll_asked) or record.roll_finished:
        return None
    left = f"still to be replaced: {', '.join(now.old_machines)}" if now.old_machines else plane.unfinished
    if not left:
        write = plane.note(record.model_copy(update={"roll_finished": True}))
        return Act("ControlPlaneRolled", f"{plane} has replaced its machines", [write])
    if record.since and not plane.rolls_from(record.since, now.world.now):
        cause = f"{plane} no longer has the time from which it was asked to roll"
        reset = Hold(Reason.WRITE_NOT_KEPT, cause, f"find what resets it, and have that say {stamp(record.since)}")
        return not_ours_to_roll(now, plane, record.since) or reset
    if paused := now.found.paused(plane.obj):
        cause = f"{describe(paused)} is paused, not by certshift, so the control plane cannot roll"
        last = now.world.last_decision(entry)
        held = last is not None and isinstance(last.step, Hold)
        if held or now.world.waited(entry, Reason.CONTROL_PLANE_PAUSED) > _UNPAUSE_SECONDS:
            return Hold(
                Reason.CONTROL_PLANE_PAUSED, cause, "have whoever paused it lift the pause; the roll then starts"
            )
        return Wait(Reason.CONTROL_PLANE_PAUSED, cause)
    return Wait("ControlPlaneRolling", f"{plane} is rolling: {left}")
