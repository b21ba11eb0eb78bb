"""A Gateway that the stack makes."""

from certshift.gateway.observe.gateway import Site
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


def make(intent: GatewayIntent, site: Site | None, world: World) -> Act | Hold | None:
    """Listeners that others have added stay, and so does the absence of one whose app has moved to a set."""
    spec = intent.spec
    if spec.create is None:
        return None
    if world.cluster.get(NAMESPACE, None, spec.namespace) is None:
        return Hold("NamespaceNotFound", f"Namespace {spec.namespace} does not exist", "create it")
    if site and (taken := name_taken(site.gateway, world.stack)):
        return taken
    wanted = manifests.gateway(spec, owned_labels(world.stack))
    declared = {listener["name"]: listener for listener in spec.create.listeners}
    record = site.record if site else GatewayRecord()
    if site:
        records = [SetRecord.read(each) for each in site.topology.sets[site.parent]]
        origins = [each.origin for each in (*records, *record.plaintext.values()) if each and each.origin]
        away = {origin.listener["name"] for origin in origins if not origin.shared}
        live = {each.name: each.spec for each in site.listeners}
        kept = {name: each for name, each in live.items() if name in declared or name not in record.declared_listeners}
        changed = {name: each for name, each in declared.items() if not contains(live.get(name), each)}
        changed = {name: each for name, each in changed.items() if name not in away and name not in record.drains}
        wanted["spec"]["listeners"] = list((kept | changed).values())
    wanted["metadata"] |= record_change(record.model_copy(update={"declared_listeners": tuple(declared)}))
    writes = ensure(GATEWAY, site.gateway if site else None, wanted)
    return (
        Act("GatewayWritten", f"{'updated' if site else 'made'} Gateway {intent.identity}", writes) if writes else None
    )


def delete(site: Site) -> Act | Hold | None:
    if not is_ours(site.gateway, site.world.stack) or site.intent.spec.create is None:
        return None
    hold = site.world.deletion_hold(site.intent.entry, str(site.parent))
    return hold or Act("GatewayDeleted", f"deleted {site.parent}", [Delete(GATEWAY, site.gateway)])
