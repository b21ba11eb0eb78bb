"""Decisions for the `temporal` section. mTLS outlasts its entry: only `internode: false` turns it off."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from certshift.certs.clients import lost_names
from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import SECRET
from certshift.kube.objects import condition, dig, is_deleting
from certshift.pki.consent import tend
from certshift.planning import Act, Commit, Decision, Done, Hold, Pending, Reason, Wait, World
from certshift.planning.records import delete_first, deletion, is_ours
from certshift.temporal import clients, rollout, rotation, rules, seeding
from certshift.temporal.hierarchy import BUILT_IN_CLIENTS, TEMPORAL_CLUSTER
from certshift.temporal.model import TemporalIntent
from certshift.temporal.view import View

_ROOT_NOTICE = timedelta(days=365)


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(TemporalIntent):
        view = View(intent, world)
        yield tend(decide(view), view.disruption)


def decide(view: View) -> Decision:
    entry = view.intent.entry
    if hold := _refusal(view):
        return Decision(entry, hold)
    switching = f"Writing spec.mTLS of {view}" + (f", to {change}" if (change := _change(view)) else "")
    step = (
        rotation.begin(view)
        or _unwell_before_switch(view)
        or seeding.seed(view)
        or seeding.remove_staging(view)
        or seeding.await_cert_manager(view)
        or view.intent.target.write(view.tls, Reason.SWITCHING, switching, view.world)
        or _tend_clients(view)
        or (rotation.reissue_and_restart(view) if view.wanted.features else None)
        or rollout.rollout_pending(view)
        or clients.client_pending(view)
    )
    if step is None and not view.wanted.features:
        return Decision(entry, Done("MtlsOff", f"{view} runs without mTLS, as the stack file says; by status alone."))
    verdict = step or rollout.verify(view)
    if isinstance(verdict, Pending):
        begun = view.record.changes_root and isinstance(verdict, Act | Wait)
        preview = "" if isinstance(verdict, Commit) else view.with_writer(_preview(verdict, view))
        return Decision(entry, verdict, warnings=_warnings(view), preview=preview, finishing=begun)
    seen = "The servers answered, and refused a caller with no certificate."
    done = view.mtls_on(" and ".join(view.wanted.features), verdict, seen)
    return Decision(entry, done, verdict.probed, _details(view), _warnings(view))


def _refusal(view: View) -> Hold | None:
    """All that can be known before the first write."""
    if hold := view.intent.target.refusal(view.tls, view.world):
        return hold
    if not rules.uses_cert_manager(view.present.mtls):
        cause = f"{view} gets its mTLS from {view.present.mtls['provider']}"
        return Hold("OtherProvider", cause, "take the entry out of the stack, or take the cluster off the mesh first")
    unreadable = [
        fault for fault in rules.duration_faults(view.present.mtls) if fault.reason == Reason.DURATION_INVALID
    ]
    for fault in (*unreadable, *rules.mtls_faults(view.wanted.mtls)):
        return Hold(fault.reason, f"With what {view} already has in spec.mTLS: {fault.cause}", fault.fix)
    # A cluster that is already set so has nothing to be held from, and gets a warning.
    for fault in () if rules.refresh_warnings(view.present.mtls) else rules.refresh_warnings(view.wanted.mtls):
        return Hold(fault.reason, f"{fault.cause}, so they could serve an expired one", fault.fix)
    return _switch_hold(view) or _name_hold(view) or clients.client_clash(view)


def _switch_hold(view: View) -> Hold | None:
    if view.live is None or view.present.features == view.wanted.features:
        return None
    callers = ", and until each caller has switched too" if _frontend_changes(view) else ""
    return view.switch_hold(_change(view), f"calls fail while old and new pods disagree{callers}")


def _name_hold(view: View) -> Hold | None:
    lost = _lost_names(view)
    return view.disruption_hold(f"The frontend of {view} {lost}", "keep that under extraDnsNames") if lost else None


def _lost_names(view: View) -> str:
    if not (view.present.has("frontend") and view.wanted.has("frontend")):
        return ""
    return lost_names(view.present.server("frontend").dns_names, view.wanted.server("frontend").dns_names)


def _unwell_before_switch(view: View) -> Wait | None:
    """A cluster with some mTLS may be unwell for the very reason that the change mends, so it is not made to wait."""
    ready = condition(view.live, "Ready") if view.live else None
    is_first_switch = view.wanted.features and not view.present.features
    return rollout.not_ready(view) if is_first_switch and ready and not ready.true else None


def _tend_clients(view: View) -> Pending | None:
    """They are made as soon as the spec is written, so that callers get their Secrets at the first moment."""
    removal = clients.delete_clients(clients.unlisted_clients(view), view)
    return clients.make_clients(view) or (removal if isinstance(removal, Act) else None)


def _frontend_changes(view: View) -> bool:
    return view.present.has("frontend") != view.wanted.has("frontend")


def _change(view: View) -> str:
    before, after = view.present.features, view.wanted.features
    on, off = [each for each in after if each not in before], [each for each in before if each not in after]
    return " and ".join(f"turn {way} {' and '.join(each)} mTLS" for way, each in (("on", on), ("off", off)) if each)


def _root_renewal(view: View) -> datetime | None:
    certificate = view.certificate(view.wanted.root.certificate) if view.present.features else None
    time = dig(certificate, "status", "renewalTime")
    return datetime.fromisoformat(time) if time else None


def _warnings(view: View) -> list[str]:
    if not view.wanted.features:
        return []
    warnings = [fault.message for fault in rules.refresh_warnings(view.wanted.mtls)] + clients.client_warnings(view)
    if (renewal := _root_renewal(view)) and renewal - view.world.now < _ROOT_NOTICE:
        warnings.append(
            f"cert-manager gives the root a new key on {renewal:%F at %H:%M} UTC and reissues nothing below it, which "
            "later splits the cluster. Before then, plan a window and raise generation."
        )
    return warnings


def _details(view: View) -> dict[str, object]:
    hierarchy, root, renewal = view.wanted, view.material(view.wanted.root), _root_renewal(view)
    secrets = {name: f"{home}/{hierarchy.client(name).secret}" for name, home in view.intent.clients.items()}
    return {
        "serverName": hierarchy.server_name("frontend") if hierarchy.has("frontend") else None,
        "clientSecrets": secrets or None,
        "rootFingerprint": root.fingerprint if root else None,
        "rootRenews": f"{renewal:%F}" if renewal else None,
    }


def _preview(step: Pending, view: View) -> str:
    steps, record = [], view.record
    if new := seeding.unseeded(view):
        steps.append(f"issue and verify {len(new)} Secrets under the operator's names, so that no pod waits for one")
    if view.live is None:
        steps.append(f"make {view}")
    elif change := _change(view):
        callers = ", and until callers switch too" if _frontend_changes(view) else ""
        steps.append(f"{change} (calls fail while the pods roll{callers})")
    elif step.reason in (Reason.SWITCHING, Reason.UPDATE_CLUSTER):
        lost = f" (the frontend {lost})" if (lost := _lost_names(view)) else ""
        steps.append(f"change the spec of {view}, which may restart its pods{lost}")
    if step.reason in (Reason.ROTATION_BEGUN, Reason.ROOT_CHANGE_BEGUN) or record.retired:
        steps.append("reissue from the top down, and restart every pod")
        if record.changes_root or step.reason == Reason.ROOT_CHANGE_BEGUN:
            steps[-1] += " (the root changes, so calls fail until pods and callers have restarted)"
    if not steps:
        return ""
    steps.append("wait for every Deployment" + (", and call the servers over mTLS" if view.wanted.features else ""))
    text = "; then ".join(steps)
    return f"{text[0].upper()}{text[1:]}."


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(TemporalIntent):
        view = View(intent, world)
        yield Decision(intent.entry, _next_deletion(view) or view.notes.delete() or view.removed)


def _next_deletion(view: View) -> Pending | None:
    world, live = view.world, view.live
    made = live is not None and is_ours(live, world.stack) and not is_deleting(live)
    hold = world.deletion_hold(view.intent.entry, f"{view} and its CA")
    if made and hold:
        return hold
    if step := clients.delete_clients(clients.own_clients(view), view) or seeding.remove_staging(view):
        return step
    if live and made:
        return deletion("DeletingCluster", TEMPORAL_CLUSTER, [live])
    return None if hold else _delete_unused_secrets(view)


def _delete_unused_secrets(view: View) -> Pending | None:
    hierarchy, features = view.present, ("internode", "frontend")
    idle = (member for member in hierarchy.members_for(features, BUILT_IN_CLIENTS) if member not in hierarchy.members)
    unused = [member for member in idle if (secret := view.secret(member.secret)) and is_ours(secret, view.world.stack)]
    found = {
        CERTIFICATE: [view.certificate(member.certificate) for member in unused],
        SECRET: [view.secret(member.secret) for member in unused],
    }
    return delete_first("DeletingSecrets", found, lambda kind: list(filter(None, found[kind])), ", which nothing uses")
