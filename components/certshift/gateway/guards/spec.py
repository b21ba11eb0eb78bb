"""A policy's spec apart from where it stands: what it does, and what it refers to."""

import re
from collections.abc import Callable
from typing import Any

from certshift.gateway.controllers.base import Controller, Reference
from certshift.gateway.observe.policy_kinds import TARGET_KEYS
from certshift.kube.kinds import CONFIG_MAP, Kind
from certshift.kube.objects import Obj, namespace_of
from certshift.planning.world import Objects

Visit = Callable[[str, Reference | None, Any], Any]
"""Gets a reference's path, its sort unless that is unknown, and its value. Returns what takes its place."""

_REFERRING_KEY = re.compile(r"(Refs?|[sS]electors?|[sS]ecret(Name)?|[cC]onfigMap(Name)?|[sS]ervice(Name)?)$")


def with_references(controller: Controller, kind: Kind, policy: Obj, visit: Visit) -> Obj:
    """The spec without its targets. A field that the controller's table lacks is a reference if it looks like one."""
    known = controller.policies.references(kind)

    def walk(path: str, value: Any) -> Any:
        if isinstance(value, list):
            return [walk(path, item) for item in value]
        if path in known:
            return visit(path, known[path], value)
        if controller.policies.is_free_form(kind, path):
            return value
        if looks_like_reference(path, value, known_kind=bool(known)):
            return visit(path, None, value)
        return {key: walk(f"{path}.{key}", item) for key, item in value.items()} if isinstance(value, dict) else value

    return {key: walk(key, value) for key, value in (policy.get("spec") or {}).items() if key not in TARGET_KEYS}


def looks_like_reference(path: str, value: Any, *, known_kind: bool) -> bool:
    named = isinstance(value, dict) and "name" in value and bool({"kind", "namespace"} & value.keys())
    return named or (path.endswith(("Ref", "Refs")) if known_kind else bool(_REFERRING_KEY.search(path)))


def effect(cluster: Objects, controller: Controller, kind: Kind, policy: Obj | None) -> Obj:
    """Equal for two policies that do the same, in whichever namespaces they are."""
    if policy is None:
        return {}
    home = namespace_of(policy)

    def absolute(_: str, reference: Reference | None, ref: Any) -> Any:
        if reference is None:
            return [home, ref]
        ref = {"group": "", "kind": reference.kind} | ref | {"namespace": ref.get("namespace") or home}
        content = config_map_content(cluster, home, ref) if reference.local else None
        return ref if content is None else ref | {"namespace": "", "name": content}

    return with_references(controller, kind, policy, absolute)


def config_map_content(cluster: Objects, namespace: str, ref: Obj) -> Obj | None:
    readable = ref.get("kind") == CONFIG_MAP.name and cluster.can_list(CONFIG_MAP, namespace, ref["name"])
    found = cluster.get(CONFIG_MAP, namespace, ref["name"]) if readable else None
    return {key: found[key] for key in ("data", "binaryData") if key in found} if found else None
