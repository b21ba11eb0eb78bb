"""An app's step, where Git owns some of what it would write."""

from dataclasses import replace

from certshift.gateway.observe import parents
from certshift.gateway.observe.move import Move, Phase
from certshift.gateway.observe.ownership import ADMISSION
from certshift.gateway.spec.kinds import GATEWAY
from certshift.gateway.steps.edits import GatewayEdit
from certshift.gateway.steps.routes import must_follow
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe
from certshift.kube.writes import Patch
from certshift.planning import Act, Commit, Decision
from certshift.planning.commits import by_commit


def as_git_allows(move: Move, decision: Decision) -> Decision:
    step = by_commit(decision.step)
    if isinstance(step, Commit) and (later := must_follow(move, step.changes)):
        step = by_commit(Act(step.reason, "", [each for each in step.changes if describe(each.obj) not in later]))
    if isinstance(step, GatewayEdit) and _is_for_git(move, step):
        step = replace(step, by_commit=True)
    elif isinstance(step, Commit):
        step = replace(step, reason="RoutesCommit", revert=_revert(move), premises=_gateway_as_it_is(move))
    waits = isinstance(step, Commit) or (isinstance(step, GatewayEdit) and step.by_commit)
    if waits and decision.rollback and not (move.on_set and move.record.failure):
        return replace(decision, step=decision.rollback, rollback=None)
    return replace(decision, step=step)


def _is_for_git(move: Move, edit: GatewayEdit) -> bool:
    if edit.remove and move.old and not edit.admit:
        return move.git.has_listener(move.old)
    return move.git.has_gateway and bool(edit.admit or edit.restore)


def routes_as_they_are(move: Move, edit: GatewayEdit) -> list[Patch]:
    """The routes name the listener that the edit hands the host to."""
    names = parents.names_source if edit.restore else parents.names_set
    return [
        _arrived(
            route.kind, route.obj, "parentRefs", [ref for ref in route.live_parents if not names(move, route, ref)]
        )
        for route in move.routes
        if move.git.tool(route.obj)
    ]


def _gateway_as_it_is(move: Move) -> list[Patch]:
    """The listener that the routes are about to count on alone has the host."""
    gateway, source = move.view.gateway, move.source_listener
    if not move.git.has_gateway or source is None:
        return []
    if move.on_set:
        admitted = [_arrived(GATEWAY, gateway, "allowedListeners", None)] if move.git.tool(gateway, *ADMISSION) else []
        with_old = [*gateway["spec"]["listeners"], source.spec]
        return admitted if move.shared else [*admitted, _arrived(GATEWAY, gateway, "listeners", with_old)]
    others = [each.spec for each in move.view.listeners if not each.is_(source)]
    return [_arrived(GATEWAY, gateway, "listeners", others)] if move.git.has_listener(source) else []


def _arrived(kind: Kind, obj: Obj, field: str, before: object) -> Patch:
    return Patch(kind, obj | {"spec": obj["spec"] | {field: before}}, {"spec": {field: obj["spec"].get(field)}})


def _revert(move: Move) -> str:
    if move.phase is Phase.ON_GATEWAY and move.intent.spec.attach == "gateway":
        return ""
    if move.settled and move.intent.spec.attach != "gateway":
        return "The routes' change can be reverted. It must be, before the Gateway's change is."
    if move.settled:
        return "The routes' change can be reverted until the next step has been taken."
    return "Reverting the routes' change is unsafe once `pulumi up` has made the ListenerSet and the Gateway admits it."
