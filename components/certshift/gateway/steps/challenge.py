"""A rehearsal of HTTP-01 that spends no order: a route where the solver's would be, and a real request to it."""

from collections.abc import Sequence

from certshift.gateway.checks import gates, renewal
from certshift.gateway.checks.renewal import Way
from certshift.gateway.observe.certificates import Slot
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import ANY_HOST, Route, most_specific
from certshift.gateway.spec.kinds import HTTP_ROUTE
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.kube.objects import Obj, describe, labels_of
from certshift.kube.writes import Delete, Write, ensure, manifest
from certshift.planning import Act, Hold, Reason, Wait
from certshift.probes.challenge import MARKER, ChallengeProbe
from certshift.values import short_hash

_TRIES_FOR_PROXY = 30
_TRIES_FOR_POLICY = 10


def prove(move: Move, slots: Sequence[Slot], *, issues: bool) -> Act | Wait | Hold | None:
    """It comes before a Certificate is made, so that one's existence shows that it passed."""
    found = (renewal.ways(move, renewal.mended(move, slot, issues=issues), issues=issues) for slot in slots)
    ways = (way for each in found if not isinstance(each, Hold) for way in each)
    step = next(filter(None, (_rehearse(move, way) for way in ways)), None)
    if not isinstance(step, Act | Wait) and (spent := leftovers(move)):
        return Act("Tidied", f"deleted {describe(spent[0].obj)}", spent)
    return step


def leftovers(move: Move) -> list[Write]:
    live = move.app.made(HTTP_ROUTE, _name(move))
    return [Delete(HTTP_ROUTE, live)] if live else []


def _name(move: Move) -> str:
    return f"certshift-challenge-{move.app.id}"


def _rehearse(move: Move, way: Way) -> Act | Wait | Hold | None:
    probe = renewal.challenge_probe(move, way, f"certshift-{short_hash(move.app.id + way.name)}")
    wanted = _route(move, way, probe) if probe else None
    if probe is None or wanted is None:
        return None
    replies = move.world.results(probe)
    if any(reply.arrived for reply in replies):
        return None
    guarded = len(replies) >= _TRIES_FOR_POLICY and renewal.policies_on(move, way)
    if guarded and replies[-1].status in renewal.REFUSALS:
        return renewal.refused(move, way, replies[-1].status)
    if len(replies) >= _TRIES_FOR_PROXY:
        cause = f"a request for http://{way.name}{probe.path} did not reach a route there: {replies[-1]}"
        return renewal.fails(
            move, way.namespace, way.name, cause, "open that path, or correct the gateway's probe.httpAddress"
        )
    live = move.app.made(HTTP_ROUTE, _name(move))
    if writes := ensure(HTTP_ROUTE, live, wanted):
        return Act("ChallengeRouted", f"made {describe(wanted)}, to try the path of an HTTP-01 challenge", writes)
    if live is None or gates.route_condition(Route(live), way.listener) is None:
        return gates.not_judged(describe(wanted))
    return Wait(Reason.PROBING, f"checking that a challenge for {way.name} reaches namespace {move.namespace}", [probe])


def _route(move: Move, way: Way, probe: ChallengeProbe) -> Obj | None:
    """It joins the virtual host that serves the name. A new one would take all the name's other paths from that."""
    listener, topology = way.listener, move.topology
    # A rewritten route no longer lists its host, so it is not where it seems to be.
    rewritten = any(route.record for route in topology.virtual_hosts(listener).get(way.name, []))
    if rewritten or (listener.parent == move.app.set_parent and move.app.holder is None):
        return None
    near = [each for each in move.view.shared_listeners if each.port == listener.port and not listener.exact]
    hosts = {
        host: each
        for each in (*near, listener)
        for host, routes in topology.virtual_hosts(each).items()
        if not all(route.is_solver and APP_LABEL in labels_of(route.obj) for route in routes)
    }
    host = most_specific(way.name, hosts)
    if not topology.allows(listener, HTTP_ROUTE.name, move.namespace) or (host and not hosts[host].is_(listener)):
        return None
    # A redirect needs no backend, and its target shows which route answered.
    redirect = {"type": "RequestRedirect", "requestRedirect": {"hostname": MARKER, "statusCode": 302}}
    spec = {
        "parentRefs": [listener.ref()],
        "hostnames": None if host == ANY_HOST else [host or way.name],
        "rules": [{"matches": [{"path": {"type": "Exact", "value": probe.path}}], "filters": [redirect]}],
    }
    labels = {**way.labels, **move.app.labels}
    return manifest(HTTP_ROUTE, move.namespace, _name(move), {"labels": labels}, spec=spec)
