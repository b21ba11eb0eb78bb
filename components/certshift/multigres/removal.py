"""An entry that leaves the stack. mTLS stays on: only `internalTLS: false` turns it off."""

from collections.abc import Iterator

from certshift.certs.kinds import CLUSTER_ISSUER
from certshift.kube.objects import is_deleting
from certshift.kube.writes import Delete
from certshift.multigres import issuer, kinds
from certshift.multigres.model import MultigresIntent
from certshift.multigres.view import View, has_internal_tls
from certshift.pki.consumers import certificates_of
from certshift.planning import Act, Decision, Pending, World
from certshift.planning.records import is_ours


def remove(world: World) -> Iterator[Decision]:
    for intent in world.dropped(MultigresIntent):
        view = View(intent, world)
        yield Decision(intent.entry, _next_deletion(view) or view.removed)


def _next_deletion(view: View) -> Pending | None:
    world, live, alias = view.world, view.live, issuer.find_alias(view.world)
    if live and is_ours(live, world.stack) and not is_deleting(live):
        deletion = Act("DeletingCluster", f"Deleting {view}", [Delete(kinds.MULTIGRES_CLUSTER, live)])
        return world.deletion_hold(view.intent.entry, f"{view} and its databases") or deletion
    if (
        alias is None
        or has_internal_tls(live)
        or any(each.needs_alias(world) for each in world.wanted(MultigresIntent))
    ):
        return None
    going = set() if live else {(view.namespace, name) for name in view.secrets}
    users = certificates_of(kinds.DEFAULT_ISSUER, world)
    if any((user["metadata"]["namespace"], user["metadata"]["name"]) not in going for user in users):
        return None
    return Act("DeletingAlias", f"Deleting ClusterIssuer {kinds.DEFAULT_ISSUER}", [Delete(CLUSTER_ISSUER, alias)])
