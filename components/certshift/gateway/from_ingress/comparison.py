"""The same requests to the Ingress and to the Gateway."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import unquote

from certshift.gateway.checks.evidence import fingerprints, probes_for, probes_wanted
from certshift.gateway.from_ingress.dns import addresses_of
from certshift.gateway.observe.move import Move
from certshift.gateway.spec.records import IngressRecord, RefusalRecord
from certshift.ingress import kinds
from certshift.ingress.compare import Request, difference, lets_through, requests_for
from certshift.kube.objects import describe
from certshift.kube.writes import annotate
from certshift.planning import Act, Hold, Reason, Wait
from certshift.probes.https import Answer, HttpsProbe
from certshift.values import short_hash, split_address

_TRIES = 15
"""About 20 seconds, for the proxy to take a configuration that the controller has already reported."""
_FEW_TRIES = 3
"""Where the host may be open, or where this run has changed nothing."""
_OPEN_FIX = (
    "find what refuses that request today, and give the Ingress an annotation that converts to the same. Only if "
    "anyone may have that page, list its path in acceptDifferences"
)
_ADDRESS_FIX = "set the gateway's probe.ingressAddress and probe.address, or accept status alone with probe.statusOnly"


@dataclass(frozen=True)
class Opened(Hold):
    record: RefusalRecord


class _Pair(NamedTuple):
    """One request, to the Ingress and to one address of the Gateway."""

    request: Request
    old: HttpsProbe
    new: HttpsProbe


def _digest(move: Move) -> str:
    source = move.ingresses
    return short_hash(repr((source.conversion and source.conversion.digest, source.secure and move.target.secrets)))


def would_open_again(move: Move) -> Wait | Hold | None:
    """For as long as the conversion is the same, and the Ingress still refuses that request."""
    record = next(filter(None, map(RefusalRecord.read, move.ingresses.closed_routes)), None)
    if record is None or record.digest != _digest(move) or record.path in (move.intent.spec.accept_differences or ()):
        return None
    pairs = _pairs(move, "refused before") if probes_wanted(move) else []
    asked = () if isinstance(pairs, Hold) else (each.old for each in pairs if each.request.scheme == record.scheme)
    if first := next(iter(asked), None):
        probe = replace(first, path=record.path)
        if not (answers := move.world.results(probe)):
            return Wait(Reason.PROBING, f"asking the Ingress whether it still refuses {record.path}", [probe])
        if not lets_through(answers[-1], Answer(200)):
            return None
    return Hold(Reason.WOULD_BE_OPEN, record.cause, _OPEN_FIX)


def compare(move: Move) -> Act | Wait | Hold | None:
    source, conversion, probed = move.ingresses, move.ingresses.conversion, probes_wanted(move)
    if conversion is None:
        return None
    digest = _digest(move)
    if all(record and record.compared == digest and record.probed >= probed for record in source.records):
        return None
    # A proxy that has yet to get its routes answers 404, which is right for a near miss. So all is asked twice.
    if probed and (step := _pass(move, f"first {digest}") or _pass(move, f"second {digest}")):
        return step
    result = {"compared": digest, "probed": probed, "unasked": _out_of_reach(move, f"second {digest}") or None}
    writes = [
        annotate(kinds.ROUTE, route, (record or IngressRecord()).model_copy(update=result).annotations(route))
        for route, record in zip(source.made_routes, source.records, strict=True)
        if record is None or (record.compared, record.probed) != (digest, probed)
    ]
    return Act("Compared", f"both sides {'answer alike' if probed else 'are ready, by status alone'}", writes)


def refusing(move: Move) -> set[str] | Wait:
    """The Ingresses that answer 401 or 403 to a request which the Gateway serves."""
    server, pairs = move.ingresses.server, _pairs(move, "held") if probes_wanted(move) else []
    if server is None or isinstance(pairs, Hold):
        return set()
    results, accepted = move.world.results, move.intent.spec.accept_differences or ()
    if missing := [probe for _, *probes in pairs for probe in probes if not results(probe)]:
        return Wait(Reason.PROBING, f"asking what the Ingress refuses of {move.hostname}", missing)
    places = (
        server.location_for(unquote(request.path.partition("?")[0]))
        for request, old, new in pairs
        if results(old)[-1].status in (401, 403) and request.path not in accepted
        if lets_through(results(old)[-1], results(new)[-1])
    )
    return {describe(each.ingress) for each in places if each}


def in_words(move: Move) -> str:
    asked = "Both sides get the same requests, for each path and its near misses."
    return asked if probes_wanted(move) else "It is checked by status alone."


def _pairs(move: Move, occasion: str) -> list[_Pair] | Hold:
    source, given = move.ingresses, move.view.intent.spec.probe.ingress_address
    assert source.server is not None and source.conversion is not None
    news, published = probes_for(move, move.probe_hostname, "/", occasion), addresses_of(source.server.mains)
    if not news or not (given or published):
        what = describe(source.server.mains[0]) if news else move.view.parent
        return Hold("NoBaseline", f"{what} has no address in its status, so nothing can be compared", _ADDRESS_FIX)
    # Of the Ingress's addresses one will do, and more machines can reach IPv4.
    address, port = split_address(given) if given else (min(published, key=lambda each: ":" in each), None)
    old = replace(news[0], address=address, port=port or (443 if source.secure else 80))
    if old in news:
        return Hold("NoBaseline", f"The Ingress and the Gateway have the same address, {address}", _ADDRESS_FIX)
    sides = list(dict.fromkeys(side for new in news for side in _sides(move, old, new)))
    schemes = tuple(dict.fromkeys(scheme for scheme, *_ in sides))
    return [
        _Pair(request, *(replace(side, path=request.path, headers=request.headers) for side in both))
        for request in requests_for(source.server, source.conversion, schemes, move.intent.spec.probe.path)
        for scheme, *both in sides
        if scheme == request.scheme
    ]


def _sides(move: Move, old: HttpsProbe, new: HttpsProbe) -> Iterator[tuple[str, HttpsProbe, HttpsProbe]]:
    """An address that was given with a port says nothing of port 80."""
    source, plain = move.ingresses, move.view.intent.spec.probe.http_address
    assert source.http_listener is not None
    if source.secure:
        yield "https", old, new
    if not source.secure or (old.port == 443 and (plain or new.port == move.port)):
        host, port = split_address(plain) if plain else (new.address, None)
        old = replace(old, port=80 if source.secure else old.port, plain=True)
        yield "http", old, replace(new, address=host, port=port or source.http_listener.port, plain=True)


def _out_of_reach(move: Move, occasion: str) -> tuple[str, ...]:
    """Addresses of the Gateway that this machine cannot ask, provided that it can ask another."""
    pairs, secure = _pairs(move, occasion) if probes_wanted(move) else [], move.ingresses.secure
    news = [] if isinstance(pairs, Hold) else [each.new for each in pairs if each.new.plain != secure]
    reached = {new.address for new in news if any(not each.out_of_reach for each in move.world.results(new))}
    return tuple(sorted({new.address for new in news if move.world.results(new)} - reached)) if reached else ()


def _pass(move: Move, occasion: str) -> Wait | Hold | None:
    pairs = _pairs(move, occasion)
    if isinstance(pairs, Hold):
        return pairs
    accepted, again = move.intent.spec.accept_differences or (), list[HttpsProbe]()
    holds: list[Hold] = []
    at_rest = move.last_step is None or move.follows(Reason.COMPARING_AGAIN)
    addresses = {each.new.address for each in pairs}
    skipped = _out_of_reach(move, occasion) if len(addresses) > 1 else ()
    for request, *probes in (each for each in pairs if each.new.address not in skipped):
        old, new = map(move.world.results, probes)
        if not (old and new):
            again += probes
            continue
        # A canary gives either backend's answer, so any of the Ingress's will do.
        faults = [_fault(move, request, each, new[-1], request.path in accepted) for each in old]
        opened = request.path not in accepted and all(lets_through(each, new[-1]) for each in old)
        if all(faults) and len(new) < (_FEW_TRIES if opened or at_rest else _TRIES):
            again += probes
        elif all(faults):
            where = f", at its address {probes[1].address}" if len(addresses) > 1 else ""
            holds.append(_hold(move, request, old, faults[-1] + where, opened=opened))
    worst = min(holds, key=lambda hold: hold.reason != Reason.WOULD_BE_OPEN, default=None)
    # A hold leaves the routes as they are, so each request that may be open is first followed to its end.
    if not again or isinstance(worst, Opened):
        return worst
    asking = f"asking both sides how {move.hostname} answers"
    return Wait(Reason.COMPARING_AGAIN, asking, again) if at_rest else Wait("Comparing", asking, again)


def _fault(move: Move, request: Request, old: Answer, new: Answer, accepted: bool) -> str:
    assert move.ingresses.conversion is not None
    guarded = move.ingresses.conversion.client_certificates
    found = "" if accepted else difference(request, move.probe_hostname, old, new, client_certificates=guarded)
    if old.status is None and not (guarded and old.refused_under):
        return found or f"the Ingress gives no answer ({old.error})"
    return found or (_certificate_fault(move, old, new) if request.scheme == "https" else "")


def _certificate_fault(move: Move, old: Answer, new: Answer) -> str:
    before, after = old.fingerprint or old.refused_under, new.fingerprint or new.refused_under
    if after not in fingerprints(move, move.target):
        return "the Gateway serves a certificate that is not in the app's Secret"
    if before != after and after in fingerprints(move, move.ingresses):
        return "the Ingress serves a certificate that is not in its Secret, so its address leads elsewhere"
    if old.fingerprint and not old.distrust and new.distrust:
        return f"clients trust the Ingress's certificate, and not the Gateway's ({new.distrust})"
    return ""


def _hold(move: Move, request: Request, old: Sequence[Answer], fault: str, *, opened: bool) -> Hold:
    cause = f"To {request.words(move.probe_hostname)}, {fault}"
    if not any(each.status or each.refused_under for each in old):
        return Hold("NoBaseline", cause, _ADDRESS_FIX)
    if opened:
        record = RefusalRecord(digest=_digest(move), scheme=request.scheme, path=request.path, cause=cause)
        return Opened(Reason.WOULD_BE_OPEN, cause, _OPEN_FIX, record)
    fix = f"find what differs. If the Gateway's answer is right too, list {request.path} in acceptDifferences"
    return Hold("AnswersDiffer", cause, fix)
