"""A Gateway that the stack makes."""

from certshift.gateway.observe.gateway import GatewayView
from certshift.gateway.spec import manifests
from certshift.gateway.spec.intents import GatewayIntent
from certshift.gateway.spec.kinds import GATEWAY
from certshift.gateway.spec.records import GatewayRecord, SetRecord
from certshift.gateway.steps.edits import record_change
from certshift.kube.kinds import NAMESPACE
from certshift.kube.objects import contains
from certshift.kube.writes import Delete, ensure
from certshift.planning import Act, Hold, World
from certshift.planning.records import is_ours, name_taken, owned_labels


def make(intent: GatewayIntent, view: GatewayView | None, world: World) -> Act | Hold | None:
    """Listeners that others have added stay, and so does the absence of one whose app has moved to a set."""
    spec = intent.spec
    if spec.create is None:
        return None
    if world.cluster.get(NAMESPACE, None, spec.namespace) is None:
        return Hold("NamespaceNotFound", f"Namespace {spec.namespace} does not exist", "create it")
    if view and (taken := name_taken(view.gateway, world.stack)):
        return taken
    wanted = manifests.gateway(spec, owned_labels(world.stack))
    declared = {listener["name"]: listener for listener in spec.create.listeners}
    record = view.record if view else GatewayRecord()
    if view:
        for each_set in view.topology.sets[view.parent]:
            SetRecord.read(each_set)  # Raises if it is damaged, as its listener would otherwise be put back.
        away = {origin.listener["name"] for origin in view.origins if not origin.shared}
        live = {each.name: each.spec for each in view.listeners}
        kept = {name: each for name, each in live.items() if name in declared or name not in record.declared_listeners}
        changed = {name: each for name, each in declared.items() if not contains(live.get(name), each)}
        changed = {name: each for name, each in changed.items() if name not in away and name not in record.drains}
        wanted["spec"]["listeners"] = list((kept | changed).values())
    wanted["metadata"] |= record_change(record.model_copy(update={"declared_listeners": tuple(declared)}))
    writes = ensure(GATEWAY, view.gateway if view else None, wanted)
    return (
        Act("GatewayWritten", f"{'updated' if view else 'made'} Gateway {intent.identity}", writes) if writes else None
    )


def delete(view: GatewayView) -> Act | Hold | None:
    if not is_ours(view.gateway, view.world.stack) or view.intent.spec.create is None:
        return None
    hold = view.world.deletion_hold(view.intent.entry, str(view.parent))
    return hold or Act("GatewayDeleted", f"deleted {view.parent}", [Delete(GATEWAY, view.gateway)])
