"""Deleting the Certificates and Secrets that were made for an entry, once nothing uses them."""

from collections.abc import Collection

from certshift.certs.kinds import CERTIFICATE
from certshift.kube.kinds import Kind
from certshift.kube.objects import Obj, dig, name_of
from certshift.planning import Act
from certshift.planning.deletion import delete_first, made_for
from certshift.valkey.kinds import MADE_FOR_LABEL, MADE_SECRET, NODE_POD
from certshift.valkey.observed import Observed, mounted_secret


def made(seen: Observed, kind: Kind) -> list[Obj]:
    world, intent = seen.world, seen.intent
    readable = world.cluster.can_list(kind, intent.namespace)
    return made_for(MADE_FOR_LABEL, intent.prefix, kind, intent.namespace, world) if readable else []


def delete_unused(seen: Observed, kept: Collection[str]) -> Act | None:
    pods = seen.world.cluster.list(NODE_POD, seen.intent.namespace)
    # The pods of an object that is gone will follow it. Another object's pods will not.
    others = (pod for pod in pods if not name_of(pod).startswith(f"valkey-{seen.intent.name}-") or seen.live)
    used = {*kept, *seen.in_use, *map(mounted_secret, others)}

    def unused(kind: Kind) -> list[Obj]:
        return [obj for obj in made(seen, kind) if not {name_of(obj), dig(obj, "spec", "secretName") or ""} & used]

    return delete_first("DeletingUnused", (CERTIFICATE, MADE_SECRET), unused, ", which nothing uses")
