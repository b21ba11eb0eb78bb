"""Real requests before and after a change, and whether the answers got worse."""

import json
from collections.abc import Sequence
from dataclasses import replace

from certshift.certs.material import material_in
from certshift.gateway.controllers.registry import controller_of
from certshift.gateway.observe import parents
from certshift.gateway.observe.gateway import probe_addresses
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import plain_rules, probe_paths
from certshift.gateway.observe.source import Source
from certshift.gateway.observe.survey import targets_of, verdicts
from certshift.gateway.observe.topology import Listener
from certshift.gateway.spec.records import Reading
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import Obj
from certshift.planning import Hold, Reason, Wait
from certshift.planning.records import is_ours
from certshift.planning.secrets import HIDDEN
from certshift.probes.https import Answer, HttpsProbe
from certshift.values import short_hash

Baseline = tuple[Reading, ...]
TRIES = 3
TRIES_AFTER_WRITE = 8
TRIES_FOR_PROXY = 20
"""About half a minute, for the proxy to take a configuration that the controller has already reported."""
GUARDED = (302, 303, 307, 401, 403, 429)
"""A guard of the whole listener answers before any route does."""
SETTLED = "settled"
"""The occasion of the last requests of a move."""
_MOST_NEIGHBOURS = 20


class Inconclusive(Hold):
    """The host answers worse, but somebody has edited its routes or policies since the baseline."""


def probes_wanted(move: Move) -> bool:
    return not (move.view.intent.spec.probe.status_only or move.intent.spec.probe.status_only)


def probes_for(move: Move, hostname: str, path: str, occasion: str, key: str | None = None) -> list[HttpsProbe]:
    """One for each address of the Gateway."""
    return [
        HttpsProbe(address, port or move.port, hostname, path, move.view.intent.roots, occasion, key)
        for address, port in probe_addresses(move.view.intent, move.view.gateway)
    ]


def paths(move: Move) -> list[str]:
    return [move.intent.spec.probe.path] if move.intent.spec.probe.path else probe_paths(move)


def where_it_answered(move: Move, path: str) -> list[HttpsProbe]:
    """An address that gave no baseline may be out of this machine's reach, as one of IPv6 often is."""
    found, seen = probes_for(move, move.probe_hostname, path, ""), move.record.baseline or ()
    return [each for each in found if any(each.address == reading.address for reading in seen)] or found[:1]


def circumstances(move: Move) -> str:
    """Changes when earlier answers no longer count: with a policy, and after the wait for a new certificate."""
    policies = sorted((each["metadata"]["uid"], each["metadata"].get("generation")) for each in policies_near(move))
    return f"{policies} {sorted({*fingerprints(move, move.source_listener), *fingerprints(move, move.target)})}"


def _others_part(move: Move, hostname: str) -> str:
    """A policy that the controller has yet to judge may not be in force. One for the set is judged only later."""
    policies, of_set = policies_near(move), (move.app.set_parent.kind, move.app.set_parent.name)
    routes = list(move.routes)
    if hostname != move.probe_hostname and move.source_listener:
        routes = move.topology.virtual_hosts(move.source_listener).get(hostname, [])
        policies += [policy for route in routes for _, policy in move.view.survey.policies_on_route(route.obj)]
    in_force = [
        policy
        for policy in policies
        if not any((ref.get("kind"), ref.get("name")) == of_set for ref in targets_of(policy))
    ]
    if move.record.moved_at:
        in_force += [copy for _, copy in move.view.survey.made_for(move.app.id)]
    judged = [bool(verdicts(policy)) for policy in in_force]
    # A route that was added during a return reaches the set only after its baseline.
    off_set = [each.key for each in move.routes if move.record.moved_at and parents.is_undone(move, each)]
    facts = [each.get("spec") for each in policies], judged, [plain_rules(each) for each in routes], off_set
    return short_hash(json.dumps(facts, sort_keys=True))


def policies_near(move: Move) -> list[Obj]:
    """Others' policies that may bear on the host, on either listener."""
    view, survey, listener = move.view, move.view.survey, move.source_listener
    found = (
        *survey.policies_on(view.parent),
        *survey.selecting(view.gateway),
        *(survey.policies_on(listener.parent, listener.name) if listener else ()),
        *(each for name in ("", move.target.name) for each in survey.policies_on(move.app.set_parent, name)),
        *(each for route in move.routes for each in survey.policies_on_route(route.obj)),
    )
    return [policy for _, policy in found if not is_ours(policy, move.world.stack)]


