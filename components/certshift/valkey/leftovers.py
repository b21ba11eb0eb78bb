"""Deleting the Certificates and Secrets that were made for an entry, once nothing uses them."""

from collections.abc import Collection

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, describe, dig, labels_of, name_of
from certshift.kube.writes import Delete
from certshift.planning import Act
from certshift.planning.records import is_ours
from certshift.valkey.kinds import MADE_FOR_LABEL, MADE_SECRET, NODE_POD
from certshift.valkey.observed import Observed, mounted_secret


def made(seen: Observed, kind: Kind) -> list[Obj]:
    cluster, namespace = seen.world.cluster, seen.intent.namespace
    return [
        obj
        for obj in (cluster.list(kind, namespace) if cluster.can_list(kind, namespace) else [])
        if labels_of(obj).get(MADE_FOR_LABEL) == seen.intent.prefix
        and is_ours(obj, seen.world.stack)
        and not obj["metadata"].get("deletionTimestamp")
    ]


def delete_unused(seen: Observed, kept: Collection[str]) -> Act | None:
    """Certificates first: cert-manager makes a Secret again while its Certificate exists."""
    pods = seen.world.cluster.list(NODE_POD, seen.intent.namespace)
    # The pods of an object that is gone will follow it. Another object's pods will not.
    others = (pod for pod in pods if not name_of(pod).startswith(f"valkey-{seen.intent.name}-") or seen.live)
    used = {*kept, *seen.in_use, *map(mounted_secret, others)}
    for kind in (CERTIFICATE, MADE_SECRET):
        unused = [obj for obj in made(seen, kind) if not {name_of(obj), dig(obj, "spec", "secretName") or ""} & used]
        if unused:
            message = f"Deleting {', '.join(map(describe, unused))}, which nothing uses"
            return Act("DeletingUnused", message, [Delete(kind, obj) for obj in unused])
    return None
