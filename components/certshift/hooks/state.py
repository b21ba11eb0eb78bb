"""Reading the properties that Pulumi stores: which entries have left, and whose job it is to remove them."""

import json
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from certshift.engine.subjects import decode
from certshift.values import Model

Props = dict[str, Any]
Entries = dict[str, str]
"""By `SECTION/IDENTITY`, an intent as JSON."""


class ComponentOptions(Model):
    """What the providers must know of a component's resource options."""

    retain: bool = False
    protect: bool = False
    uses: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


@cache
def name_of(identity: str, text: str) -> str:
    """Of the component that would declare it."""
    return str(decode({identity: text})[0].declared_as)


def components_of(props: Props) -> dict[str, ComponentOptions]:
    return {name: ComponentOptions.model_validate_json(text) for name, text in props.get("components", {}).items()}


def secrets_in(*several: Props) -> set[str]:
    lists = (props.get(key) for props in several for key in ("entries", "uses", "dropped"))
    texts = (text for found in lists if isinstance(found, dict) for text in found.values() if '"hidden"' in text)
    return {secret for text in texts for secret in json.loads(text).get("hidden", ())}


def without(entries: Entries, identities: Collection[str]) -> Entries:
    return {identity: text for identity, text in entries.items() if identity not in identities}


def ledgers_own(props: Props) -> Entries:
    """The entries that have no resource of their own."""
    components = props.get("components", {})
    return {key: text for key, text in props.get("entries", {}).items() if name_of(key, text) not in components}


def _absent(olds: Props, news: Props) -> Entries:
    """An entry that a preview cannot know yet, or that has joined another rollout, has not left."""
    wanted = news.get("entries", {})
    here = {name_of(*each) for each in wanted.items()} if "elsewhere" in news else set()
    staying = {*news.get("unknown", ()), *(name for name in news.get("elsewhere", ()) if name not in here)}
    return {
        key: text for key, text in without(olds.get("entries", {}), wanted).items() if name_of(key, text) not in staying
    }


def just_dropped(olds: Props, news: Props) -> Entries:
    """What this run takes off the cluster before it goes on.

    A component's entry waits for the engine's delete, unless it stands in the way of one that has its name or claim.
    """
    absent, options = _absent(olds, news), components_of(olds)
    wanted = decode(news.get("entries", {})) if absent and options else []
    taken = {each for intent in wanted for each in (intent.declared_as, (intent.section, intent.claim))}
    replaced = {
        str(intent.declared_as)
        for intent in decode(absent if wanted else {})
        if intent.section != "issuers" and {intent.declared_as, (intent.section, intent.claim)} & taken
    }
    # An app cannot go back without its Gateway's entry.
    replaced |= {
        used for name in replaced & options.keys() for used in options[name].uses if used.startswith("gateways.")
    }
    # A component that has only lost a part, such as one of its hosts, is not deleted.
    edited = {name_of(*each) for each in without(olds.get("entries", {}), absent).items()} if wanted else set()
    kept = {name for name, given in options.items() if given.retain or given.protect or name not in replaced} - edited
    return {identity: text for identity, text in absent.items() if name_of(identity, text) not in kept}


def parting(olds: Props, news: Props) -> Entries:
    """The components' entries that the engine will delete at the end of this run."""
    options = components_of(olds)
    leaving = {name for name, given in options.items() if not given.retain}
    return {key: text for key, text in _absent(olds, news).items() if name_of(key, text) in leaving}


def turns(olds: Props, news: Props) -> Iterator[Entries]:
    """The entries of each run that `depends_on` between them calls for.

    An edited entry is left out until its turn. Its old form could undo what a killed run has done.
    """
    options, wanted, before = components_of(news), news.get("entries", {}), olds.get("entries", {})

    @cache
    def turn(name: str) -> int:
        given = options.get(name, ComponentOptions())
        return max([0, *map(turn, given.uses), *(turn(each) + 1 for each in given.after)])

    for now in range(max(map(turn, options), default=0)):
        edited = {key: name_of(key, text) for key, text in wanted.items() if before.get(key) != text}
        waiting = {name for name in edited.values() if turn(name) > now}
        # A CA is not rotated while one of its users is out of sight.
        issuers = {used for name in waiting for used in options[name].uses if used.startswith("issuers.")}
        if waiting:
            yield without(
                wanted,
                [key for key, name in edited.items() if name in (waiting | issuers if key in before else waiting)],
            )
    yield wanted
