"""What will happen to a host, in the words of the stages that are still to come."""

from certshift.gateway.checks import preconditions
from certshift.gateway.cutover import ingress
from certshift.gateway.cutover.stage import Cutover, Goal, Stage
from certshift.gateway.cutover.table import stages
from certshift.gateway.observe.move import Phase
from certshift.gateway.steps import secrets

_WAYS = {
    Goal.LISTENER_SET: ({Phase.NEW, Phase.ON_GATEWAY, Phase.PREPARED, Phase.SET_LOST}, [Phase.SWITCHED]),
    Goal.GATEWAY: ({Phase.PREPARED, Phase.SWITCHED, Phase.SETTLED}, [Phase.PREPARED, Phase.ON_GATEWAY]),
}
"""By goal: from these phases, those follow."""


def stages_ahead(cutover: Cutover) -> list[Stage]:
    now = cutover.move.phase
    starts, later = _WAYS.get(cutover.goal, (set(), []))
    phases = [now, *later] if now in starts else [now]
    return list(dict.fromkeys(stage for phase in phases for stage in stages(cutover, cutover.goal, phase)))


def words(cutover: Cutover) -> str:
    move = cutover.move
    if cutover.goal is Goal.LISTENER_SET and (leaving := preconditions.predecessor_leaving(move)):
        return f"will move {move.hostname} to {move.app.set_parent}. {leaving.message}."
    if cutover.goal is Goal.LISTENER_SET and (edit := secrets.reshaped(move)):
        return edit
    first = headline(cutover)
    return first and " ".join(filter(None, [first, *(stage.says(cutover) for stage in stages_ahead(cutover))]))


def headline(cutover: Cutover) -> str:
    move, host, listener_set = cutover.move, cutover.move.hostname, cutover.move.app.set_parent
    match cutover.goal, move.phase:
        case _, Phase.ON_INGRESS:
            return ingress.headline(cutover)
        case Goal.PLAINTEXT, _:
            removal = ", and remove its HTTPS listener" if move.old or move.app.set else ""
            return f"will serve {host} without TLS{removal}."
        case Goal.LISTENER_SET, Phase.PLAINTEXT:
            return f"will give {host} TLS again, and then move it to {listener_set}."
        case _, Phase.PLAINTEXT:
            if move.source_listener is None:
                return f"will no longer serve {host}, which has no HTTPS listener to go back to."
            return f"will give {host} TLS again."
        case Goal.LISTENER_SET, Phase.SET_LOST:
            return f"will serve {host} from {listener_set} again."
        case (Goal.LISTENER_SET, Phase.SETTLED) | (Goal.GATEWAY, Phase.NEW | Phase.ON_GATEWAY):
            return ""
        case Goal.GATEWAY, _:
            return f"will move {host} back to {move.source_listener}." if move.source_listener else ""
    if move.source is None:
        return f"will be served at https://{host} by {'' if move.app.holder else 'a new '}{listener_set}."
    routes = ", ".join(map(str, move.routes)) or "no route"
    return f"will move {host} from {move.source_listener} to {listener_set}, with {routes}."
