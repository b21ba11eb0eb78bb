"""A host's whole way, for `certshift plan`: its stages, and the objects that they write."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.cutover import plaintext, preview
from certshift.gateway.cutover.notices import https_ends, notices
from certshift.gateway.cutover.stage import Cutover, CutoverOrder, Goal
from certshift.gateway.cutover.verify import is_drain_ahead
from certshift.gateway.from_ingress import certificate, dns, objects
from certshift.gateway.guards.guard import guards_of
from certshift.gateway.observe import parents
from certshift.gateway.observe.certificates import Slot
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import ASIDE
from certshift.gateway.spec.kinds import HTTP_ROUTE, REFERENCE_GRANT
from certshift.gateway.steps import cleanup, kept, policies, secrets, shim, witness
from certshift.gateway.steps.old_certificate import revive, to_be_remade
from certshift.ingress.kinds import MADE
from certshift.kube.kinds import TLS_SECRET
from certshift.kube.objects import annotations_of, describe, name_of, namespace_of
from certshift.planning import Act, Step
from certshift.planning.outline import Change, Outline

_CLEARING = "will clear away what the stack has left for {}."


def outline(cutover: Cutover) -> Outline | None:
    """None for a host that is where the stack wants it. Its next step then says all there is."""
    move, goal = cutover.move, cutover.goal
    if goal is Goal.GATEWAY and cutover.order is CutoverOrder.NO_CUTOVER and move.intent not in move.world.intents:
        return deletion(move)
    if goal is Goal.GATEWAY and move.phase is Phase.ON_GATEWAY and (left := list(_back(move))):
        return Outline(_CLEARING.format(move.hostname), (), left)
    if goal is Goal.LISTENER_SET and move.phase is Phase.SETTLED:
        return _other_certificate(move)
    if not (summary := preview.headline(cutover)):
        return None
    stages = [(stage.name, stage.says(cutover)) for stage in preview.stages_ahead(cutover)]
    if move.phase is Phase.ON_INGRESS:
        return Outline(summary, stages, list(_conversion(cutover)), [])
    if goal is Goal.PLAINTEXT:
        changes = _without_tls(move)
    elif move.phase is Phase.PLAINTEXT:
        changes = _with_tls_again(cutover)
    else:
        changes = _forward(cutover) if goal is Goal.LISTENER_SET else _back(move)
    return Outline(summary, stages, list(changes), list(notices(cutover)))


def deletion(move: Move) -> Outline:
    """Of what the stack made for an app that leaves it. Going back, where there is a way, has its own outline."""
    route = move.app.made(HTTP_ROUTE, move.intent.host_name)
    made = [*filter(None, [route]), *(obj for _, obj in move.ingresses.made(*MADE))]
    changes = [*(Change("delete", describe(obj)) for obj in made), *_left_over(move)]
    if move.plaintext and not move.source_listener:
        changes.append(Change("update", str(move.view.parent), "forgets `tls: disabled`"))
    borrowed = certificate.certificate_of(move) if move.intent.spec.from_ingress else None
    if borrowed and certificate.OWNER in annotations_of(borrowed):
        changes.append(Change("update", describe(borrowed), "is given back"))
    if move.on_ingress and move.ingresses.server:
        return Outline(f"will leave {move.hostname} to its Ingress.", (), changes)
    if move.source_listener or not (move.app.set or move.plaintext or made):
        return Outline(_CLEARING.format(move.hostname), (), changes)
    on_http = move.plaintext or move.intent.spec.tls == "disabled"
    ends = https_ends(move) if move.app.set else f"http://{move.hostname} stops answering" if on_http else ""
    return Outline(f"will no longer serve {move.hostname}.", (), changes, [f"{ends}."] if ends else [])


def _other_certificate(move: Move) -> Outline | None:
    """For a host that stays on its set, and is to be served from other Secrets."""
    if move.live_target is None or move.live_target.secrets == move.target.secrets:
        return None
    changes = [*(each for slot in move.certificates for each in _certificate(move, slot)), *_grants(move)]
    if words := secrets.reshaped(move):
        return Outline(words, (), changes, [f"New connections get another certificate, from {move.intent.issuer}."])
    names = " and ".join(map("/".join, move.target.secrets))
    changes.append(Change("update", str(move.app.set_parent), f"uses Secret {names}"))
    changes += () if move.intent.issuer else _own_certificates(move, move.intent.issued_names)
    summary = f"will serve {move.hostname} from Secret {names}."
    return Outline(summary, (), changes, [f"New connections get the certificate in Secret {names}."])


def _written(step: Step | None) -> list[Change]:
    return list(map(Change.of, step.writes)) if isinstance(step, Act) else []


def _certificate(move: Move, slot: Slot) -> Iterator[Change]:
    namespace, name = slot.place
    if not slot.wanted or move.app.made(CERTIFICATE, name):
        return
    own = move.app.made(CERTIFICATE, slot.model.place[1]) if slot.model and slot.model.place[0] == namespace else None
    if own and move.app.holder and name.endswith(ASIDE):
        # The new one is tried under a second name, which goes again.
        yield Change("update", describe(own), f"is issued again by {move.intent.issuer}")
        yield Change("update", f"Secret {namespace}/{name_of(own)}", "gets that certificate")
        return
    if not secrets.why_not_kept(move, slot) and not move.app.made(TLS_SECRET, name):
        yield Change("create", f"Secret {namespace}/{name}", "a copy of the old certificate")
    yield Change("create", f"Certificate {namespace}/{name}", f"from {move.intent.issuer}")


def _grants(move: Move) -> Iterator[Change]:
    for grant in manifests.secret_grants(move.intent, move.target.secrets, move.app.labels):
        if move.cluster.get(REFERENCE_GRANT, namespace_of(grant), name_of(grant)) is None:
            yield Change("create", describe(grant), "lets the ListenerSet use its Secret")


def _policies(cutover: Cutover) -> Iterator[Change]:
    for guard in guards_of(cutover.move, cutover.controller):
        if guard.original:
            name, writes = describe(guard.original), policies.support_writes(guard)
            yield from (replace(Change.of(each), detail=f"lets {name} apply") for each in writes)
            if guard.wanted and not guard.fault:
                writes = policies.copy_writes(guard.kind, guard.copy, guard.wanted.policy)
                yield from (replace(Change.of(each), detail=f"a copy of {name}") for each in writes)


def _own_route(move: Move) -> Iterator[Change]:
    intent = move.intent
    if move.source is None and intent.spec.service and not move.app.made(HTTP_ROUTE, intent.host_name):
        name = f"HTTPRoute {move.namespace}/{intent.host_name}"
        yield Change("create", name, f"to Service {intent.spec.service.name}")


def _forward(cutover: Cutover) -> Iterator[Change]:
    move = cutover.move
    for slot in move.certificates:
        yield from _certificate(move, slot)
    yield from _grants(move)
    yield from _policies(cutover)
    yield Change("update" if move.app.holder else "create", str(move.app.set_parent), f"serves {move.hostname}")
    yield from _own_route(move)
    if move.source_listener and move.kept_in is None:
        yield Change("create", f"ConfigMap {move.view.parent.namespace}/{move.kept_name}", "keeps the way back")
    for route in move.routes if move.source_listener else ():
        if route.record or route.parents != parents.on_set(move, route):
            yield Change("update", str(route), "its parent becomes the ListenerSet")
    yield from map(Change.of, witness.leftovers(move))
    if move.old and not move.git.has_listener(move.old) and (pausing := shim.pause(move)):
        yield from (
            Change("update", describe(each.obj), "keeps the host until it has moved") for each in pausing.writes
        )
    edits = [
        "" if move.admitted else f"admits namespace {move.namespace}",
        f"loses the listener {move.old.name}" if move.old else "",
        "its shared listener is drained" if is_drain_ahead(move) else "",
    ]
    if any(edits):
        yield Change("update", str(move.view.parent), ", and ".join(filter(None, edits)))


def _conversion(cutover: Cutover) -> Iterator[Change]:
    move = cutover.move
    if move.ingresses.secure and not move.app.set:
        yield from _forward(cutover)
    yield from _written(certificate.release(move))
    yield from map(Change.of, objects.changes(move))
    if move.app.set and not move.ingresses.server:
        yield from _written(dns.publish(move))
        yield Change("update", str(move.app.set_parent), "records the move")


def _back(move: Move) -> Iterator[Change]:
    for route in move.routes:
        if route.record or route.parents != parents.on_gateway(move, route):
            yield Change("update", str(route), "its parent is the Gateway again")
    if move.on_set or (move.set_lost and not move.shared):
        yield from _old_listener(move)
    yield from _left_over(move)


def _old_listener(move: Move) -> Iterator[Change]:
    if not (move.origin and move.source_listener):
        return
    remade = (Change("create", describe(each)) for each in to_be_remade(move))
    revived = {each.object: each for each in (*_written(revive(move)), *remade)}.values()
    yield from (replace(each, detail="lets the old listener serve") for each in revived)
    if not move.shared:
        for old in filter(shim.is_shims, move.origin.certificates):
            if all(each.object != describe(old) for each in revived):
                yield Change("update", describe(old), f"gets {move.hostname} back")
        yield Change("update", str(move.view.parent), f"gets the listener {move.source_listener.name} back")


def _left_over(move: Move) -> Iterator[Change]:
    if cleanup.is_lost_host(move) and move.app.siblings:
        yield Change("update", str(move.app.set_parent), f"no longer serves {move.hostname}")
    else:
        yield from _of_whole_app(move)
    yield from map(Change.of, [*policies.leftovers(move), *witness.leftovers(move), *kept.forget(move)])


def _of_whole_app(move: Move) -> Iterator[Change]:
    if move.namespace in move.view.record.admitted:
        yield Change("update", str(move.view.parent), f"no longer admits namespace {move.namespace}, if it is unused")
    if move.app.set:
        yield Change("delete", str(move.app.set_parent))
    yield from _own_certificates(move, [slot.place[1] for slot in move.certificates])


def _own_certificates(move: Move, names: Iterable[str]) -> Iterator[Change]:
    for kind, name in product((CERTIFICATE, TLS_SECRET), names):
        if move.cluster.can_list(kind, move.namespace) and (made := move.app.made(kind, name)):
            yield Change("delete", describe(made))


def _without_tls(move: Move) -> Iterator[Change]:
    if plaintext.needs_record(move):
        yield Change("update", str(move.view.parent), "keeps the way back")
    if move.old:
        yield Change("update", str(move.view.parent), f"loses the listener {move.old.name}")
    yield from (Change("update", str(route), "its parent becomes the HTTP listener") for route in move.routes)
    yield from _own_route(move)
    yield from _left_over(move)


def _with_tls_again(cutover: Cutover) -> Iterator[Change]:
    """The host first gets back what it had, and goes on from there like any other."""
    move, onward = cutover.move, cutover.goal is Goal.LISTENER_SET
    gateway, parent = str(move.view.parent), "the ListenerSet" if onward else "its HTTPS listener"
    yield from (Change("update", str(route), f"its parent becomes {parent}") for route in plaintext.saved_routes(move))
    yield Change("update", gateway, "forgets `tls: disabled`")
    if plaintext.needs_listener(move):
        yield from _old_listener(move)
    yield from _forward(cutover) if onward else _left_over(move)
    if onward and move.source_listener and plaintext.needs_listener(move):
        yield Change("update", gateway, "loses that listener again in the move")
