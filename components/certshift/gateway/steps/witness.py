"""Seeing that the proxy has switched, where both listeners serve the same certificate and so look alike.

For a moment, one listener alone has a route that redirects one path. It has no backend, so it opens nothing.
Of many hosts that switch in one write, one *lead* has it for all, since each route is work for the controller.
"""

from collections.abc import Sequence
from dataclasses import replace

from certshift.gateway.checks import evidence
from certshift.gateway.checks.gates import not_judged, route_condition
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.observe.topology import Listener, Route
from certshift.gateway.spec.kinds import HTTP_ROUTE
from certshift.gateway.spec.manifests import WITNESS_LABEL
from certshift.kube.objects import Obj, describe, owner_reference
from certshift.kube.writes import Delete, Write, ensure, manifest
from certshift.planning import Act, Entry, Hold, Reason, Wait
from certshift.planning.records import is_ours, owned_labels
from certshift.probes.https import HttpsProbe
from certshift.values import short_hash

_CROWD = 5
_EARLY_TRIES = 5
_PATIENCE_SECONDS = 10


def _name(move: Move) -> str:
    return f"certshift-witness-{move.app.id}"


def _live(move: Move) -> Obj | None:
    return move.cluster.get(HTTP_ROUTE, move.namespace, _name(move))


def _token(move: Move, listener: Listener) -> str:
    """No earlier try had this one, so a proxy that is behind cannot know it."""
    assert move.app.set is not None
    return short_hash(f"{move.app.set['metadata']['uid']} {listener} {move.view.gateway['metadata']['uid']}")


def _look_alike(move: Move) -> bool:
    old, new = (evidence.fingerprints(move, each) for each in (move.source_listener, move.live_target))
    return bool(set(old) & set(new))


def _can_have_one(move: Move, listener: Listener) -> bool:
    live = _live(move)
    return (
        move.topology.allows(listener, HTTP_ROUTE.name, move.namespace)
        and (live is None or is_ours(live, move.world.stack))
        and not move.was_refused(Reason.WITNESS_MADE)
    )


def leads(moves: Sequence[Move]) -> dict[Move, Move]:
    """For a proxy that takes a port whole. A shared listener on the port could answer for a host too, and ends that."""
    by_entry, found = {move.entry: move for move in moves}, {}
    elected: dict[tuple[tuple[Entry, ...], int], Move | None] = {}
    for move in (each for each in moves if each.phase is Phase.SWITCHED and not each.covering("HTTPS", each.port)):
        crowd = move.world.memory.written_with.get((move.entry, Reason.LISTENER_REMOVED), ())
        if len(crowd) >= _CROWD and (crowd, move.port) not in elected:
            same = (by_entry[each] for each in crowd if each in by_entry and by_entry[each].port == move.port)
            elected[crowd, move.port] = next(filter(_can_lead, same), None)
        if (lead := elected.get((crowd, move.port))) and lead is not move:
            found[move] = lead
    return found


def _can_lead(move: Move) -> bool:
    listener = move.live_target
    if not (listener and move.on_set and evidence.probes_wanted(move)) or move.stop:
        return False
    return _look_alike(move) and _can_have_one(move, listener) and not _has_guards(move, listener)


def _vouched(move: Move, lead: Move | None) -> bool | Wait:
    """The proxy that serves the lead's witness has this host's old listener no more."""
    if lead is None or lead.live_target is None or _live(move):
        return False
    token = _token(lead, lead.live_target)
    probes = evidence.where_it_answered(move, _path(token))
    if probes and all(_saw(move, replace(each, hostname=lead.probe_hostname), token) for each in probes):
        return True
    patient = not lead.settled and move.waited(Reason.WITNESS_SHARED) < _PATIENCE_SECONDS
    return patient and Wait(Reason.WITNESS_SHARED, f"for the proxy to be seen to serve {lead.hostname}")


