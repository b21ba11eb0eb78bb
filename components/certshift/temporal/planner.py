"""Decisions for the `temporal` section."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from certshift.kube.objects import condition, dig
from certshift.planning import Act, Decision, Done, Hold, Pending, Reason, Wait, World
from certshift.temporal import clients, rollout, rotation, rules, seeding
from certshift.temporal.model import TemporalIntent
from certshift.temporal.view import View

_ROOT_NOTICE = timedelta(days=365)


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(TemporalIntent):
        yield decide(View(intent, world))


def decide(view: View) -> Decision:
    entry = view.intent.entry
    if hold := _refusal(view):
        return Decision(entry, hold)
    step = (
        rotation.begin(view)
        or _unwell_before_switch(view)
        or seeding.seed(view)
        or seeding.remove_staging(view)
        or view.intent.target.write(view.tls, Reason.SWITCHING, _switch_message(view), view.world)
        or _tend_clients(view)
        or (rotation.reissue_and_restart(view) if view.wanted.features else None)
        or rollout.rollout_pending(view)
        or clients.client_pending(view)
    )
    if step is None and not view.wanted.features:
        return Decision(entry, Done("MtlsOff", f"{view} runs without mTLS, as the stack file says; by status alone."))
    verdict = step or rollout.verify(view)
    if isinstance(verdict, Act | Wait | Hold):
        record = rotation.read_record(view)
        begun = record.changes_root and not isinstance(verdict, Hold)
        return Decision(entry, verdict, warnings=_warnings(view), preview=_preview(verdict, view), finishing=begun)
    seen = (
        "The servers answered, and refused a caller with no certificate."
        if verdict.probed
        else f"Checked by status alone: {verdict.why_not.rstrip('.')}."
    )
    done = Done("MtlsOn", f"{view} has {' and '.join(view.wanted.features)} mTLS. {seen}")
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
    if view.live and view.present.features != view.wanted.features and not view.intent.spec.allow_disruption:
        return Hold(
            Reason.DISRUPTION_NOT_ALLOWED,
            f"This would {_change(view)} on the running {view}. It has no mixed mode, so calls fail while old and new "
            "pods disagree" + (", and until each caller has switched too" if _frontend_changes(view) else ""),
            f"set allowDisruption: true on {view.intent.entry}",
        )
    return clients.client_clash(view)


def _unwell_before_switch(view: View) -> Wait | None:
    """A cluster with some mTLS may be unwell for the very reason that the change mends, so it is not made to wait."""
    ready = condition(view.live, "Ready") if view.live else None
    is_first_switch = view.wanted.features and not view.present.features
    return rollout.not_ready(view) if is_first_switch and ready and not ready.true else None


def _tend_clients(view: View) -> Pending | None:
    """They are made as soon as the spec is written, so that callers get their Secrets at the first moment."""
    deletion = clients.delete_clients(clients.unlisted_clients(view), view)
    return clients.make_clients(view) or (deletion if isinstance(deletion, Act) else None)


def _frontend_changes(view: View) -> bool:
    return view.present.has("frontend") != view.wanted.has("frontend")


def _change(view: View) -> str:
    before, after = view.present.features, view.wanted.features
    on, off = [each for each in after if each not in before], [each for each in before if each not in after]
    return " and ".join(f"turn {way} {' and '.join(each)} mTLS" for way, each in (("on", on), ("off", off)) if each)


def _switch_message(view: View) -> str:
    return f"Writing spec.mTLS of {view}" + (f", to {change}" if (change := _change(view)) else "")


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
    steps, record = [], rotation.read_record(view)
    if new := seeding.unseeded(view):
        steps.append(f"issue and verify {len(new)} Secrets under the operator's names, so that no pod waits for one")
    if view.live is None:
        steps.append(f"make {view}")
    elif change := _change(view):
        callers = ", and until callers switch too" if _frontend_changes(view) else ""
        steps.append(f"{change} (calls fail while the pods roll{callers})")
    if step.reason in (Reason.ROTATION_BEGUN, Reason.ROOT_CHANGE_BEGUN) or record.retired:
        steps.append("reissue from the top down, and restart every pod")
        if record.changes_root or step.reason == Reason.ROOT_CHANGE_BEGUN:
            steps[-1] += " (the root changes, so calls fail until pods and callers have restarted)"
    if not steps:
        return ""
    steps.append("wait for every Deployment" + (", and call the servers over mTLS" if view.wanted.features else ""))
    text = "; then ".join(steps)
    return f"{text[0].upper()}{text[1:]}."
