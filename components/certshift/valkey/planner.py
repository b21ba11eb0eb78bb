"""Decisions for the `valkey` section: certificates first, then one guarded write, then the rollout and the proof."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from certshift.certs.clients import Face
from certshift.certs.material import summary
from certshift.kube.objects import condition, controller_of, dig
from certshift.pki.authority import read_authority
from certshift.pki.consent import tend
from certshift.planning import Act, Decision, Done, Hold, Pending, Reason, Wait, World
from certshift.valkey import reports, rules, upgrade
from certshift.valkey.contents import Slots, loadout_of, unusable
from certshift.valkey.evidence import probe_needed, probes_each_pod, serving, trust_loaded
from certshift.valkey.issuing import Feed, feed_for
from certshift.valkey.kinds import VALKEY_CLUSTER, installed_slots
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.mounting import Mounts, bridged, fill_in_place, on_a_bridge, plan_mounts, restore_copy
from certshift.valkey.reloading import Reloading, configured, plan_reloading, reloads_now
from certshift.valkey.removal import delete_unused
from certshift.valkey.safety import client_hold, restart_hold, roll_hold, splits, switch_hold
from certshift.valkey.standalone import provide_passwords
from certshift.valkey.view import ValkeyView, observe
from certshift.valkey.writing import not_kept, offered, record_home, spec_is_due, write_tls

_FAILED_SECONDS = 30
_SILENT_SECONDS = 120


def converge(world: World) -> Iterator[Decision]:
    for intent in world.wanted(ValkeyIntent):
        decision, seen = decide(intent, world), observe(intent, world)
        yield decision if isinstance(seen, Hold) else tend(decision, seen.data_loss, seen.disruption, seen.bridging)


def decide(intent: ValkeyIntent, world: World) -> Decision:
    seen = observe(intent, world)
    if isinstance(seen, Hold):
        return Decision(intent.entry, seen, details=reports.tls_condition(seen, None))
    planned = _refusal(seen) or (_with_tls(seen) if intent.spec.tls else _without_tls(seen))
    outcome = offered(seen, planned) if isinstance(planned, Act) else planned
    details: dict[str, object] = {"field": str(seen.layout), "secrets": seen.names or None}
    if isinstance(outcome, Decision):
        details |= reports.tls_condition(outcome.step, seen) | dict(outcome.details)
        return replace(outcome, details=details, warnings=(*outcome.warnings, *upgrade.advice(seen)))
    preview = seen.with_writer(reports.preview(seen, outcome)) if isinstance(outcome, Act | Wait) else ""
    return Decision(intent.entry, outcome, details=details | reports.tls_condition(outcome, seen), preview=preview)


def _refusal(seen: ValkeyView) -> Pending | None:
    """A lost field is written again before all else that may be wrong, since the data depends on it."""
    intent, world = seen.intent, seen.world
    if hold := intent.target.unavailable(world) or _part_of_a_cluster(seen):
        return hold
    if seen.record and seen.record.stack != world.stack:
        cause = f"The TLS of {seen} is managed by the stack {seen.record.stack}"
        return Hold(
            Reason.NAME_TAKEN, cause, f"take it out of that stack, or remove its annotation {seen.record.annotation}"
        )
    if step := record_home(seen) or not_kept(seen) or (upgrade.recover(seen) if intent.spec.tls else None):
        return step
    if hold := upgrade.half_upgraded(seen) or intent.target.unsupported({}, world):
        return hold
    slots = installed_slots(intent.target.schema(world), seen.layout)
    if missing := [f"certificates.{slot}" for slot in intent.sources if slot not in slots]:
        cause = (
            f"The installed CRD {intent.kind.resource} has no slot for {', '.join(missing)}, only {', '.join(slots)}"
        )
        return Hold("SlotNotSupported", cause, "remove it from the entry, or install an operator that has it")
    judged = {"apiVersion": intent.kind.api_version, "kind": intent.kind.name, "spec": seen.spec}
    if intent.spec.tls and (faults := rules.operator_owned_config(judged)):
        return Hold(faults[0].reason, f"In {seen}, {faults[0].field} {faults[0].cause}", faults[0].fix)
    return None


def _part_of_a_cluster(seen: ValkeyView) -> Hold | None:
    owner = controller_of(seen.live) if seen.live else None
    if owner is None or owner["kind"] != VALKEY_CLUSTER.name:
        return None
    cause = f"{seen} is controlled by {owner['kind']} {owner['name']}, which would undo any change"
    return Hold("OwnedByController", cause, "set TLS on that object instead")


def _without_tls(seen: ValkeyView) -> Pending | Decision:
    turning = seen.has_tls_block or bool(seen.record and seen.record.secrets)
    if seen.live is None or turning or spec_is_due(seen):
        ours = seen.record and seen.record.owns_reload
        writes = write_tls(seen, {}, Reloading(None, False, "TLS is off") if ours else None)
        message = f"Turning TLS off for {seen}" if turning else reports.spec_change(seen)
        hold = switch_hold(seen, "off") if seen.has_tls_block or any(seen.mounts) else None
        hold = hold or (restart_hold(seen) if seen.restarting_edits else None)
        return hold or provide_passwords(seen) or Act("TurningTlsOff" if turning else "WritingSpec", message, writes)
    done = Done(Reason.TLS_OFF, f"{seen} has no TLS, as the stack file asks. This is by its status alone.")
    return provide_passwords(seen) or _rollout(seen) or delete_unused(seen, ()) or Decision(seen.intent.entry, done)


def _with_tls(seen: ValkeyView) -> Pending | Decision:
    if "server" not in seen.names and (hold := switch_hold(seen, "on")):
        return hold
    record = seen.record
    if seen.names and not (record and (record.secrets, record.generation) == (seen.names, seen.layout.generation)):
        message = f"Recording that {seen} uses Secret {seen.names['server']}"
        return Act(Reason.RECORDING_SECRET, message, write_tls(seen, seen.names, only_tls=True))
    feeds = _feeds(seen)
    if not isinstance(feeds, dict):
        return feeds
    goal = {slot: feed.contents for slot, feed in feeds.items()}
    coming = Face.of(goal["server"].chain[0])
    if first := unusable(goal, seen.world.now) or client_hold(seen, coming) or provide_passwords(seen):
        return first
    if restoring := restore_copy(seen, goal["server"]):
        return restoring
    if mounted := feeds["server"].fills:
        if step := fill_in_place(seen, mounted, goal["server"]):
            return step
        goal = {"server": replace(goal["server"], secret=seen.server_secret or {})}
    elif seen.bridging.given:
        if on_a_bridge(seen) and (step := _rollout(seen)):
            return step
        goal = dict(bridged(seen, goal))
    return _mount(seen, goal, feeds)


def _feeds(seen: ValkeyView) -> dict[str, Feed] | Pending:
    """Every slot is resolved before the object is written. A slot that is held stops the others' writes too."""
    found = {slot: feed_for(seen, slot) for slot in seen.intent.sources}
    for type_ in (Hold, Act, Wait):
        for step in found.values():
            if isinstance(step, type_) and not isinstance(step, Feed):
                return step
    return {slot: feed for slot, feed in found.items() if isinstance(feed, Feed)}


