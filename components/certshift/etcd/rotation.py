"""An `etcd` entry's part in a private CA's rotation."""

from certshift.etcd.certificates import read_authority
from certshift.etcd.find import find
from certshift.etcd.model import EtcdIntent
from certshift.kube.objects import describe
from certshift.pki import authority as private_ca
from certshift.pki.authority import follow_signer
from certshift.planning import Hold, Pending, World


def rotation_step(intent: EtcdIntent, ca: private_ca.Authority, world: World) -> private_ca.Loaded | Pending:
    """A new intermediate under the same root is followed. Neither etcd's trust nor the control plane's can widen."""
    refusal = Hold(
        "CARotationRefused",
        f"The etcd of the Cluster {intent.identity} trusts the present CA alone, and Cluster API cannot change that",
        "set the generation back, and give etcd a CA of its own",
    )
    if ca.root_changes and ca.phase == "widen":
        return refusal
    found = find(intent, world)
    if isinstance(found, Hold):
        return found
    authority = read_authority(found, world.now)
    if isinstance(authority, Hold):
        return authority
    if ca.signer is None or not authority.vouches_for([ca.signer], world.now):
        return refusal
    step = follow_signer(found.certificate, ca, intent.entry, world) if found.certificate else None
    if step and (stopped := found.deleting or found.paused_cluster):
        state, reason = ("being deleted", "ClusterDeleting") if found.deleting else ("paused", "ClusterPaused")
        return Hold(
            reason, f"{describe(stopped)} is {state}, so its certificate is not reissued", "wait until that is over"
        )
    return step or private_ca.Loaded(probed=False)
