"""Cluster-wide facts that many apps share, each gathered at most once in a round."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from certshift.certs.kinds import CERTIFICATE, ISSUER
from certshift.gateway.observe.policy_kinds import PolicyKinds, policy_kinds, schemas_of
from certshift.gateway.observe.topology import Listener, Parent
from certshift.gateway.spec.kinds import BACKEND_TLS_POLICY, GROUP, LISTENER_SET, REFERENCE_GRANT
from certshift.gateway.spec.manifests import APP_LABEL
from certshift.ingress import kinds as converted
from certshift.ingress.controller import Nginx, find_nginx
from certshift.kube.kinds import DEPLOYMENT, NAMESPACE, Kind
from certshift.kube.objects import Condition, Obj, condition, dig, labels_of, name_of, namespace_of, selects
from certshift.planning import Hold
from certshift.planning.world import Objects


def targets_of(policy: Obj) -> list[Any]:
    many = dig(policy, "spec", "targetRefs")
    refs = [dig(policy, "spec", "targetRef"), *(many if isinstance(many, list) else [])]
    return [ref for ref in refs if isinstance(ref, dict) and "name" in ref]


def verdicts(policy: Obj, on: Parent | None = None) -> list[Condition]:
    """What the controller says of the policy as it is now, on one of its targets or on all."""
    ancestors = dig(policy, "status", "ancestors") or []
    about = (each for each in ancestors if on is None or dig(each, "ancestorRef", "name") == on.name)
    return [found for each in about if (found := condition(policy, "Accepted", each))]


class Survey:
    def __init__(self, cluster: Objects, policy_groups: Collection[str]) -> None:
        self._cluster, self._groups = cluster, policy_groups
        self._certificates: dict[str, dict[str, Obj]] = {}
        self._rules: dict[Kind, str] = {}
        self._nginx: dict[str, Nginx | Hold] = {}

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
    def policy_kinds(self) -> PolicyKinds:
        return policy_kinds(self._cluster, self._groups)

    def is_controllers(self, kind: Kind) -> bool:
        return kind.group in self._groups

    @cached_property
    def _policies(self) -> list[tuple[Kind, Obj]]:
        return sorted(((kind, each) for kind in self.policy_kinds.read for each in self._cluster.list(kind)), key=_age)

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

    def on_whole(self, target: Obj) -> list[tuple[Kind, Obj]]:
        """By ref or by selector, oldest first."""
        return sorted([*self.policies_on(Parent.of(target)), *self.selecting(target)], key=_age)

    def selecting(self, target: Obj) -> Iterator[tuple[Kind, Obj]]:
        """The policies whose `targetSelectors` pick this object, and may."""
        to = {"group": GROUP, "kind": target["kind"], "namespace": namespace_of(target), "name": name_of(target)}
        for kind, policy in self._selecting_policies.get(target["kind"], ()):
            if self.would_select(policy, target) and self.grants(kind, namespace_of(policy), to):
                yield kind, policy

    def would_select(self, policy: Obj, target: Obj) -> bool:
        """From another namespace, it also takes a ReferenceGrant."""

        def reaches(rule: Obj) -> bool:
            if rule.get("from") == "Selector":
                return selects(
                    rule.get("selector"), labels_of(self._cluster.get(NAMESPACE, None, home) or {"metadata": {}})
                )
            return rule.get("from") == "All" or home == namespace_of(policy)

        home = namespace_of(target)
        return any(
            (each.get("group", GROUP), each.get("kind")) == (GROUP, target["kind"])
            and reaches(each.get("namespaces") or {})
            and selects(each, labels_of(target))
            for each in dig(policy, "spec", "targetSelectors") or []
            if isinstance(each, dict)
        )

    def grants(self, kind: Kind, namespace: str, to: Obj) -> bool:
        """Whether objects of this kind and namespace may refer to another."""
        user = {"group": kind.group, "kind": kind.name, "namespace": namespace}
        return namespace == to["namespace"] or any(
            user in grant["spec"]["from"]
            and any(
                (each["group"], each["kind"], each.get("name") or to["name"]) == (to["group"], to["kind"], to["name"])
                for each in grant["spec"]["to"]
            )
            for grant in self._cluster.list(REFERENCE_GRANT, to["namespace"])
        )

    @cached_property
    def _selecting_policies(self) -> dict[str, list[tuple[Kind, Obj]]]:
        """By the kind that they select."""
        index = defaultdict(list)
        for kind, policy in self._policies:
            for selected in {dig(each, "kind") for each in dig(policy, "spec", "targetSelectors") or []}:
                index[selected].append((kind, policy))
        return index

    @cached_property
    def _made(self) -> dict[str, list[tuple[Kind, Obj]]]:
        found = [(REFERENCE_GRANT, grant) for grant in self._cluster.list(REFERENCE_GRANT)]
        index = defaultdict(list)
        for kind, obj in self._policies + found:
            index[labels_of(obj).get(APP_LABEL, "")].append((kind, obj))
        return index

    @cached_property
    def referring_kinds(self) -> list[Kind]:
        """Besides listeners and workloads, those that may refer to a Secret of their own namespace."""
        own = (kind for kind in self._cluster.kinds() if kind.group in self._groups and kind.namespaced)
        return [BACKEND_TLS_POLICY, ISSUER, REFERENCE_GRANT, *own]

    def referrers(self) -> list[Obj]:
        """What may refer to a Secret of any namespace, as an ingress controller does by a flag."""
        controllers = self._cluster.list(DEPLOYMENT) if self._cluster.can_list(DEPLOYMENT) else []
        return [*(each for _, each in self._policies), *controllers]

    def made_for(self, app_id: str) -> list[tuple[Kind, Obj]]:
        """The policies, and then the grants, that carry an app's label."""
        return self._made.get(app_id, [])

    def can_target_sets(self, kind: Kind) -> bool:
        return self.can_target(kind, LISTENER_SET.name)

    def can_target(self, kind: Kind, target: str) -> bool:
        """Whether the installed CRD's validation of its targets names that kind."""
        if kind not in self._rules:
            specs = [dig(schema, "properties", "spec") for schema in schemas_of(self._cluster, kind)]
            refs = [dig(spec, "properties", key) for spec in specs for key in ("targetRef", "targetRefs")]
            parts = [*specs, *refs, *(dig(each, "items") for each in refs)]
            rules = (each["rule"] for part in parts for each in dig(part, "x-kubernetes-validations") or [])
            listed = (name for part in parts for name in dig(part, "properties", "kind", "enum") or [])
            self._rules[kind] = " ".join([*rules, *listed])
        return re.search(rf"\b{target}\b", self._rules[kind]) is not None

    def nginx_of(self, class_name: str) -> Nginx | Hold:
        if class_name not in self._nginx:
            self._nginx[class_name] = find_nginx(self._cluster, class_name)
        return self._nginx[class_name]

    @cached_property
    def made_from_ingresses(self) -> dict[str, dict[str, list[Obj]]]:
        """By app, and then by kind."""
        index: dict[str, dict[str, list[Obj]]] = defaultdict(lambda: defaultdict(list))
        for kind in converted.LISTED:
            for obj in self._cluster.list(kind):
                index[labels_of(obj).get(converted.MADE_LABEL, "")][kind.name].append(obj)
        return index

    @cached_property
    def external_dns(self) -> list[tuple[Obj, Obj]]:
        """Each external-dns Deployment with its container."""
        found = self._cluster.list(DEPLOYMENT) if self._cluster.can_list(DEPLOYMENT) else []
        return [(one, each) for one in found for each in containers_of(one) if "external-dns" in each.get("image", "")]


def _age(found: tuple[Kind, Obj]) -> tuple[str, str, str]:
    policy = found[1]
    return policy["metadata"].get("creationTimestamp", ""), namespace_of(policy), name_of(policy)


def containers_of(deployment: Obj) -> list[Obj]:
    return dig(deployment, "spec", "template", "spec", "containers") or []
