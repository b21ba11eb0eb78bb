"""What apps and Gateways carry of certshift's, for `certshift export` and `certshift:release`."""

from collections.abc import Iterator, Sequence

from certshift.certs.kinds import CERTIFICATE
from certshift.gateway.controllers.registry import controller_of
from certshift.gateway.guards.guard import guards_of, is_trial
from certshift.gateway.observe import parents
from certshift.gateway.observe.certificates import is_in_use
from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.observe.move import Move
from certshift.gateway.planner import moves_of
from certshift.gateway.spec.intents import AppIntent, GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY, HTTP_ROUTE, LISTENER_SET, OWN_CONFIG_MAP
from certshift.gateway.steps import challenge, curtain, policy_bridges, setbacks, witness
from certshift.gateway.steps.drain import spent_copies
from certshift.gateway.steps.edits import record_change
from certshift.gateway.steps.policies import copied_config_maps
from certshift.ingress.kinds import MADE
from certshift.kube.kinds import TLS_SECRET, Kind
from certshift.kube.objects import Obj, describe, labels_of, name_of, owners_of
from certshift.kube.writes import Patch
from certshift.planning import Act, Decision, Hold, Intent, Pending, Reason, Wait, World
from certshift.planning.marks import Marked
from certshift.planning.records import STACK_LABEL, is_ours


def marked(intents: Sequence[Intent], world: World) -> Iterator[Marked]:
    for intent in intents:
        if isinstance(intent, GatewayIntent):
            gateway = world.cluster.get(GATEWAY, intent.spec.namespace, intent.spec.name)
            yield from [Marked(intent.entry, GATEWAY, gateway)] if gateway and is_ours(gateway, world.stack) else []
    for move in _moves(intents, world):
        yield from _of_app(move)


def _moves(intents: Sequence[Intent], world: World) -> list[Move]:
    given = {intent.identity for intent in intents if isinstance(intent, AppIntent)}
    return [move for move in moves_of(world) if move.intent.identity in given] if given else []


def _of_app(move: Move) -> Iterator[Marked]:
    """The set comes late, as what belongs to it is found through it."""
    app, cluster, names = move.app, move.cluster, move.intent.issued_names
    found = [*app.policies_and_grants, *((OWN_CONFIG_MAP, each) for each in copied_config_maps(move))][::-1]
    for kind in move.view.survey.policy_kinds.read if app.holder else ():
        owned = (obj for obj in cluster.list(kind, move.namespace) if is_ours(obj, move.world.stack))
        found += [(kind, obj) for obj in owned if any(each["name"] == move.intent.name for each in owners_of(obj))]
    found += move.ingresses.made(*MADE)
    places = [
        (HTTP_ROUTE, move.intent.host_name),
        *((CERTIFICATE, name) for name in names),
        (LISTENER_SET, move.intent.name),
    ]
    for kind, name in [*places, *((TLS_SECRET, name) for name in names)]:
        found += [(kind, obj)] if cluster.can_list(kind, move.namespace) and (obj := app.made(kind, name)) else []
    for write in (*challenge.leftovers(move), *witness.leftovers(move)):
        yield Marked(move.entry, write.kind, write.obj, is_scratch=True)
    yield from (Marked(move.entry, each.kind, each.obj, is_scratch=True) for each in curtain.of_app(move))
    yield from (Marked(move.entry, kind, obj, is_scratch=_is_on_trial(move, kind, obj)) for kind, obj in found)
    if move.kept_in and app.owns(move.kept_in):
        yield Marked(move.entry, OWN_CONFIG_MAP, move.kept_in, is_scratch=True)


def _is_on_trial(move: Move, kind: Kind, obj: Obj) -> bool:
    """A certificate that waits beside the one that is served, or a policy's edit that waits beside its copy."""
    if kind not in (CERTIFICATE, TLS_SECRET):
        return is_trial(obj)
    has_set = move.cluster.get(LISTENER_SET, move.namespace, move.intent.name) is not None
    return has_set and not is_in_use(move.app, name_of(obj))


def let_go(intents: Sequence[Intent], world: World) -> Iterator[Decision]:
    """What comes before the marks."""
    moves, leaving = _moves(intents, world), {intent.entry for intent in intents}
    for gateway in (intent for intent in intents if isinstance(intent, GatewayIntent)):
        apps = (
            app.entry
            for app in (*world.wanted(AppIntent), *world.dropped(AppIntent))
            if app.gateway == gateway.identity
        )
        if staying := next((entry for entry in apps if entry not in leaving), None):
            yield Decision(gateway.entry, Hold("StillUsed", f"{staying} uses it", f"release {staying} too"))
    for view in {move.view.parent: move.view for move in moves}.values():
        here = [move for move in moves if move.view is view]
        step = _forget(view, here)
        for move in here:
            curtained = not all(map(curtain.is_idle, curtain.of_app(move)))
            bridged = any(map(policy_bridges.is_up, guards_of(move, controller_of(view))))
            if curtained or bridged or move.has_rewrites or (move.on_set and not parents.are_settled(move)):
                cause = f"The routes or guards of {move.hostname} do not have their last form yet"
                yield Decision(move.entry, Hold("Unfinished", cause, "keep it in the stack until it is onListenerSet"))
            elif note := setbacks.forget(move):
                yield Decision(move.entry, note)
            elif step:
                own = step if move is here[0] else Wait(Reason.RECORD_UPDATED, f"the write to {view.parent}")
                yield Decision(move.entry, own, preview="will be released, and stay as it is.")


def _forget(view: GatewayView, moves: Sequence[Move]) -> Pending | None:
    """A namespace stays admitted, as if by the Gateway's owner, unless it has a set that some stack still keeps."""
    sets = {move.app.set_parent.name for move in moves}
    released = {
        move.namespace
        for move in moves
        if all(
            STACK_LABEL not in labels_of(each) or each["metadata"]["name"] in sets
            for each in view.topology.sets_in[view.parent, move.namespace]
        )
    }
    admitted = tuple(name for name in view.record.admitted if name not in released)
    keys = {move.plaintext_key for move in moves}
    record = view.record.model_copy(
        update={
            "admitted": admitted,
            "allowed_listeners": view.record.allowed_listeners if admitted else None,
            "plaintext": {key: each for key, each in view.record.plaintext.items() if key not in keys},
        }
    )
    if record != view.record:
        change = Patch(GATEWAY, view.gateway, {"metadata": record_change(record)})
        return Act(
            Reason.RECORD_UPDATED, f"took the released apps out of the record on {describe(view.gateway)}", [change]
        )
    staying = (
        each for each in moves_of(view.world) if each.shared and each.entry not in {move.entry for move in moves}
    )
    return spent_copies(view) if any(move.shared for move in moves) and not any(staying) else None
