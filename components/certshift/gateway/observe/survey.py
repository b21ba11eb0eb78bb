"""Cluster-wide facts that many apps share, each gathered at most once in a round."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from certshift.certs.kinds import CERTIFICATE, ISSUER
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.spec.kinds import BACKEND_TLS_POLICY, GROUP, LISTENER_SET, REFERENCE_GRANT
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, Kind
from certshift.kube.objects import Obj, dig, labels_of, namespace_of, selects
from certshift.planning.world import Objects

COPIED_CONFIG_MAP = CONFIG_MAP.labelled(APP_LABEL)


def targets_of(policy: Obj) -> list[Any]:
    spec = policy.get("spec") or {}
    refs = [spec.get("targetRef"), *(spec.get("targetRefs") or [])]
    return [ref for ref in refs if isinstance(ref, dict) and "name" in ref]


def policy_kinds(cluster: Objects, groups: Collection[str]) -> list[Kind]:
    """Those of these API groups, which must be readable, and any other project's that the user may read."""
    kinds: dict[str, Kind] = {}
    for kind in cluster.kinds():
        built_in = "." not in kind.group or (kind.group.endswith(".k8s.io") and kind.group != GROUP)
        if kind.name.endswith("Policy") and kind.namespaced and not built_in and kind.name != "BackendTLSPolicy":
            kinds.setdefault(kind.resource, kind)
    return [kind for kind in kinds.values() if kind.group in groups or cluster.can_list(kind)]


class Survey:
    def __init__(self, cluster: Objects, policy_groups: Collection[str]) -> None:
        self._cluster, self._groups = cluster, policy_groups
        self._certificates: dict[str, dict[str, Obj]] = {}
        self._can_target_sets: dict[Kind, bool] = {}

    def kind(self, api_version: str, name: str) -> Kind | None:
        """For reading single objects of a kind that the user named."""
        found = (kind for kind in self._cluster.kinds() if (kind.api_version, kind.name) == (api_version, name))
        return next((replace(kind, by_name=True) for kind in found), None)

    def certificate_of(self, namespace: str, secret: str) -> Obj | None:
        if namespace not in self._certificates:
            readable = self._cluster.can_list(CERTIFICATE, namespace)
            found = self._cluster.list(CERTIFICATE, namespace) if readable else []
            self._certificates[namespace] = {each["spec"]["secretName"]: each for each in found}
        return self._certificates[namespace].get(secret)

    @cached_property
    def _policies(self) -> list[tuple[Kind, Obj]]:
        kinds = policy_kinds(self._cluster, self._groups)
        found = [(kind, policy) for kind in kinds for policy in self._cluster.list(kind)]
        return sorted(found, key=lambda each: each[1]["metadata"].get("creationTimestamp", ""))

    @cached_property
    def _by_target(self) -> dict[tuple[Parent, str], list[tuple[Kind, Obj]]]:
        index = defaultdict(list)
        for kind, policy in self._policies:
            for ref in targets_of(policy):
                index[Parent.named_by(ref, namespace_of(policy)), ref.get("sectionName", "")].append((kind, policy))
        return index

    def policies_on(self, target: Parent, section: str = "") -> list[tuple[Kind, Obj]]:
        """Oldest first, which is the order of precedence."""
        return self._by_target.get((target, section), [])

    def scoped_to(self, listener: Listener | None) -> list[tuple[Kind, Obj]]:
        """Of each kind, the policy that holds for this one listener: the oldest."""
        found: dict[Kind, Obj] = {}
        for kind, policy in self.policies_on(listener.parent, listener.name) if listener else ():
            found.setdefault(kind, policy)
        return list(found.items())

    def policies_on_route(self, route: Obj) -> Iterator[tuple[Kind, Obj]]:
        for section in ("", *(rule["name"] for rule in route["spec"].get("rules") or [] if "name" in rule)):
            yield from self.policies_on(Parent.of(route), section)
        yield from self.selecting(route)

    def selecting(self, target: Obj) -> Iterator[tuple[Kind, Obj]]:
        """The policies whose `targetSelectors` pick this object."""
        for kind, policy in self._selecting_policies:
            selectors = (each for each in policy["spec"]["targetSelectors"] if each.get("kind") == target["kind"])
            if namespace_of(policy) == namespace_of(target) and any(selects(s, labels_of(target)) for s in selectors):
                yield kind, policy

    @cached_property
    def _selecting_policies(self) -> list[tuple[Kind, Obj]]:
        return [(kind, policy) for kind, policy in self._policies if dig(policy, "spec", "targetSelectors")]

    @cached_property
    def _made(self) -> dict[str, list[tuple[Kind, Obj]]]:
        found = [(REFERENCE_GRANT, grant) for grant in self._cluster.list(REFERENCE_GRANT)]
        index = defaultdict(list)
        for kind, obj in self._policies + found:
            index[labels_of(obj).get(APP_LABEL, "")].append((kind, obj))
        return index

    def referrers(self, namespace: str) -> list[Obj]:
        """What may refer to a Secret of this namespace, besides listeners and workloads."""
        kinds = (BACKEND_TLS_POLICY, ISSUER, *(kind for kind in self._cluster.kinds() if kind.group in self._groups))
        local = (kind for kind in kinds if kind.namespaced and self._cluster.can_list(kind, namespace))
        grants = [each for each in self._cluster.list(REFERENCE_GRANT) if namespace_of(each) == namespace]
        return [
            *(each for _, each in self._policies),
            *grants,
            *(each for kind in local for each in self._cluster.list(kind, namespace)),
        ]

    def made_for(self, app_id: str) -> list[tuple[Kind, Obj]]:
        """The policies, and then the grants, that carry an app's label."""
        return self._made.get(app_id, [])

    def can_target_sets(self, kind: Kind) -> bool:
        """Whether the installed CRD's validation rules let a policy of this kind target a ListenerSet."""
        if kind not in self._can_target_sets:
            crd = self._cluster.get(CRD, None, kind.resource)
            schemas = (dig(each, "schema", "openAPIV3Schema") for each in dig(crd, "spec", "versions") or [])
            rules = (dig(schema, "properties", "spec", "x-kubernetes-validations") or [] for schema in schemas)
            self._can_target_sets[kind] = any(LISTENER_SET.name in each["rule"] for group in rules for each in group)
        return self._can_target_sets[kind]

    @cached_property
    def external_dns(self) -> list[tuple[Obj, Obj]]:
        """Each external-dns Deployment with its container."""
        found = self._cluster.list(DEPLOYMENT) if self._cluster.can_list(DEPLOYMENT) else []
        return [(one, each) for one in found for each in containers_of(one) if "external-dns" in each.get("image", "")]


def containers_of(deployment: Obj) -> list[Obj]:
    return dig(deployment, "spec", "template", "spec", "containers") or []
