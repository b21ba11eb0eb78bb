"""Routes that several hosts change in one commit.

Changes to a route's parents add up. A rewrite is the same whichever host asks for it, so hosts that ask together share
it, and it is undone only once none of them needs it. A host that comes later waits until then.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from certshift.gateway.observe.move import Move
from certshift.gateway.observe.topology import Route
from certshift.gateway.schedule.apps import Plan
from certshift.gateway.spec.api import ParentRef
from certshift.gateway.spec.records import Rewrite
from certshift.kube.objects import Obj, describe
from certshift.kube.writes import Patch
from certshift.planning import Act, Commit
from certshift.planning.commits import both, by_commit
from certshift.planning.targets import merged


class _Ask(NamedTuple):
    plan: Plan
    change: Patch
    before: Route
    after: Route

    @property
    def added(self) -> list[ParentRef]:
        """The parents that it needs while the route is rewritten."""
        record = self.after.record
        return (
            record.masked_parents if record else [ref for ref in self.after.parents if ref not in self.before.parents]
        )


def commits_of(plans: Sequence[Plan]) -> dict[Move, Commit | str]:
    """For each app whose commit is not as it asked, what is left of it, or why it must wait."""
    by_route, found = defaultdict[str, list[_Ask]](list), dict[Move, Commit | str]()
    for plan in plans:
        changes = plan.decision.step.changes if isinstance(plan.decision.step, Commit) else ()
        asks = [_Ask(plan, each, Route(each.obj), Route(merged(each.obj, each.changes))) for each in changes]
        if taken := next((each for each in asks if not _can_join(each, by_route[each.before.key])), None):
            found[plan.move] = f"{taken.before} is in the move of another host"
        else:
            for each in asks:
                by_route[each.before.key].append(each)
    shared = {key: _as_one(asks) for key, asks in by_route.items() if asks and _is_shared(asks)}
    for plan in (each for each in plans if each.move not in found):
        step = plan.decision.step
        if isinstance(step, Commit) and (
            keys := [key for each in step.changes if (key := describe(each.obj)) in shared]
        ):
            left = list(filter(None, (shared.get(describe(each.obj), each) for each in step.changes)))
            joint = replace(step, changes=left, message=by_commit(Act(step.reason, "", left)).message)
            found[plan.move] = joint if left else f"{keys[0]} is in the move of another host too"
    return found


def _can_join(ask: _Ask, others: Sequence[_Ask]) -> bool:
    asks = [*others, ask]
    if not others or ask.before.record or not _forms(asks):
        return True
    # Two hosts that each had only some of their routes could wait for one another.
    whole = all(each.plan.whole for each in asks)
    pinned = all(each.after.record or all("sectionName" in ref for ref in each.added) for each in asks)
    return whole and pinned and len(_forms(asks)) == 1


def _forms(asks: Sequence[_Ask]) -> set[Rewrite]:
    return {each.after.record.mask for each in asks if each.after.record}


def _is_shared(asks: Sequence[_Ask]) -> bool:
    record = asks[0].before.record
    return bool(record.guests if record else len(asks) > 1 and _forms(asks))


def _as_one(asks: Sequence[_Ask]) -> Patch | None:
    """None while a host that has not asked relies on the route's present form."""
    route, live, forms = asks[0].before, asks[0].before.record, _forms(asks)
    asking = {each.plan.move.app.id: each.plan.move.hostname for each in asks}
    if len(forms) > 1 or (live and live.hosts.keys() - asking.keys() and forms != {live.mask}):
        return None
    rewriting = [each for each in asks if each.after.record]
    # While one host still needs the rewrite, those that would undo it wait.
    taken = rewriting if live and rewriting else asks
    lead, parents = (rewriting or asks)[0], reduce(partial(both, route.parents), (each.after.parents for each in taken))
    if lead.after.record is None:
        return replace(lead.change, changes=_with_parents(lead.change, parents))
    kept = [ref for ref in route.live_parents if live and ref in live.masked_parents]
    masked = reduce(partial(both, []), (each.added for each in (*rewriting, *taken)), kept)
    (app, hostname), *guests = ((live.hosts if live else {}) | asking).items()
    update = {"app": app, "hostname": hostname, "guests": dict(guests), "parents": parents, "masked_parents": masked}
    note = {"metadata": {"annotations": lead.after.record.model_copy(update=update).annotations(route.obj)}}
    return replace(lead.change, changes=_with_parents(lead.change, masked) | note)


def _with_parents(change: Patch, parents: list[ParentRef]) -> Obj:
    return change.changes | {"spec": change.changes["spec"] | {"parentRefs": parents}}
