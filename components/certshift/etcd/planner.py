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
from certshift.etcd.kinds import ETCDADM_CLUSTER, TOPOLOGY_OWNED, UPGRADING
from certshift.etcd.model import EtcdIntent
from certshift.etcd.preconditions import precondition, template_hold
from certshift.etcd.renewal import end_trial, prove, renew
from certshift.etcd.rolling import follow_roll, not_ours_to_roll
from certshift.etcd.view import EtcdView
from certshift.kube.objects import controller_of, describe, labels_of
from certshift.kube.writes import Delete, Patch
from certshift.planning import Act, Commit, Decision, Done, Hold, Pending, Step, Wait, World
from certshift.planning.commits import by_commit
from certshift.planning.owners import left_to_owner
from certshift.planning.records import is_ours


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(EtcdIntent):
        found = find(intent, world)
        if isinstance(found, Hold):
            decision, planes = Decision(intent.entry, found), [*map(ControlPlane, control_planes(intent, None, world))]
        else:
            decision, planes = _unless_paused(_decide(found, world), found), [found.plane] if found.plane else []
        paused = next((plane for plane in planes if plane.own_annotations), None)
        yield _while_paused(decision, paused, world) if paused else decision


def _unless_paused(decision: Decision, found: Found) -> Decision:
    """`clusterctl move` pauses a Cluster while it copies its objects, so a write now may be left behind."""
    if found.paused_cluster is None or found.deleting:
        return decision
    cause, step = f"{describe(found.paused_cluster)} is paused, so certshift writes nothing", decision.step
    if isinstance(step, Act):
        fix = "have whoever paused it lift the pause"
        return replace(decision, step=Hold("ClusterPaused", f"{cause}. Still to do: {step.message}", fix), preview="")
    return replace(decision, warnings=(*decision.warnings, f"{cause}, and no machine is replaced."))


def _while_paused(decision: Decision, plane: ControlPlane, world: World) -> Decision:
    step, stop = decision.step, world.stop(decision.entry)
    refused = (decision.entry, step.reason) in world.memory.refused
    if stop and decision.pending and (refused or not decision.finishing):
        step = stop
    if isinstance(step, Done):
        cause = "EKS Anywhere has begun to manage this cluster, so certshift writes nothing more"
        step = Hold("PauseLeftBehind", cause, "lift the pause yourself, once the etcd members are healthy")
    if isinstance(step, Commit):
        step = replace(step, message=f"{step.message} Until then {plane} stays paused by certshift.")
    if isinstance(step, Hold):
        step = reports.left_paused(step, plane)
    return replace(decision, step=step, critical=True, details={**decision.details, "paused": True})


def _decide(found: Found, world: World) -> Decision:
    entry = found.intent.entry
    authority = precondition(found, world) or read_authority(found, world.now)
    if not isinstance(authority, Authority):
        return Decision(entry, authority, details=reports.identity(found))
    now = EtcdView(found, authority, world)
    base = Decision(entry, reports.done(now, False), details=reports.details(now), warnings=reports.warnings(now))

    def pending(step: Pending, *, finishing: bool = False) -> Decision:
        # Once the members are healthy, running out of time must not be what leaves the control plane paused.
        finishing = finishing and now.plane is not None and now.plane.pause is not None
        return replace(
            base, step=step, preview="" if isinstance(step, Commit) else reports.preview(now), finishing=finishing
        )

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
    if not found.eks_anywhere and (
        step := _release(now) or _start_later(now) or follow_roll(now) or _start_by_others(now)
    ):
        return replace(pending(step, finishing=True), probed=probed)
    return replace(base, step=reports.done(now, probed), probed=probed)


def _follow_rollout(now: EtcdView) -> Pending | None:
    """Keeps the control plane paused from before a rollout starts until its members are healthy."""
    etcdadm, plane, due = now.etcdadm, now.plane, now.due
    if etcdadm is None:
        return None
    fit = _is_fit(etcdadm) and (due is None or due.usable)
    # Changing the spec again is how a stuck rollout is mended.
    start = now.wants_rollout and (fit or etcdadm.replacing) and not now.world.stop(now.found.intent.entry)
    # A commit may take days, and a paused control plane repairs no machine. So that is not paused ahead of one.
    start = start and (etcdadm.replacing or isinstance(_start(now, etcdadm), Act))
    if start and (blocked := _cannot_start(now, etcdadm)):
        return blocked
    late = etcdadm.keeps_old_members and now.passed_by and due is not None
    if plane and (start or now.under_way or late) and not plane.is_held:
        write = plane.hold(now.before_renewal, now.world.stack)
        return Act("Pausing", f"pause {plane}, so that no machine is made with the old certificate", [write])
    if start:
        return _start(now, etcdadm)
    blocking = due is not None and not due.usable
    if not now.under_way or (blocking and now.found.intent.spec.allow_early_renewal):
        return None
    if etcdadm.stuck:
        return Hold("RolloutStuck", f"{etcdadm} can go no further: {etcdadm.stuck}", "delete its failed Machine")
    return _controller_paused(now, etcdadm) or Wait("EtcdRollingOut", reports.awaiting_members(now, etcdadm))