def _saw(move: Move, probe: HttpsProbe, token: str) -> bool:
    answers = (*move.world.results(probe)[-1:], *move.world.results(_early(probe))[-1:])
    return any(f"//{token}.invalid" in each.location for each in answers)


def _early(probe: HttpsProbe) -> HttpsProbe:
    """The controller writes one status at a time, so the proxy often has the route first. Only a success counts."""
    return replace(probe, occasion="early")


def _path(token: str) -> str:
    return f"/.well-known/certshift/{token}"


def place(move: Move, listener: Listener | None, lead: Move | None = None) -> Act | None:
    """On the listener that should have the host by now."""
    if not (listener and move.app.set and move.record.baseline and evidence.probes_wanted(move)):
        return None
    if not (_look_alike(move) and _can_have_one(move, listener)) or _vouched(move, lead):
        return None
    token = _token(move, listener)
    rule = {
        "matches": [{"path": {"type": "Exact", "value": _path(token)}}],
        "filters": [
            {"type": "RequestRedirect", "requestRedirect": {"hostname": f"{token}.invalid", "statusCode": 301}}
        ],
    }
    labels = owned_labels(move.world.stack) | {WITNESS_LABEL: move.app.id}
    metadata = {"labels": labels, "ownerReferences": [owner_reference(move.app.set)]}
    spec = {"parentRefs": [listener.ref()], "rules": [rule]}
    writes = ensure(HTTP_ROUTE, _live(move), manifest(HTTP_ROUTE, move.namespace, _name(move), metadata, spec=spec))
    message = f"made a route that only {listener} has, to see it serve"
    return Act(Reason.WITNESS_MADE, message, writes, optional=True, announced=False) if writes else None


def told_apart(move: Move, listener: Listener, lead: Move | None = None) -> bool | Wait | Hold:
    """Whether the answers at each address can only be this listener's. False where nothing can show that."""
    live = _live(move)
    if not (move.record.baseline and evidence.probes_wanted(move) and _look_alike(move)):
        return not _look_alike(move)
    if live is None or not _can_have_one(move, listener):
        return _vouched(move, lead)
    token, again, unsure = _token(move, listener), [], False
    unseen = [each for each in evidence.where_it_answered(move, _path(token)) if not _saw(move, each, token)]
    if not unseen:
        return True
    if (accepted := route_condition(Route(live), listener)) is None:
        early = [each for each in map(_early, unseen) if len(move.world.results(each)) < _EARLY_TRIES]
        return replace(not_judged(describe(live)), probes=early)
    if not accepted.true:
        return False
    for probe in unseen:
        answers = move.world.results(probe)
        guarded = bool(answers) and answers[-1].status in evidence.GUARDED
        if guarded and len(answers) >= (evidence.TRIES if _has_guards(move, listener) else evidence.TRIES_FOR_PROXY):
            unsure = True
        elif len(answers) >= evidence.TRIES and not any(each.status for each in answers[-evidence.TRIES :]):
            return evidence.worse_hold(move.probe_hostname, f"there is no answer ({answers[-1].error})")
        elif len(answers) >= evidence.TRIES_FOR_PROXY:
            cause = f"The controller reports {listener}, and the proxy at {probe.address} does not serve it"
            return Hold(Reason.PROXY_BEHIND, cause, "see why that proxy does not take the controller's configuration")
        else:
            again.append(probe)
    return Wait("Verifying", f"for the proxy to serve {listener}", again) if again else not unsure


def _has_guards(move: Move, listener: Listener) -> bool:
    survey, places = move.view.survey, ((listener.parent, listener.name), (listener.parent, ""), (listener.gateway, ""))
    return any(survey.policies_on(*each) for each in places) or any(survey.selecting(move.view.gateway))


def leftovers(move: Move) -> list[Write]:
    live = _live(move)
    return [Delete(HTTP_ROUTE, live)] if live and is_ours(live, move.world.stack) else []


def remove(move: Move) -> Act | None:
    spent = leftovers(move)
    return Act("WitnessDeleted", f"deleted {describe(spent[0].obj)}", spent) if spent else None
