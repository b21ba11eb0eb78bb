"""One Gateway in one round of planning."""

from dataclasses import dataclass
from functools import cached_property

from certshift.gateway.observe.survey import Survey
from certshift.gateway.observe.topology import Listener, Parent, Topology
from certshift.gateway.spec.intents import GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY_CLASS, LISTENER_SET
from certshift.gateway.spec.manifests import DRAIN_LABEL
from certshift.gateway.spec.records import GatewayRecord, Origin, Plaintext, SetRecord, records_on
from certshift.kube.kinds import TLS_SECRET, Kind
from certshift.kube.objects import Condition, Obj, condition, dig, labels_of
from certshift.planning import World
from certshift.values import split_address

MOST_LISTENERS = 64
_NO_CERTIFICATE = ("InvalidCertificateRef", "RefNotPermitted")


def listener_condition(owner: Obj, name: str, type_: str) -> Condition | None:
    status = next((each for each in dig(owner, "status", "listeners") or [] if each["name"] == name), None)
    return condition(owner, type_, status) if status else None


def published_addresses(gateway: Obj | None) -> list[str]:
    return [each["value"] for each in dig(gateway, "status", "addresses") or []]


def probe_addresses(intent: GatewayIntent, gateway: Obj | None) -> list[tuple[str, int | None]]:
    """Where real requests go. With no port, to the listener's."""
    if given := intent.spec.probe.address:
        return [split_address(given)]
    return [(address, None) for address in dict.fromkeys(published_addresses(gateway))]


@dataclass(frozen=True)
class GatewayView:
    world: World
    intent: GatewayIntent
    gateway: Obj
    topology: Topology
    survey: Survey

    @cached_property
    def parent(self) -> Parent:
        return Parent.of(self.gateway)

    @cached_property
    def gateway_class(self) -> Obj | None:
        """None if it is missing or may not be read."""
        cluster, name = self.world.cluster, self.gateway["spec"].get("gatewayClassName", "")
        return cluster.get(GATEWAY_CLASS, None, name) if cluster.can_list(GATEWAY_CLASS) else None

    @cached_property
    def controller_name(self) -> str:
        """From the class, or else from what the controller wrote on the Gateway's routes. Empty if it is unknown."""
        if self.gateway_class:
            return str(self.gateway_class["spec"]["controllerName"])
        said = ((route, each) for route in self.topology.routes for each in dig(route.obj, "status", "parents") or [])
        ours = (each for route, each in said if Parent.named_by(each["parentRef"], route.namespace) == self.parent)
        return next((each.get("controllerName", "") for each in ours), "")

    @cached_property
    def listeners(self) -> list[Listener]:
        return self.topology.listeners[self.parent]

    @cached_property
    def shared_listeners(self) -> list[Listener]:
        return [listener for listener in self.topology.admitted[self.parent] if not listener.exact]

    def on_port(self, port: int) -> list[Listener]:
        """In order of precedence: the Gateway's own, and then its sets' by age."""
        return self._by_port.get(port, [])

    @cached_property
    def _by_port(self) -> dict[int, list[Listener]]:
        sets = self.topology.sets[self.parent]
        born = {Parent.of(each): (each["metadata"].get("creationTimestamp", ""), *Parent.of(each)) for each in sets}
        found: dict[int, list[Listener]] = {}
        for listener in sorted(self.topology.admitted[self.parent], key=lambda each: born.get(each.parent, ())):
            found.setdefault(listener.port, []).append(listener)
        return found

    def lacks_certificate(self, listener: Listener) -> bool:
        """Its Secrets are gone, which shows before any status does, or the controller cannot use them."""
        cluster = self.world.cluster
        if listener.secrets and not any(cluster.get(TLS_SECRET, *place) for place in listener.secrets):
            return True
        owner = self.topology.gateways.get(listener.parent) or cluster.get(LISTENER_SET, *listener.parent[1:]) or {}
        refs = listener_condition(owner, listener.name, "ResolvedRefs")
        return refs is not None and refs.reason in _NO_CERTIFICATE

    def is_on_copies(self, name: str) -> bool:
        """Whether a drain has the listener. Not before its commit has arrived, nor once it is pointed elsewhere."""
        listener = next((each for each in self.listeners if each.name == name), None)
        drain = self.record.drains.get(name)
        if listener is None or drain is None or listener.spec["tls"]["certificateRefs"] == drain.certificate_refs:
            return False
        copies = (self.world.cluster.get(TLS_SECRET, *place) for place in listener.secrets)
        return all(copy is None or DRAIN_LABEL in labels_of(copy) for copy in copies)

    def governing(self, kind: Kind, listener: Listener, listener_set: Obj | None = None) -> Obj | None:
        """The policy of a kind that decides for a listener: the nearest, and of those the oldest."""
        scopes = [self.survey.policies_on(listener.parent, listener.name)]
        if listener.parent != self.parent:
            owner = listener_set or self.world.cluster.get(LISTENER_SET, *listener.parent[1:])
            scopes.append(self.survey.on_whole(owner) if owner else [])
        return next((policy for scope in (*scopes, self.policies) for each, policy in scope if each == kind), None)

    @cached_property
    def policies(self) -> list[tuple[Kind, Obj]]:
        """Those on the whole Gateway."""
        return self.survey.on_whole(self.gateway)

    @cached_property
    def _set_records(self) -> list[SetRecord]:
        return [record for each in self.topology.sets[self.parent] for record in records_on(each)]

    @property
    def origins(self) -> list[Origin]:
        """Of the hosts that have a set, or `tls: disabled`."""
        records: list[SetRecord | Plaintext] = [*self._set_records, *self.record.plaintext.values()]
        return [record.origin for record in records if record.origin]

    @cached_property
    def former_listeners(self) -> dict[str, list[SetRecord]]:
        """By the name of a listener that has left, the records of the sets that came from it."""
        found: dict[str, list[SetRecord]] = {}
        for record in self._set_records:
            if record.origin and not record.origin.shared:
                found.setdefault(record.origin.listener["name"], []).append(record)
        return found

    @cached_property
    def record(self) -> GatewayRecord:
        return GatewayRecord.read(self.gateway) or GatewayRecord()

    @cached_property
    def first_order(self) -> list[str]:
        """The names of the listeners, with those that have left in their old places."""
        names = [listener.name for listener in self.listeners]
        for origin in sorted(self.origins, key=lambda origin: len(origin.after)):
            if origin.listener["name"] not in names:
                earlier = (index for index, name in enumerate(names) if name in origin.after)
                names.insert(max(earlier, default=-1) + 1, origin.listener["name"])
        return names
