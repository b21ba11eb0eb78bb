"""The certificates that multigres-operator makes, for `certshift status`."""

from collections.abc import Iterator

from certshift.kube.objects import name_of
from certshift.multigres import kinds
from certshift.multigres.model import MultigresIntent
from certshift.multigres.view import View, has_internal_tls
from certshift.planning import World
from certshift.planning.inventory import Item, Kept
from certshift.planning.workloads import is_ready
from certshift.probes.reach import Endpoint
from certshift.probes.served import ServedAt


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
