"""A host's whole way, for `certshift plan`: its stages, the objects that they write, and what a client may notice."""

from collections.abc import Iterator
from itertools import product

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.cutover import preview
from certshift.gateway.cutover.stage import Cutover, CutoverOrder, Goal
from certshift.gateway.from_ingress import certificate, objects
from certshift.gateway.guards import guard
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.spec.kinds import HTTP_ROUTE
from certshift.gateway.steps import cleanup, kept, policies, secrets, shim
from certshift.gateway.steps.drain import drain_seconds
from certshift.ingress.kinds import MADE
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import describe
from certshift.planning.outline import Change, Outline


def outline(cutover: Cutover) -> Outline | None:
    """None for a host that is where the stack wants it. Its next step then says all there is."""
    if cutover.goal is Goal.GATEWAY and cutover.order is CutoverOrder.NO_CUTOVER and cutover.move.app.set:
        return deletion(cutover.move)
    if not (summary := preview.headline(cutover)):
        return None
    stages = [(stage.name, stage.says(cutover)) for stage in preview.stages_ahead(cutover)]
    if cutover.move.phase is Phase.ON_INGRESS:
        return Outline(summary, stages, list(_conversion(cutover.move)), [])
    if cutover.goal is Goal.PLAINTEXT or cutover.move.phase is Phase.PLAINTEXT:
        changes = _plaintext(cutover.move)
    else:
        changes = _forward(cutover.move) if cutover.goal is Goal.LISTENER_SET else _back(cutover.move)
    return Outline(summary, stages, list(changes), list(_notices(cutover)))


def deletion(move: Move) -> Outline | None:
    """Of an app that never had a listener on the Gateway, and so has nowhere to go back to."""
    made = [Change("delete", describe(obj)) for _, obj in move.ingresses.made(*MADE)]
    if move.on_ingress and move.ingresses.server:
        return Outline(f"will leave {move.hostname} to its Ingress.", (), [*made, *_left_over(move)], [])
    if move.app.set is None:
        return None
    route = move.app.made(HTTP_ROUTE, move.intent.host_name)
    changes = [*([Change("delete", describe(route))] if route else []), *made, *_left_over(move)]
    return Outline(f"will no longer serve {move.hostname}.", (), changes, [f"https://{move.hostname} stops answering."])


def _forward(move: Move) -> Iterator[Change]:
    intent = move.intent
    for slot in move.certificates:
        namespace, name = slot.place
        if slot.wanted and not move.app.made(CERTIFICATE, name):
            if not secrets.why_not_kept(move, slot):
                yield Change("create", f"Secret {namespace}/{name}", "a copy of the certificate in use")
            yield Change("create", f"Certificate {namespace}/{name}", f"from {intent.issuer}")
        if namespace != move.namespace:
            yield Change("create", f"ReferenceGrant in namespace {namespace}", "lets the ListenerSet use its Secret")
    for kind, policy in guard.originals(move):
        yield Change("create", f"{kind.name} in namespace {move.namespace}", f"a copy of {describe(policy)}")
    yield Change("update" if move.app.holder else "create", str(move.app.set_parent), f"serves {move.hostname}")
    if move.source is None and intent.spec.service and not move.app.made(HTTP_ROUTE, intent.host_name):
        yield Change(
            "create", f"HTTPRoute {move.namespace}/{intent.host_name}", f"to Service {intent.spec.service.name}"
        )
    if move.source_listener and move.kept_in is None:
        yield Change("create", f"ConfigMap {move.view.parent.namespace}/{move.kept_name}", "keeps the way back")
    if move.source_listener:
        yield from (Change("update", str(route), "its parent becomes the ListenerSet") for route in move.routes)
    if move.old and not move.git.has_listener(move.old) and (pausing := shim.pause(move)):
        yield from (
            Change("update", describe(each.obj), "keeps the host until it has moved") for each in pausing.writes
        )
    edits = [
        "" if move.admitted else f"admits namespace {move.namespace}",
        f"loses the listener {move.old.name}" if move.old else "",
        "its shared listener is drained" if move.shared else "",
    ]
    if any(edits):
        yield Change("update", str(move.view.parent), ", and ".join(filter(None, edits)))


def _conversion(move: Move) -> Iterator[Change]:
    if move.ingresses.secure and not move.app.set:
        yield from _forward(move)
    yield from map(Change.of, [*(step.writes if (step := certificate.release(move)) else ()), *objects.changes(move)])


def _back(move: Move) -> Iterator[Change]:
    yield from (Change("update", str(route), "its parent is the Gateway again") for route in move.routes)
    if move.on_set and move.source_listener and not move.shared:
        for old in filter(shim.is_shims, move.origin.certificates if move.origin else ()):
            yield Change("update", describe(old), f"gets {move.hostname} back")
        yield Change("update", str(move.view.parent), f"gets the listener {move.source_listener.name} back")
    yield from _left_over(move)


def _left_over(move: Move) -> Iterator[Change]:
    if cleanup.is_lost_host(move) and move.app.siblings:
        yield Change("update", str(move.app.set_parent), f"no longer serves {move.hostname}")
    else:
        yield from _of_whole_app(move)
    yield from map(Change.of, [*policies.leftovers(move), *kept.forget(move)])


def _of_whole_app(move: Move) -> Iterator[Change]:
    if move.namespace in move.view.record.admitted:
        yield Change("update", str(move.view.parent), f"no longer admits namespace {move.namespace}, if it is unused")
    if move.app.set:
        yield Change("delete", str(move.app.set_parent))
    for kind, (_, name) in product((CERTIFICATE, TLS_SECRET), (slot.place for slot in move.certificates)):
        if move.cluster.can_list(kind, move.namespace) and (made := move.app.made(kind, name)):
            yield Change("delete", describe(made))


def _plaintext(move: Move) -> Iterator[Change]:
    yield Change("update", str(move.view.parent))
    yield from (Change("update", str(route)) for route in move.routes)
    if move.app.set:
        yield Change("delete", str(move.app.set_parent))


def _notices(cutover: Cutover) -> Iterator[str]:
    move, host = cutover.move, cutover.move.hostname
    if cutover.goal is Goal.PLAINTEXT:
        yield f"https://{host} stops answering, and its requests travel without TLS."
    elif move.phase is Phase.PLAINTEXT or move.source is None:
        yield f"https://{host} begins to answer."
    elif move.source_listener:
        seconds = drain_seconds(move.view, cutover.controller)
        whose = "the other hosts of its shared listener too" if move.shared else "this host"
        yield (
            f"Open connections are drained, for {whose}. A WebSocket or a stream that lasts more than {seconds:g}s "
            "is cut, and must reconnect."
        )
    if cutover.goal is Goal.GATEWAY:
        yield "New connections get the old listener's certificate."
    elif cutover.goal is Goal.LISTENER_SET and move.source:
        for slot in move.certificates:
            if slot.wanted and secrets.why_not_kept(move, slot):
                yield f"New connections get another certificate, from {move.intent.issuer}."
            elif not slot.wanted and slot.place not in move.source.secrets:
                yield f"New connections get the certificate in Secret {'/'.join(slot.place)}."
        if move.shared:
            yield f"A request for {host} on a connection that was opened for another host gets 404."
        if move.intent.spec.allow_http1:
            yield "HTTP/2 may no longer be offered, which `allowHttp1` accepts."
