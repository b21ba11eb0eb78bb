"""What the pod of a ValkeyNode needs, where no cluster's controller makes it."""

from certshift.kube.kinds import SECRET
from certshift.kube.objects import Obj, describe, dig, is_deleting, labels_of
from certshift.kube.writes import Create, manifest
from certshift.planning import Act, Hold
from certshift.planning.records import deletion, is_ours, owned_labels
from certshift.valkey.kinds import CLUSTER_LABEL, VALKEY_NODE
from certshift.valkey.view import ValkeyView

PASSWORDS = "internal--system-passwords"
"""From v0.3.0 a pod waits for `internal-CLUSTER-system-passwords`, even if its node belongs to no cluster."""
_KEY = "_replication"


def provide_passwords(seen: ValkeyView) -> Act | Hold | None:
    """The password is the one that the server would give its primary. It has none, so that is empty."""
    if seen.intent.is_cluster or seen.intent.spec.spec is None:
        return None
    if secret := seen.secret(PASSWORDS):
        if _KEY in (dig(secret, "data") or {}):
            return None
        cause = f"The pod of {seen} needs the key {_KEY} of {describe(secret)}, which lacks it"
        return Hold("SecretInTheWay", cause, "add the key, which may be empty")
    made = manifest(SECRET, seen.namespace, PASSWORDS, {"labels": owned_labels(seen.world.stack)}, data={_KEY: ""})
    return Act("MakingSecret", f"Making {describe(made)}, which the pod of {seen} waits for", [Create(SECRET, made)])


def remove_passwords(seen: ValkeyView) -> Act | None:
    """All the standalone nodes of a namespace share the Secret."""
    secret = None if seen.intent.is_cluster else seen.secret(PASSWORDS)
    if secret is None or not is_ours(secret, seen.world.stack):
        return None
    if any(map(_is_standalone, seen.world.cluster.list(VALKEY_NODE, seen.namespace))):
        return None
    return deletion("DeletingUnused", SECRET, [secret], ", which nothing uses")


def _is_standalone(node: Obj) -> bool:
    return CLUSTER_LABEL not in labels_of(node) and not is_deleting(node)