def take_baseline(move: Move, serving: Listener | None, occasion: str, *, strict: bool) -> Baseline | Wait | Hold:
    """`strict` also asks for a certificate that is the listener's own, which shows the address to be right."""
    if not probes_wanted(move):
        return ()
    own_paths = paths(move)
    wanted: list[tuple[str, str, str | None]] = [(move.probe_hostname, path, None) for path in own_paths]
    wanted += [(move.probe_hostname, own_paths[0], key) for key in _key_types(move)]
    wanted += [(host, "/", None) for host in neighbours(move)]
    expected = fingerprints(move, serving) if strict else None
    readings: list[Reading] = []
    missing: list[HttpsProbe] = []
    for hostname, path, key in wanted:
        own, faults, amid = hostname == move.probe_hostname, [], _others_part(move, hostname)
        probes = probes_for(move, hostname, path, f"{occasion} {amid}", key)
        for probe in probes:
            answers = move.world.results(probe)
            fault = _unfit(answers[-1], expected if own else None) if answers else "no answer yet"
            if not fault:
                readings.append(_reading(move, probe, answers[-1], amid))
            elif len(answers) < TRIES:
                missing.append(probe)
            else:
                faults.append(fault)
        if own and not key and len(faults) == len(probes):
            return _no_baseline(move, faults[0] if faults else f"{move.view.parent} has no address in its status")
    return (
        Wait(Reason.PROBING, f"asking https://{move.hostname} how it answers now", missing)
        if missing
        else tuple(readings)
    )


def _reading(move: Move, probe: HttpsProbe, answer: Answer, amid: str) -> Reading:
    assert answer.status is not None
    is_secret = probe.path == move.intent.spec.probe.path and probe.path in (move.intent.hidden or ())
    return Reading(
        hostname=probe.hostname,
        path=HIDDEN if is_secret else probe.path,
        status=answer.status,
        alpn=answer.alpn,
        trusted=not answer.distrust,
        key=probe.key,
        address=probe.address,
        amid=amid,
        unrouted=answer.unrouted or None,
    )


def _again(move: Move, before: Reading, occasion: str) -> HttpsProbe | None:
    """The same request, at the same address if the Gateway still has it."""
    path = (move.intent.spec.probe.path or "/") if before.path == HIDDEN else before.path
    found = probes_for(move, before.hostname, path, occasion, before.key)
    return min(found, key=lambda each: each.address != before.address, default=None)


def _key_types(move: Move) -> list[str]:
    """A client that can use both gets ECDSA, so only one that cannot shows that the other is served."""
    now = {each.algorithm for each in move.serving.certificates} & {"RSA", "ECDSA"}
    return sorted(now & {slot.algorithm for slot in move.certificates}) if len(now) > 1 else []


def neighbours(move: Move) -> list[str]:
    """The other hosts of a shared listener, whose connections a move drains."""
    if not (move.shared and move.source_listener):
        return []
    hosts = move.topology.virtual_hosts(move.source_listener)
    served = (host for host in hosts if not move.topology.claims(move.view.parent, host, move.port))
    return sorted(host for host in served if host != move.hostname and "*" not in host)[:_MOST_NEIGHBOURS]


def got_worse(move: Move, baseline: Baseline, serving: Listener, occasion: str, passes: int = 1) -> Wait | Hold | None:
    expected, again = fingerprints(move, serving), []
    for before in baseline if probes_wanted(move) else ():
        probe = _again(move, before, occasion)
        if probe is None:
            return Wait(Reason.GATEWAY_PENDING, f"{move.view.parent} has no address in its status")
        answers = move.world.results(probe)
        faults = [_worse(move, before, answer) for answer in answers]
        if faults and (_opened(move, before, answers[-1]) or (len(faults) >= TRIES and all(faults[-TRIES:]))):
            return _unless_edited(move, before, _worse_hold(before, faults[-1]))
        stale = bool(answers) and before.hostname == move.probe_hostname and answers[-1].fingerprint not in expected
        if stale and len(answers) >= TRIES_FOR_PROXY:
            return _worse_hold(before, f"the certificate served is not the one in the Secret of {serving}")
        if stale or len(faults) < passes or any(faults[-passes:]):
            again.append(probe)
    return Wait("Verifying", f"checking that https://{move.hostname} answers as before", again) if again else None


def worse_on_shared(move: Move, baseline: Baseline, shared: Listener) -> Wait | Hold | None:
    """Under another name, a request reaches the shared listener while the set still has the host."""
    sni, again = f"certshift-probe{shared.hostname[1:] or '.invalid'}", []
    own = (each for each in baseline if each.hostname == move.probe_hostname and not each.key)
    for before in own if probes_wanted(move) and sni != move.probe_hostname else ():
        if (probe := _again(move, before, "before leaving")) is None:
            continue
        answers = move.world.results(probe := replace(probe, sni=sni))
        # With no answer, or a 421, the listener takes no such request, and nothing is learnt.
        if answers and (answers[-1].status in (None, 421) or not _status_changed(move, before, answers[-1])):
            continue
        if len(answers) >= TRIES_FOR_PROXY:
            change = f"the status would go from {before.status} to {answers[-1].status} on {shared}"
            return _unless_edited(move, before, worse_hold(before.hostname + before.path, change))
        again.append(probe)
    return Wait("Verifying", f"checking that {shared} answers as the ListenerSet does", again) if again else None


