"""What a host's clients may notice of its way, for `certshift plan`."""

from collections.abc import Iterator

from certshift.gateway.cutover.stage import Cutover, Goal
from certshift.gateway.cutover.verify import is_drain_ahead
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.steps import secrets
from certshift.gateway.steps.drain import drain_seconds


def https_ends(move: Move) -> str:
    """A wildcard listener still answers."""
    ends = "no longer reaches the app" if move.covering("HTTPS", move.port) else "stops answering"
    return f"https://{move.hostname} {ends}"


def _drained(cutover: Cutover, whose: str) -> str:
    seconds = drain_seconds(cutover.move.view, cutover.controller)
    return (
        f"Open connections are drained, for {whose}. A WebSocket or a stream that lasts more than {seconds:g}s "
        "is cut, and must reconnect."
    )


def notices(cutover: Cutover) -> Iterator[str]:
    move, host = cutover.move, cutover.move.hostname
    if cutover.goal is Goal.PLAINTEXT:
        if move.old or move.app.set or (move.shared and move.routes):
            yield f"{https_ends(move)}, and its requests travel without TLS."
        else:
            yield f"Requests for {host} travel without TLS."
    elif move.phase in (Phase.PLAINTEXT, Phase.SET_LOST) or move.source is None:
        yield f"https://{host} begins to answer."
    elif cutover.goal is Goal.LISTENER_SET:
        yield from _notices_of_switch(cutover)
    elif move.on_set:
        # Going back leaves a shared listener alone, so its other hosts notice nothing.
        yield _drained(cutover, "this host")
        if not set(move.target.secrets) <= set(move.source.secrets):
            yield "New connections get the old listener's certificate."
    if cutover.goal is Goal.LISTENER_SET and move.source:
        if move.shared:
            yield f"A request for {host} on a connection that was opened for another host gets 404."
        if move.intent.spec.allow_http1:
            yield "HTTP/2 may no longer be offered, which `allowHttp1` accepts."


def _notices_of_switch(cutover: Cutover) -> Iterator[str]:
    move = cutover.move
    if is_drain_ahead(move):
        yield _drained(cutover, "the other hosts of its shared listener too")
    elif move.old:
        yield _drained(cutover, "this host")
    for slot in () if move.on_set else move.certificates:
        if slot.wanted and secrets.why_not_kept(move, slot):
            yield f"New connections get another certificate, from {move.intent.issuer}."
        elif not slot.wanted and move.source and slot.place not in move.source.secrets:
            yield f"New connections get the certificate in Secret {'/'.join(slot.place)}."
