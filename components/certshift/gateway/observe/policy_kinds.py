"""Which of the cluster's kinds may be policies that attach to a Gateway, its listeners or its routes."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from certshift.gateway.spec.kinds import GROUP
from certshift.kube.kinds import CRD, Kind
from certshift.kube.objects import Obj, dig, name_of
from certshift.planning.world import Objects

TARGET_KEYS = ("targetRef", "targetRefs", "targetSelectors")
_LABELLED = CRD.labelled(f"{GROUP}/policy")
_OTHERWISE_AIMED = ("BackendTLSPolicy", "BackendLBPolicy", "XBackendTrafficPolicy", "NetworkPolicy")


class PolicyKinds(NamedTuple):
    read: list[Kind]
    unreadable: list[Kind]
    """Other projects' kinds that may guard a host unseen."""


def policy_kinds(cluster: Objects, groups: Collection[str]) -> PolicyKinds:
    """Those of the controllers' own API `groups` must be readable."""
    labelled = {name_of(each) for each in cluster.list(_LABELLED)} if cluster.can_list(_LABELLED) else set()
    kinds: dict[str, Kind] = {}
    for kind in cluster.kinds():
        built_in = "." not in kind.group or (kind.group.endswith(".k8s.io") and kind.group != GROUP)
        named = kind.name.endswith("Policy") and kind.namespaced and not built_in
        if (named or kind.resource in labelled) and not kind.name.endswith(_OTHERWISE_AIMED):
            kinds.setdefault(kind.resource, kind)
    read = [kind for kind in kinds.values() if kind.group in groups or cluster.can_list(kind)]
    return PolicyKinds(read, [kind for kind in kinds.values() if kind not in read and _may_attach(cluster, kind)])


def schemas_of(cluster: Objects, kind: Kind) -> Iterator[Obj]:
    crd = cluster.get(CRD, None, kind.resource) if cluster.can_list(CRD, None, kind.resource) else None
    return (dig(each, "schema", "openAPIV3Schema") or {} for each in dig(crd, "spec", "versions") or [])


def _may_attach(cluster: Objects, kind: Kind) -> bool:
    """The API server prunes what a schema leaves out, so a CRD with no field for a target clears its kind."""
    schemas = list(schemas_of(cluster, kind))
    parts = [part for schema in schemas for part in (schema, dig(schema, "properties", "spec") or {})]
    return not schemas or any(
        part.get("x-kubernetes-preserve-unknown-fields") or part.get("properties", {}).keys() & set(TARGET_KEYS)
        for part in parts
    )
