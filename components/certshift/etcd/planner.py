"""Decisions for the `etcd` section: pause, wait for the new members, renew once, release, roll."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta

from certshift.certs.kinds import CERTIFICATE
from certshift.etcd import reports
from certshift.etcd.certificates import Authority, cannot_sign, read_authority, unreadable_for_etcdadm
from certshift.etcd.control_plane import ControlPlane
from certshift.etcd.etcdadm import Etcdadm
from certshift.etcd.find import Found, control_planes, find
from certshift.etcd.kinds import ETCDADM_CLUSTER, UPGRADING
from certshift.etcd.model import EtcdIntent
from certshift.etcd.preconditions import precondition
from certshift.etcd.renewal import prove, renew
from certshift.etcd.view import EtcdView
from certshift.kube.objects import describe
from certshift.kube.writes import Delete, Patch
from certshift.planning import Act, Decision, Done, Hold, Pending, Reason, Step, Wait, World
from certshift.planning.records import is_ours

_UNPAUSE_SECONDS = 30
"""AWS's Cluster controller lifts its own pause soon after certshift's is gone."""


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(EtcdIntent):
        found = find(intent, world)
        if isinstance(found, Hold):
            decision, planes = Decision(intent.entry, found), [*map(ControlPlane, control_planes(intent, None, world))]
        else:
            decision, planes = _decide(found, world), [found.plane] if found.plane else []
        paused = next((plane for plane in planes if plane.own_annotations), None)
        yield _while_paused(decision, paused, world) if paused else decision


def _while_paused(decision: Decision, plane: ControlPlane, world: World) -> Decision:
    step, stop = decision.step, world.stop(decision.entry)
    refused = (decision.entry, step.reason) in world.memory.refused
    if stop and decision.pending and (refused or not decision.finishing):
        step = stop
    if isinstance(step, Done):
        cause = "EKS Anywhere has begun to manage this cluster, so certshift writes nothing more"
        step = Hold("PauseLeftBehind", cause, "lift the pause yourself, once the etcd members are healthy")
    if isinstance(step, Hold):
        step = reports.left_paused(step, plane)
    return replace(decision, step=step, critical=True, details={**decision.details, "paused": True})


def _decide(found: Found, world: World) -> Decision:
    entry = found.intent.entry
    authority = precondition(found, world) or read_authority(found, world.now)
    if isinstance(authority, Wait | Hold):
        return Decision(entry, authority, details=reports.identity(found))
    now = EtcdView(found, authority, world)
    base = Decision(entry, reports.done(now, False), details=reports.details(now), warnings=reports.warnings(now))

    def pending(step: Pending, *, finishing: bool = False) -> Decision:
        # Once the members are healthy, running out of time must not be what leaves the control plane paused.
        finishing = finishing and now.plane is not None and now.plane.pause is not None
        return replace(base, step=step, preview=reports.preview(now), finishing=finishing)

    if found.eks_anywhere:
        if now.due and not (now.under_way and now.due.usable):
            return pending(reports.only_observed(now.due))
    elif step := (None if now.by_cert_manager else cannot_sign(authority, found)) or _follow_rollout(now):
        return pending(step)
    elif step := renew(now):
        return pending(step, finishing=not now.under_way)
    assert now.stored
    probed = prove(now.stored.pair, f"the certificate in {found.secret_name}", now)
    if not isinstance(probed, bool):
        return pending(probed, finishing=True)
    if not found.eks_anywhere and (step := _release(now) or _start_later(now) or _follow_roll(now)):
        return replace(pending(step, finishing=True), probed=probed)
    return replace(base, step=reports.done(now, probed), probed=probed)


def _follow_rollout(now: EtcdView) -> Pending | None:
    """Keeps the control plane paused from before a rollout starts until its members are healthy."""
    etcdadm, plane, due = now.etcdadm, now.plane, now.due
    if etcdadm is None:
        return None
    fit = not etcdadm.unhealthy and not etcdadm.keeps_old_members and (due is None or due.usable)
    # Changing the spec again is how a stuck rollout is mended.
    start = now.wants_rollout and (fit or etcdadm.replacing) and not now.world.stop(now.found.intent.entry)
    if start and (blocked := unreadable_for_etcdadm(now.authority, now.found) or _controller_paused(now, etcdadm)):
        return blocked
    late = etcdadm.keeps_old_members and now.passed_by and due is not None
    if plane and (start or now.under_way or late) and not plane.is_held:
        write = plane.hold(now.before_renewal, now.world.stack)
        return Act("Pausing", f"pause {plane}, so that no machine is made with the old certificate", [write])
    if start:
        assert now.found.intent.spec.etcdadm
        changes = {"metadata": {"annotations": {UPGRADING: "true"}}, "spec": now.found.intent.spec.etcdadm.as_spec()}
        return Act(
            "StartingRollout", f"change {etcdadm}, which rolls etcd", [Patch(ETCDADM_CLUSTER, etcdadm.obj, changes)]
        )
    blocking = due is not None and not due.usable
    if not now.under_way or (blocking and now.found.intent.spec.allow_early_renewal):
        return None
    if etcdadm.stuck:
        return Hold("RolloutStuck", f"{etcdadm} can go no further: {etcdadm.stuck}", "delete its failed Machine")
    return _controller_paused(now, etcdadm) or Wait("EtcdRollingOut", reports.awaiting_members(now, etcdadm))


def _controller_paused(now: EtcdView, etcdadm: Etcdadm) -> Hold | None:
    paused = now.found.paused(etcdadm.obj)
    return Hold("EtcdPaused", f"{describe(paused)} is paused, so etcd cannot roll", "unpause it") if paused else None


def _release(now: EtcdView) -> Pending | None:
    plane, record, world = now.plane, now.current, now.world
    if plane is None:
        return None
    roll = now.found.intent.spec.roll_control_plane and now.needs_restart and not record.roll_asked
    if record == now.record and not (roll or plane.pause):
        return None
    if record.since and (roll or plane.pause) and timedelta() < record.since - world.now <= timedelta(seconds=2):
        # Creation times are whole seconds. A machine made in the Secret's second would pass for an old one.
        return Wait("Releasing", "letting the second in which the Secret was written pass")
    if roll:
        assert record.since
        asked = plane.rollout_after is not None and record.since <= plane.rollout_after <= world.now
        write = plane.release(record.model_copy(update={"roll_asked": True}), None if asked else record.since)
        return Act("Releasing", f"{'release and roll' if plane.pause else 'roll'} {plane}", [write])
    if plane.pause:
        return Act("Releasing", f"release {plane}", [plane.release(record)])
    return Act("Recording", f"note the certificate's serial on {plane}", [plane.release(record)])


def _start_later(now: EtcdView) -> Pending | None:
    if not now.wants_rollout or now.etcdadm is None:
        return None
    why = now.etcdadm.unhealthy or "the members of the last rollout are still there"
    return now.world.stop(now.found.intent.entry) or Wait("EtcdNotReady", f"{now.etcdadm} is not fit to roll: {why}")


def _follow_roll(now: EtcdView) -> Pending | None:
    plane, record, entry = now.plane, now.current, now.found.intent.entry
    if not (plane and now.found.intent.spec.roll_control_plane and record.roll_asked) or record.roll_finished:
        return None
    left = f"still to be replaced: {', '.join(now.old_machines)}" if now.old_machines else plane.unfinished
    if not left:
        write = plane.note(record.model_copy(update={"roll_finished": True}))
        return Act("ControlPlaneRolled", f"{plane} has replaced its machines", [write])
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


def put_back(world: World) -> Iterator[Decision]:
    return _each_dropped(world, _let_go)


def remove(world: World) -> Iterator[Decision]:
    """The Secrets always stay."""
    return _each_dropped(world, _remove)


def _each_dropped(world: World, plan: Callable[[Found, World], Step]) -> Iterator[Decision]:
    for intent in world.dropped(EtcdIntent):
        found = find(intent, world)
        yield Decision(intent.entry, found if isinstance(found, Hold) else plan(found, world))


def _let_go(found: Found, world: World) -> Step:
    plane = found.plane
    if plane is None or not (plane.record or plane.pause) or (plane.pause and plane.pause.stack != world.stack):
        return Done("Released", "certshift has nothing on the control plane.")
    if plane.own_annotations and not _is_safe_to_release(found, world):
        cause = "The etcd rollout or its renewal is unfinished, and new machines would get the old certificate"
        return reports.left_paused(Hold("PauseLeftBehind", cause, "put the entry back in the stack"), plane)
    return Act("Releasing", f"take certshift's annotations off {plane}", [plane.release(None)])


def _is_safe_to_release(found: Found, world: World) -> bool:
    authority = read_authority(found, world.now)
    now = EtcdView(found, authority, world) if isinstance(authority, Authority) else None
    return now is not None and not now.under_way and not now.due


def _remove(found: Found, world: World) -> Step:
    certificate = found.certificate
    if certificate is None or not is_ours(certificate, world.stack):
        return Done("Removed", f"{found.secret_name} stays as it is.")
    what = f"{describe(certificate)}, without which {found.secret_name} expires"
    in_use = world.deletion_hold(found.intent.entry, what) if found.cluster or found.plane else None
    return in_use or Act("Deleting", f"delete {describe(certificate)}", [Delete(CERTIFICATE, certificate)])
