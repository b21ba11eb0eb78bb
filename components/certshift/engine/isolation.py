"""An object that cannot be read holds the entries that need it, and no others."""

from collections.abc import Iterable
from dataclasses import replace

from certshift.errors import UnreadableError
from certshift.planning import Decision, Planner, Subject, World
from certshift.planning.steps import unreadable


def isolated(subject: Subject) -> Planner:
    """The subject's `converge`. After such a fault it asks for each entry alone, to find those that it touches."""

    def converge(world: World) -> Iterable[Decision]:
        try:
            return list(subject.converge(world))
        except UnreadableError:
            pass
        others = [intent for intent in world.intents if not isinstance(intent, subject.intents)]
        decisions: list[Decision] = []
        for intent in (intent for intent in world.intents if isinstance(intent, subject.intents)):
            try:
                decisions += list(subject.converge(replace(world, intents=[*others, intent])))
            except UnreadableError as error:
                decisions.append(Decision(intent.entry, unreadable(error)))
        return decisions

    return converge
