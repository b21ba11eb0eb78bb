"""The `valkey` section, as the loop and `certshift status` see it."""

from collections.abc import Iterable, Iterator

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, SECRET, STATEFUL_SET
from certshift.kube.objects import name_of
from certshift.pki.certificates import reissue_need
from certshift.pki.issuers import issuer_needs
from certshift.planning import READ, WRITE, Hold, Need, Subject, World
from certshift.planning.inventory import Item, Kept
from certshift.probes.reach import Endpoint
from certshift.probes.served import ServedAt
from certshift.valkey.kinds import PORT
from certshift.valkey.model import ValkeyIntent
from certshift.valkey.planner import converge
from certshift.valkey.removal import put_back, remove
from certshift.valkey.rotation import rotation_step
from certshift.valkey.view import observe


def needs(intent: ValkeyIntent, world: World) -> Iterable[Need]:
    namespace = intent.namespace
    yield from intent.target.needs
    yield Need(SECRET, WRITE, namespace)
    theirs = world.cluster.can_list(intent.kind, namespace) and intent.target.other_writer(world)
    if intent.spec.allow_data_loss or intent.spec.allow_disruption or intent.spec.bridge_roots or theirs:
        yield Need(CONFIG_MAP, WRITE, namespace)
    yield from (Need(kind, READ, namespace) for kind in (POD, STATEFUL_SET, DEPLOYMENT))
    yield from (Need(SECRET, READ, source.namespace) for source in intent.sources.values() if source.namespace)
    for issuer in intent.issuers.values():
        yield from (Need(CERTIFICATE, WRITE, namespace), *issuer_needs(issuer, namespace, world))
        if issuer.made_by:
            yield reissue_need(namespace)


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


SUBJECT = Subject((ValkeyIntent,), needs, inventory, converge, put_back, remove, rotation_step=rotation_step)