def _mount(seen: ValkeyView, goal: Slots, feeds: Mapping[str, Feed]) -> Pending | Decision:
    reloading = plan_reloading(seen, restarting=False)
    if isinstance(reloading, Hold):
        return reloading
    mounts = plan_mounts(seen, goal, reloading=reloading.on)
    if not isinstance(mounts, Mounts):
        return mounts
    if mounts.names != seen.names or seen.restarting_edits:
        reloading = plan_reloading(seen, restarting=True)
        assert not isinstance(reloading, Hold)
        # A new reload key restarts the pods by itself, so they need no copy under a new name.
        mounts = plan_mounts(seen, goal, reloading=reloading.on)
        if not isinstance(mounts, Mounts):
            return mounts
    restarts = mounts.names != seen.names or reloading.value != configured(seen.spec) or bool(seen.restarting_edits)
    if restarts or spec_is_due(seen):
        if seen.names and (step := _operator_unfit(seen) or (roll_hold(seen, goal) if restarts else None)):
            return step
        loaded = loadout_of(goal) if restarts or seen.record is None else seen.record.loaded
        writes = write_tls(seen, mounts.names, reloading, None if reloading.on else loaded)
        return Act(*reports.change(seen, mounts.names, reloading, splits(seen, goal)), [*mounts.copies, *writes])
    if mounts.copies:
        return Act("RestoringSecret", f"Writing the Secret of {seen} again", mounts.copies)
    return _rollout(seen) or _prove(seen, goal, feeds, reloading)


def _operator_unfit(seen: ValkeyView) -> Wait | Hold | None:
    return upgrade.operator_stopped(seen) or upgrade.wrong_operator(seen)


def _rollout(seen: ValkeyView) -> Wait | Hold | None:
    if seen.unsettled is None:
        return upgrade.wrong_operator(seen)
    if step := _operator_unfit(seen):
        return step
    reason, timeout = Reason.ROLLING_OUT, None
    if not seen.judged:
        reason, timeout = Reason.OPERATOR_SILENT, _SILENT_SECONDS
    elif seen.live and dig(seen.live, "status", "state") == "Failed" and condition(seen.live, "Ready"):
        reason, timeout = Reason.OPERATOR_FAILED, _FAILED_SECONDS
    message = f"{seen} is not settled: {seen.unsettled}"
    if timeout and seen.world.waited(seen.intent.entry, reason) > timeout:
        return Hold(reason, message, "check that the operator runs and read its log, then run `pulumi up` again")
    return Wait(reason, message)


def _prove(seen: ValkeyView, goal: Slots, feeds: Mapping[str, Feed], reloading: Reloading) -> Pending | Decision:
    answers = serving(seen, goal)
    if answers.wait:
        return answers.wait
    why_not = answers.why_not
    trusted = seen.intent.issuers.get("serverCA" if "serverCA" in goal else "server")
    authority = read_authority(trusted, seen.world) if trusted else None
    if authority and authority.root_changes:
        trust = trust_loaded(seen, goal, authority)
        if isinstance(trust, Wait):
            return trust
        why_not = why_not or trust.why_not
        if why_not and reloads_now(seen) and probes_each_pod(seen):
            return probe_needed(seen, why_not)
    loaded = None if reloading.on else loadout_of(goal)
    if seen.record and (seen.record.loaded, seen.record.owns_reload) != (loaded, reloading.ours):
        writes = write_tls(seen, seen.names, reloading, loaded)
        return Act(Reason.RECORDING_SECRET, f"Recording what the pods of {seen} have loaded", writes)
    kept = [name for feed in feeds.values() for name in (feed.certificate, feed.contents.place[1]) if name]
    done, warnings = reports.done(seen, reloading, why_not), reports.warnings(seen, goal, feeds)
    details = {"reloads": reloading.on} | summary(goal["server"].chain[0])
    return delete_unused(seen, kept) or Decision(seen.intent.entry, done, not why_not, details, warnings)
