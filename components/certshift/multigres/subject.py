"""The `multigres` section, as the loop and `certshift status` see it."""

from collections.abc import Iterable, Iterator, Sequence

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER
from certshift.kube.kinds import CRD, DEPLOYMENT, POD, SECRET
from certshift.kube.objects import name_of
from certshift.multigres import kinds
from certshift.multigres.issuer import find_alias
from certshift.multigres.kinds import MULTIGRES_CLUSTER, SHARD
from certshift.multigres.model import MultigresIntent
from certshift.multigres.planner import converge, remove
from certshift.multigres.rotation import rotation_step
from certshift.multigres.view import View, has_internal_tls
from certshift.pki.certificates import reissue_need
from certshift.planning import READ, WRITE, Intent, Need, Subject, World
from certshift.planning.inventory import Item, Kept
from certshift.planning.marks import Marked
from certshift.planning.workloads import is_ready
from certshift.probes.reach import Endpoint
from certshift.probes.served import ServedAt


def needs(intent: MultigresIntent, world: World) -> Iterable[Need]:
    namespace = intent.spec.namespace
    alias = world.cluster.can_list(CRD, None, MULTIGRES_CLUSTER.resource) and intent.needs_alias(world)
    yield from (Need(CLUSTER_ISSUER, WRITE if alias else READ), reissue_need(namespace))
    yield from (*intent.target.needs, *View(intent, world).disruption.needs)
    yield from (Need(kind, READ, namespace) for kind in (SHARD, CERTIFICATE, SECRET))
    yield from (Need(POD, (*READ, "patch", "delete"), namespace), Need(DEPLOYMENT, (*READ, "patch"), namespace))
    if alias:
        yield Need(CERTIFICATE, READ)


def inventory(world: World) -> Iterator[Item]:
    for intent in world.wanted(MultigresIntent):
        view, settings = View(intent, world), intent.spec.probe
        enabled = has_internal_tls(view.live)
        pods = [""] if settings.address else [name_of(pod) for pod in view.poolers if is_ready(pod)]
        for component in (*kinds.SERVERS, kinds.OPERATOR) if enabled else ():
            name, pooler = view.identity(component), component == kinds.POOLER
            endpoints = [Endpoint(settings, view.namespace, kinds.POOLER_PORT, pod) for pod in pods if pooler]
            servers = [ServedAt(endpoint, name) for endpoint in endpoints]
            unseen = "no ready pooler was found" if pooler else "only the poolers are called"
            yield Kept(intent.entry, component, view.namespace, name, servers=servers, unseen=unseen)
        if view.live and view.public_name:
            secret, unseen = kinds.PUBLIC_SECRET, "only the poolers are called"
            yield Kept(intent.entry, "public", view.namespace, secret, in_use=False, unseen=unseen)


def marked(intents: Sequence[Intent], world: World) -> Iterator[Marked]:
    """The alias goes with any entry that uses it. To those that stay it is then a ClusterIssuer like any other."""
    for intent in intents:
        if isinstance(intent, MultigresIntent) and intent.needs_alias(world) and (alias := find_alias(world)):
            yield Marked(intent.entry, CLUSTER_ISSUER, alias)


SUBJECT = Subject(
    (MultigresIntent,), needs, inventory, converge, remove=remove, rotation_step=rotation_step, marked=marked
)
