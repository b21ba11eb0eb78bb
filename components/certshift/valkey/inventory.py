"""The certificates in a Valkey object's slots, and those issued for them, for `certshift status`."""

from collections.abc import Iterator

from certshift.kube.objects import name_of
from certshift.planning import Hold, World
from certshift.planning.inventory import Item, Kept
from certshift.probes.reach import Endpoint
from certshift.probes.served import ServedAt
from certshift.valkey.kinds import PORT
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.observed import observe


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(ValkeyIntent):
        seen, namespace, settings = observe(intent, world), intent.namespace, intent.spec.probe
        if isinstance(seen, Hold):
            continue
        pods = [""] if settings.address else [name_of(pod) for pod in seen.ready_pods]
        for slot, secret in seen.names.items():
            name = intent.server_name(seen.spec)
            servers = [ServedAt(Endpoint(settings, namespace, PORT, pod), name) for pod in pods if slot == "server"]
            unseen = "no ready pod was found" if slot == "server" else "no server presents it"
            has_key = slot != "serverCA"
            yield Kept(intent.entry, slot, namespace, secret, has_key=has_key, servers=servers, unseen=unseen)
        for slot, source in intent.sources.items():
            place = source.namespace or namespace, source.secret_name or intent.certificate_name(slot)
            yield Kept(intent.entry, f"source of {slot}", *place, in_use=False, has_key=slot != "serverCA")
