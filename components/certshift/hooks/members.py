"""What a rollout knows of each entry that a program declares."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi import dynamic

from certshift.hooks.inputs import Inputs, RefusedError, later
from certshift.hooks.internals import children_of, program_is_idle
from certshift.planning import Entry, Intent

_IDLE_SECONDS = 0.5
_PREREQUISITES = ("issuers", "gateways")


class EntryResource(dynamic.Resource, module="certshift", name="Entry"):
    """A component's place in the engine. It is made before the first write, and only its delete removes the entry."""

    def __init__(
        self, provider: dynamic.ResourceProvider, member: "Member", props: dict[str, Any], opts: pulumi.ResourceOptions
    ) -> None:
        self.member = member
        super().__init__(provider, member.entry.name, props, opts)

    @property
    def registered(self) -> pulumi.Output[str]:
        return super().urn

    @property
    def urn(self) -> pulumi.Output[str]:
        """Pulumi waits for this on behalf of whatever depends on the component, so it comes once the run is over."""
        self.member.is_awaited = True
        return later(self.member.applied, lambda applied: self.registered if applied else "")


@dataclass(frozen=True)
class Declared:
    intent: Intent | None
    """None while a preview cannot know it."""
    inputs: Inputs


@dataclass(eq=False)
class Member:
    entry: Entry
    rollout: object
    uses: list["Member"]
    """Its gateway and its issuer."""
    retained: bool
    protected: bool
    applied: asyncio.Future[bool] = field(default_factory=lambda: asyncio.get_event_loop().create_future())
    """False lets what depends on it go on without it."""
    is_awaited: bool = False
    after: set["Member"] = field(default_factory=set)
    """Those of the same rollout that it depends on."""
    declared: asyncio.Future[Declared] = field(init=False)
    ready: asyncio.Future[list[pulumi.Resource]] = field(init=False)
    """What it depends on, once all of that exists."""
    resource: EntryResource = field(init=False)

    def let_go(self, *, applied: bool) -> None:
        if not self.applied.done():
            self.applied.set_result(applied)


def leaves_of(resources: Iterable[pulumi.Resource]) -> Iterator[pulumi.Resource]:
    """The resources that depending on these comes to."""
    for resource in resources:
        children = children_of(resource)
        yield from leaves_of(children) if children else (resource,)


async def break_circles(waiting: dict[asyncio.Future[Any], list[Member]], stuck: asyncio.Future[None]) -> None:
    """Notice that rollouts wait for something that waits for them, which would otherwise hang the program."""
    was_idle = False
    while pending := [future for future in waiting if not future.done()]:
        await asyncio.wait(pending, timeout=_IDLE_SECONDS)
        was_idle, was_idle_before = program_is_idle(), was_idle
        members = (member for future in waiting if not future.done() for member in waiting[future])
        awaited = [member for member in members if member.is_awaited and not member.applied.done()]
        if not (was_idle and was_idle_before):
            continue
        was_idle = False
        # The run itself puts these before the entries that use them, which is what such a dependency is usually for.
        if early := [member for member in awaited if member.entry.section in _PREREQUISITES]:
            for member in early:
                pulumi.log.warn(
                    f"What depends on {member.entry} does not wait for it, because another entry of its rollout waits "
                    "for that in turn. To have it wait, give the later components a Rollout of their own."
                )
                member.let_go(applied=False)
        else:
            names = ", ".join(str(member.entry) for member in awaited) or "one of its own entries"
            stuck.set_exception(
                RefusedError(
                    f"A rollout waits for something that waits for {names}. All entries of a rollout are applied "
                    "together, so give the later components a Rollout of their own."
                )
            )
            return
