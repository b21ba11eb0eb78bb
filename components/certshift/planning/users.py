"""Who still needs a Secret. What cannot be read may need it."""

from collections.abc import Iterator
from typing import Any

from certshift.kube.kinds import DEPLOYMENT, POD, STATEFUL_SET, Kind
from certshift.kube.objects import Obj, annotations_of, describe, name_of, namespace_of
from certshift.planning.world import Objects

WORKLOADS = (
    *(POD, DEPLOYMENT, STATEFUL_SET, Kind("apps/v1", "DaemonSet", "daemonsets")),
    *(Kind("batch/v1", "Job", "jobs"), Kind("batch/v1", "CronJob", "cronjobs")),
    Kind("networking.k8s.io/v1", "Ingress", "ingresses"),
)
_COPIERS = ("reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/", "kubed.appscode.com/")


def users_of(secret: Obj, cluster: Objects, *others: Obj) -> Iterator[str]:
    """The workloads of its namespace that name it, and those of `others` that do."""
    namespace, name = namespace_of(secret), name_of(secret)
    yield from (f"the tool that reads {key}" for key in annotations_of(secret) if key.startswith(_COPIERS))
    yield from (describe(each) for each in others if _names(each.get("spec"), namespace_of(each), namespace, name))
    for kind in filter(cluster.serves, WORKLOADS):
        if not cluster.can_list(kind, namespace):
            yield f"one of the {kind.resource} in namespace {namespace}, which the user may not list,"
            continue
        found = cluster.list(kind, namespace)
        yield from (describe(each) for each in found if _names(each.get("spec"), namespace, namespace, name))


def _names(value: Any, home: str, namespace: str, name: str) -> bool:
    """References have many shapes, so any mention of the name counts, unless it is given another namespace."""
    if isinstance(value, dict):
        home = value["namespace"] if isinstance(value.get("namespace"), str) else home
        value = list(value.values())
    if isinstance(value, list):
        return any(_names(each, home, namespace, name) for each in value)
    return (value == name and home == namespace) or (
        isinstance(value, str) and f"{namespace}/{name}" in value.split("=")
    )
