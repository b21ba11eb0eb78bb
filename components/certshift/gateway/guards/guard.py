"""All that one kind of policy does for one host."""

from dataclasses import dataclass
from functools import cached_property

from certshift.gateway.controllers.base import Controller
from certshift.gateway.guards.copy import COPY_OF, Copy
from certshift.gateway.guards.spec import effect
from certshift.gateway.observe.move import Move
from certshift.gateway.observe.survey import targets_of, verdicts
from certshift.gateway.observe.topology import Parent, Route
from certshift.gateway.spec.kinds import LISTENER_SET, REFERENCE_GRANT
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.kube.kinds import Kind
from certshift.kube.objects import Condition, Obj, annotations_of, labels_of

TRIAL_ROUTE = "certshift-trial-"


def originals(move: Move) -> list[tuple[Kind, Obj]]:
    """What is aimed at the host's old listener, for as long as that name means this host."""
    return [] if move.name_reused else move.view.survey.scoped_to(move.source_listener)


def own_policies(move: Move) -> list[tuple[Kind, Obj]]:
    """What users have aimed at the set themselves, the strongest first. The set need not exist yet."""
    survey = move.view.survey
    found = survey.policies_on(move.app.set_parent, move.target.name) + survey.on_whole(move.app.set_to_be)
    return [(kind, policy) for kind, policy in found if not _is_copy(policy)]


def _is_copy(policy: Obj) -> bool:
    return COPY_OF in annotations_of(policy) and APP_LABEL in labels_of(policy)


def is_trial(policy: Obj) -> bool:
    """An edit that the controller judges apart: on a route of its own, or on the set, where the copy outranks it."""
    return _is_copy(policy) and any(
        ref["name"].startswith(TRIAL_ROUTE) or (ref.get("kind") == LISTENER_SET.name and "sectionName" not in ref)
        for ref in targets_of(policy)
    )


def guards_of(move: Move, controller: Controller) -> list["Guard"]:
    """One for each kind that reaches the host below the whole Gateway, or did when it was last seen."""
    survey = move.view.survey
    found = [*survey.scoped_to(move.source_listener), *own_policies(move), *survey.made_for(move.app.id)]
    saved = {*move.kept.copied, *move.kept.own}
    kinds = [kind for kind, _ in found] + [kind for kind in survey.policy_kinds.read if kind.resource in saved]
    return [Guard(move, controller, kind) for kind in dict.fromkeys(kinds) if kind != REFERENCE_GRANT]


def refusal(policy: Obj) -> Condition | None:
    return next((each for each in verdicts(policy) if each.false and each.reason != "TargetNotFound"), None)


def is_accepted(policy: Obj, on: Parent | None = None) -> bool:
    return any(each.true for each in verdicts(policy, on))


@dataclass(frozen=True)
class Guard:
    move: Move
    controller: Controller
    kind: Kind

    @cached_property
    def original(self) -> Obj | None:
        return dict(originals(self.move)).get(self.kind)

    @cached_property
    def own(self) -> Obj | None:
        found = (each for kind, each in own_policies(self.move) if kind == self.kind and each is not self.original)
        return next(found, None)

    @cached_property
    def made(self) -> list[Obj]:
        """Also by a stack that has handed the app over."""
        found = self.move.view.survey.made_for(self.move.app.id)
        return [each for kind, each in found if kind == self.kind and _is_copy(each)]

    @cached_property
    def copy(self) -> Obj | None:
        """The oldest, which is the one that counts."""
        return next((each for each in self.made if not is_trial(each)), None)

    @property
    def is_copy_on_listener(self) -> bool:
        """While it is a bridge from one guard to another, it may be aimed at routes."""
        return self.copy is not None and any("sectionName" in ref for ref in targets_of(self.copy))

    @cached_property
    def trial(self) -> Obj | None:
        return next(filter(is_trial, self.made), None)

    @property
    def on_set(self) -> Obj | None:
        """The policy that decides on the set's listener."""
        return self.move.view.governing(self.kind, self.move.target, self.move.app.set_to_be)

    @property
    def at_source(self) -> Obj | None:
        source = self.move.source_listener
        return self.move.view.governing(self.kind, source) if source else None

    @cached_property
    def selects_set(self) -> bool:
        """The original's `targetSelectors` pick the set, so a ReferenceGrant does in place of a copy."""
        survey = self.move.view.survey
        picks = self.original is not None and survey.would_select(self.original, self.move.app.set_to_be)
        return picks and survey.can_target_sets(self.kind) and not self._needs_copy_first()

    def _needs_copy_first(self) -> bool:
        """The grant would put the original in the place of the Gateway's policy at once, with no bridge."""
        now, original = self.on_set, self.original
        if not (self.move.settled and now and original) or now is original or self.own or self.is_copy_on_listener:
            return False
        missed = self.controller.policies.would_be_missed(self.kind, now, original)
        return missed and not Copy(self.move, self.controller, self.kind, original).fault

    @property
    def is_apps_own(self) -> bool:
        return self.kind.name in (self.move.intent.spec.own_policy_kinds or ())

    @property
    def is_replaced(self) -> bool:
        """The stack file lets the app's own policy on the set take the original's place."""
        return self.is_apps_own and self.own is not None and (self.move.settled or self.move.set_lost)

    @cached_property
    def is_on_routes(self) -> bool:
        """The stack file leaves this kind to the app, and each route has one that outranks any listener's."""
        return self.is_apps_own and bool(self.move.routes) and not self.inheriting

    @cached_property
    def inheriting(self) -> list[Route]:
        """The routes for which the listener's policy decides, wholly or in part."""
        nearest = ((route, self.own_on(route)) for route in self.move.routes)
        return [route for route, own in nearest if own is None or own["spec"].get("mergeType")]

    def own_on(self, route: Route) -> Obj | None:
        found = self.move.view.survey.on_whole(route.obj)
        return next((each for kind, each in found if kind == self.kind and not _is_copy(each)), None)

    @property
    def heir(self) -> Obj | None:
        """The policy that is to take the copy's place."""
        return self.own if self.is_replaced else self.original if self.selects_set else None

    @property
    def is_heir_ready(self) -> bool:
        """The controller has taken it in. One on the copy's own section is in conflict with it until the copy goes."""
        said = verdicts(self.heir, self.move.app.set_parent) if self.heir else []
        return any(each.true or (self.is_replaced and each.reason == "Conflicted") for each in said)

    @cached_property
    def wanted(self) -> Copy | None:
        """A copy that is gone is not made again over a policy of the app's own, which it would outrank."""
        if self.original is None or self.selects_set or self.is_replaced or (self.own and not self.copy):
            return None
        return Copy(self.move, self.controller, self.kind, self.original)

    @property
    def fault(self) -> str:
        """Why the original cannot be made to apply on the set."""
        if self.original is None or self.is_replaced:
            return ""
        if not self.move.view.survey.can_target_sets(self.kind):
            return f"the installed {self.kind.name} CRD cannot target a ListenerSet"
        return self.wanted.fault if self.wanted else ""

    def effect(self, policy: Obj | None) -> Obj:
        return effect(self.move.cluster, self.controller, self.kind, policy)

    def differ(self, one: Obj | None, other: Obj | None) -> bool:
        return one is not other and self.effect(one) != self.effect(other)
