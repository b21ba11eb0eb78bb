"""What the `etcd` section tells the user: outputs, warnings and the preview."""

from dataclasses import replace
from typing import Any

from certshift.certs.material import summary
from certshift.etcd.certificates import Due, read_stored, unreadable_for_etcdadm
from certshift.etcd.control_plane import ControlPlane
from certshift.etcd.etcdadm import Etcdadm
from certshift.etcd.find import Found
from certshift.etcd.view import EtcdView
from certshift.kube.objects import describe
from certshift.planning import Done, Hold


def identity(found: Found) -> dict[str, Any]:
    stored = read_stored(found)
    return summary(stored.leaf) if stored else {}


def details(now: EtcdView) -> dict[str, Any]:
    return identity(now.found) | {"needsRestart": _restarts(now)}


def _restarts(now: EtcdView) -> list[str]:
    # Its health check keeps the first certificate that it read, and nothing shows when it last started.
    cached = now.etcdadm and now.current.renewed
    return now.behind + (["the etcdadm controller, unless it has restarted since the renewal"] if cached else [])


def done(now: EtcdView, probed: bool) -> Done:
    ends = f" until {now.stored.leaf.not_valid_after_utc:%F}" if now.stored else ""
    if probed:
        proof = "etcd accepts it"
    elif now.found.intent.spec.probe.status_only:
        proof = "it was checked against the CA alone"
    else:
        proof = "etcd cannot be reached from here, so it was checked against the CA alone"
    restarts = _restarts(now)
    rest = f"Still to restart: {'; '.join(restarts)}." if restarts else "Nothing is known to need a restart."
    message = f"The certificate in {now.found.secret_name} is valid{ends}, and {proof}. {rest}"
    if now.found.eks_anywhere:
        return Done("Observed", f"{message} EKS Anywhere manages this cluster, so certshift changes nothing.")
    return Done("Current", message)


def warnings(now: EtcdView) -> list[str]:
    found, authority, spec, said = now.found, now.authority, now.found.intent.spec, []
    if authority.expires - now.world.now <= spec.lifetimes[1]:
        said.append(
            f"etcd's CA in {describe(authority.secret)} expires on {authority.expires:%F}, and no client certificate "
            "works after that. Sign it again with its own key and subject."
        )
    if unreadable := unreadable_for_etcdadm(authority, found):
        said.append(unreadable.message)
    if found.eks_anywhere:
        ignored = ["EKS Anywhere manages this cluster, so `etcdadm` and `rollControlPlane` have no effect."]
        return said + (ignored if spec.etcdadm or spec.roll_control_plane else [])
    if now.needs_restart and not spec.roll_control_plane and not now.due:
        said.append(
            "The control plane still runs with an older etcd client certificate, since only new machines load the "
            "Secret. Replace them, or set rollControlPlane: true."
        )
    if now.etcdadm and not now.plane:
        said.append("No KubeadmControlPlane was found, so nothing is paused during an etcd rollout.")
    return said


def preview(now: EtcdView) -> str:
    """Empty when the next step says it all."""
    plane, steps = now.plane, []
    rolling = now.under_way or now.wants_rollout
    if rolling:
        steps += [f"pause {plane}"] if plane and not plane.is_held else []
        steps += [f"change {now.etcdadm}"] if now.wants_rollout else []
        steps += ["wait for the new etcd members", f"renew {now.found.secret_name} unless the controller has"]
    elif now.due:
        steps.append(f"renew the client certificate, because {now.due.cause}")
    if steps and plane:
        steps += ["release the control plane"] if rolling or plane.pause else []
        steps += ["roll the control plane once"] if now.found.intent.spec.roll_control_plane else []
    return f"will {', then '.join(steps)}" if steps else ""


def awaiting_members(now: EtcdView, etcdadm: Etcdadm) -> str:
    message = f"{etcdadm} is rolling: {etcdadm.unhealthy}"
    if now.due and not now.due.usable:
        message += (
            f". Its controller checks members with the client certificate, and {now.due.cause}; if the rollout "
            "does not move, set allowEarlyRenewal: true and restart the controller"
        )
    return message


def left_paused(hold: Hold, plane: ControlPlane) -> Hold:
    return replace(
        hold,
        cause=f"{hold.cause.rstrip('.')}. {plane} is still paused by certshift, and replaces or repairs no machine",
        fix=f"{hold.fix.rstrip('.')}. The `pulumi up` that finishes the renewal lifts the pause; to give up instead, "
        f"run `{plane.release_command}`",
    )


def only_observed(due: Due) -> Hold:
    return Hold(
        "ManagedByEksAnywhere",
        f"A renewal is due, because {due.cause}; but EKS Anywhere manages this cluster, so certshift only observes",
        "run `eksctl anywhere renew certificates`",
    )