def not_answering(move: Move, serving: Listener, occasion: str) -> Wait | Hold | None:
    """For a new app, which has no baseline: any reply under the app's own certificate will do."""
    if not probes_wanted(move):
        return None
    probes = probes_for(move, move.probe_hostname, move.intent.spec.probe.path or "/", occasion)
    if not probes:
        return Wait(Reason.GATEWAY_PENDING, f"{move.view.parent} has no address in its status yet")
    expected, asked = fingerprints(move, serving), {probe: move.world.results(probe) for probe in probes}
    left = {
        probe: answers for probe, answers in asked.items() if not answers or answers[-1].fingerprint not in expected
    }
    if len(left) < len(asked):
        # Beside an address that answers, a silent one may only be out of reach. The report then says so.
        left = {probe: answers for probe, answers in left.items() if len(answers) < TRIES or answers[-1].status}
    if not left:
        return None
    if spent := next((answers for answers in left.values() if len(answers) >= TRIES_FOR_PROXY), None):
        cause = spent[-1].error or "another certificate is served"
        return Hold(Reason.NOT_ANSWERING, f"https://{move.hostname} does not answer: {cause}", _PROBE_FIX)
    return Wait("Verifying", f"checking that https://{move.hostname} answers", list(left))


_PROBE_FIX = "set the gateway's probe.address and probe.caFile, or accept status alone with probe.statusOnly"


def _no_baseline(move: Move, cause: str) -> Hold:
    return Hold("NoBaseline", f"A request to https://{move.hostname} shows nothing to compare: {cause}", _PROBE_FIX)


def _worse_hold(before: Reading, fault: str) -> Hold:
    return worse_hold(
        before.hostname + before.path, fault + (f", for a client that needs {before.key}" if before.key else "")
    )


def _unless_edited(move: Move, before: Reading, hold: Hold) -> Hold:
    if before.amid in (None, _others_part(move, before.hostname)):
        return hold
    cause = f"{hold.cause}, and its routes or policies were edited meanwhile"
    return Inconclusive(hold.reason, cause, "run `pulumi up` again, which compares afresh")


def worse_hold(place: str, fault: str) -> Hold:
    cause = f"With the change, https://{place} answers worse: {fault}"
    return Hold(Reason.PROBE_WORSE, cause, "find what differs between the two listeners, then run `pulumi up` again")


def fingerprints(move: Move, server: Listener | Source | None) -> list[str]:
    found = (material_in(move.cluster.get(TLS_SECRET, *place)) for place in (server.secrets if server else ()))
    return [material.fingerprint for material in found if material]


def _unfit(answer: Answer, expected: Sequence[str] | None) -> str:
    if answer.status is None:
        return answer.error
    if expected is not None and answer.fingerprint not in expected:
        return "the certificate served is not its listener's, so the address leads elsewhere"
    return ""


def _opened(move: Move, before: Reading, answer: Answer) -> bool:
    was_shut = before.status in (401, 403) or _past_failed_guard(move, before, answer)
    return was_shut and answer.status is not None and answer.status < 300


def _past_failed_guard(move: Move, before: Reading, answer: Answer) -> bool:
    """A guard that fails closed answers 5xx, so losing it looks the same as a backend's recovery."""
    if before.status < 500 or answer.status is None or answer.status >= 400:
        return False
    rules = controller_of(move.view).policies
    return any(rules.may_answer_with_errors(policy) for policy in policies_near(move))


def _worse(move: Move, before: Reading, answer: Answer) -> str:
    if answer.status is None:
        return f"there is no answer ({answer.error})"
    if _status_changed(move, before, answer):
        return f"the status went from {before.status} to {answer.status}"
    if before.alpn == "h2" != answer.alpn and not move.intent.spec.allow_http1:
        return f"ALPN went from h2 to {answer.alpn}"
    distrusted = before.trusted and answer.distrust and not move.intent.spec.allow_untrusted_certificate
    return f"its certificate is no longer trusted ({answer.distrust})" if distrusted else ""


def _status_changed(move: Move, before: Reading, answer: Answer) -> bool:
    """Other than for the better: from a failure, or from a request of the app's that reached no route."""
    recovered = before.status >= 500 and answer.status != 404 and not _past_failed_guard(move, before, answer)
    routed = before.unrouted and before.hostname == move.probe_hostname
    return answer.status != before.status and not (recovered or routed or _meets_old_guard(move, answer))


def _meets_old_guard(move: Move, answer: Answer) -> bool:
    """On the way back, a policy of the old listener that could not be copied comes into force, as its author meant."""
    survey = move.view.survey
    if answer.status not in (401, 403) or not move.record.moved_at:
        return False
    copied = {kind for kind, _ in survey.made_for(move.app.id)}
    return any(kind not in copied for kind, _ in survey.scoped_to(move.source_listener))
