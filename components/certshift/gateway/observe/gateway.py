"""One Gateway in one round of planning."""

from dataclasses import dataclass, field
from functools import cached_property

from certshift.gateway.observe.survey import Survey
from certshift.gateway.observe.topology import Listener, Parent, Topology
from certshift.gateway.spec.intents import GatewayIntent
from certshift.gateway.spec.records import GatewayRecord, Mask, SetRecord
from certshift.kube.objects import Obj
from certshift.planning import World

MOST_LISTENERS = 64


@dataclass
class Site:
    """What its apps share, and what they have agreed so far."""

    world: World
    intent: GatewayIntent
    gateway: Obj
    topology: Topology
    survey: Survey
    together: set[str] = field(default_factory=set)
    """Namespaces whose apps switch in the write that admits the namespace, or withdraws it."""
    mask: Mask | None = None
    """Fenced and widened routes would shadow each other, so one form is in use at a time."""
    masking: dict[str, str] = field(default_factory=dict)
    """By route, the app whose turn it is to mask it."""
    certified: dict[tuple[str, str], list[Listener]] = field(default_factory=dict)
    """Listeners by the names in their certificates, once an app has asked."""
    leaving: int = 0
    returning: int = 0

    @cached_property
    def parent(self) -> Parent:
        return Parent.of(self.gateway)

    @cached_property
    def listeners(self) -> list[Listener]:
        return self.topology.listeners[self.parent]

    @cached_property
    def shared_listeners(self) -> list[Listener]:
        return [listener for listener in self.topology.admitted[self.parent] if not listener.exact]

    @cached_property
    def record(self) -> GatewayRecord:
        return GatewayRecord.read(self.gateway) or GatewayRecord()

    @cached_property
    def first_order(self) -> list[str]:
        """The names of the listeners, with those that have left in their old places."""
        names = [listener.name for listener in self.listeners]
        records = [*map(SetRecord.read, self.topology.sets[self.parent]), *self.record.plaintext.values()]
        origins = (record.origin for record in records if record and record.origin)
        for origin in sorted(origins, key=lambda origin: len(origin.after)):
            if origin.listener["name"] not in names:
                earlier = (index for index, name in enumerate(names) if name in origin.after)
                names.insert(max(earlier, default=-1) + 1, origin.listener["name"])
        return names