def _is_fit(etcdadm: Etcdadm) -> bool:
    return not etcdadm.unhealthy and not etcdadm.keeps_old_members


def _cannot_start(now: EtcdView, etcdadm: Etcdadm) -> Hold | None:
    unreadable = unreadable_for_etcdadm(now.authority, now.found)
    return unreadable or template_hold(now.found, now.world) or _controller_paused(now, etcdadm)


def _start(now: EtcdView, etcdadm: Etcdadm) -> Act | Commit | Hold:
    spec = now.found.intent.spec
    assert spec.etcdadm
    write = Patch(ETCDADM_CLUSTER, etcdadm.obj, {"spec": spec.etcdadm.as_spec()})
    act = Act("StartingRollout", f"change {etcdadm}, which rolls etcd", [write])
    # Every Cluster controls its parts, but only one with a topology writes their specs.
    owner = controller_of(etcdadm.obj)
    ordinary = owner is not None and owner["kind"] == "Cluster" and TOPOLOGY_OWNED not in labels_of(etcdadm.obj)
    step = act if spec.ignore_other_writers else by_commit(act) if ordinary else left_to_owner(act, write)
    if isinstance(step, Commit):
        return replace(step, message=f"{step.message} Run `pulumi up` as it arrives, to pause the control plane.")
    # The controller removes this annotation, so it must never be in Git.
    announced = replace(write, changes={"metadata": {"annotations": {UPGRADING: "true"}}} | write.changes)
    return replace(step, writes=[announced]) if isinstance(step, Act) else step


def _start_by_others(now: EtcdView) -> Pending | None:
    """Last of all, so that machines that are made before the next run get a certificate with time left."""
    if not now.wants_rollout or now.etcdadm is None:
        return None
    return _cannot_start(now, now.etcdadm) or _start(now, now.etcdadm)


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
        asked = plane.rolls_from(record.since, world.now)
        theirs = None if asked else not_ours_to_roll(now, plane, record.since)
        if theirs is None:
            write = plane.release(record.model_copy(update={"roll_asked": True}), None if asked else record.since)
            return Act("Releasing", f"{'release and roll' if plane.pause else 'roll'} {plane}", [write])
        if record == now.record:
            return theirs
    if plane.pause:
        return Act("Releasing", f"release {plane}", [plane.release(record)])
    if now.found.paused_cluster and not roll:
        return None
    return Act("Recording", f"note the certificate's serial on {plane}", [plane.release(record)])


def _start_later(now: EtcdView) -> Pending | None:
    if not now.wants_rollout or now.etcdadm is None:
        return None
    if _is_fit(now.etcdadm) and not isinstance(_start(now, now.etcdadm), Act):
        return None
    why = now.etcdadm.unhealthy or "the members of the last rollout are still there"
    return now.world.stop(now.found.intent.entry) or Wait("EtcdNotReady", f"{now.etcdadm} is not fit to roll: {why}")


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
    if plane.own_annotations and not found.deleting and not _is_safe_to_release(found, world):
        cause = "The etcd rollout or its renewal is unfinished, and new machines would get the old certificate"
        return reports.left_paused(Hold("PauseLeftBehind", cause, "put the entry back in the stack"), plane)
    return Act("Releasing", f"take certshift's annotations off {plane}", [plane.release(None)])


def _is_safe_to_release(found: Found, world: World) -> bool:
    authority = read_authority(found, world.now)
    now = EtcdView(found, authority, world) if isinstance(authority, Authority) else None
    return now is not None and not now.under_way and not now.due


def _remove(found: Found, world: World) -> Step:
    if step := end_trial(found, world):
        return step
    certificate = found.certificate
    if certificate is None or not is_ours(certificate, world.stack):
        return Done("Removed", f"{found.secret_name} stays as it is.")
    what = f"{describe(certificate)}, without which {found.secret_name} expires"
    in_use = world.deletion_hold(found.intent.entry, what) if found.cluster or found.plane else None
    return in_use or Act("Deleting", f"delete {describe(certificate)}", [Delete(CERTIFICATE, certificate)])
