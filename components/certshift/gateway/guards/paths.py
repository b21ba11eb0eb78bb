"""Routes leave a shared listener one write at a time, and meanwhile those that remain get the others' requests."""

from itertools import permutations

from certshift.gateway.controllers.base import Controller
from certshift.gateway.guards.spec import effect
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.rewrites import matches_of, narrowness, path_of
from certshift.gateway.observe.topology import Route
from certshift.gateway.spec.api import RouteMatch
from certshift.kube.objects import dig
from certshift.planning import Hold


def route_would_be_bypassed(move: Move, controller: Controller) -> Hold | None:
    """The broadest route leaves first, so a later one gets its requests only where their paths interleave."""

    def policies(route: Route) -> list[object]:
        found = move.view.survey.policies_on_route(route.obj)
        return [(kind, effect(move.cluster, controller, kind, policy)) for kind, policy in found]

    for leaving, staying in permutations(move.routes if move.shared else (), 2):
        if narrowness(leaving) > narrowness(staying):
            continue
        caught = (one for one in matches_of(leaving) if any(_is_under(one, other) for other in matches_of(staying)))
        if (match := next(caught, None)) and policies(leaving) and policies(leaving) != policies(staying):
            return Hold(
                "NoSafeOrder",
                f"While {leaving} is off the shared listener, a request for {path_of(match)} could reach {staying}, "
                "whose policies differ",
                f"give {path_of(match)} a route of its own with the same policies, and then take it off {leaving}",
            )
    return None


def _is_under(match: RouteMatch, other: RouteMatch) -> bool:
    path, prefix = path_of(match), path_of(other)
    if "RegularExpression" in (dig(each, "path", "type") for each in (match, other)):
        return True
    return dig(other, "path", "type") != "Exact" and path != prefix and path.startswith(prefix.rstrip("/") + "/")
