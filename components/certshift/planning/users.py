"""Who still needs a Secret. What cannot be read may need it."""

from collections.abc import Iterator, Sequence
from typing import Any

from certshift.kube.kinds import DEPLOYMENT, POD, STATEFUL_SET, Kind
from certshift.kube.objects import Obj, annotations_of, describe, name_of, namespace_of
from certshift.planning.records import is_ours
from certshift.planning.world import World

WORKLOADS = (
    *(POD, DEPLOYMENT, STATEFUL_SET, Kind("apps/v1", "DaemonSet", "daemonsets")),
    *(Kind("batch/v1", "Job", "jobs"), Kind("batch/v1", "CronJob", "cronjobs")),
    Kind("networking.k8s.io/v1", "Ingress", "ingresses"),
)
COPIERS = ("reflector.v1.k8s.emberstack.com/", "replicator.v1.mittwald.de/", "kubed.appscode.com/")
"""How the annotations begin by which tools copy a Secret to other namespaces."""


def users_of(secret: Obj, world: World, kinds: Sequence[Kind], others: Sequence[Obj]) -> Iterator[str]:
    """What names it, among the workloads and these `kinds` in its namespace, and among `others`."""
    namespace, name, cluster = namespace_of(secret), name_of(secret), world.cluster
    yield from (f"the tool that reads {key}" for key in annotations_of(secret) if key.startswith(COPIERS))
    found = list(others)
    for kind in filter(cluster.serves, (*WORKLOADS, *kinds)):
        if cluster.can_list(kind, namespace):
            found += cluster.list(kind, namespace)
        else:
            yield f"one of the {kind.resource} in namespace {namespace}, which the user may not list,"
    for each in found:
        # An Ingress names some Secrets in its annotations.
        said = [each.get("spec"), annotations_of(each) if each["kind"] == "Ingress" else None]
        made = is_ours(each, world.stack) and each["kind"] != "Gateway"
        if not made and _names(said, namespace_of(each), namespace, name):
            yield describe(each)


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
