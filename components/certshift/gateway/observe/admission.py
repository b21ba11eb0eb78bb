"""Editing a Gateway's `allowedListeners`: only the stack's namespaces are added, and all that it admitted stays."""

from collections.abc import Collection

from certshift.gateway.observe.topology import NAME_LABEL
from certshift.gateway.spec.records import GatewayRecord
from certshift.kube.objects import Obj, dig


def admitted_names(allowed: Obj | None, home: str) -> list[str] | None:
    """The namespaces admitted, if they are a plain list. No other selector can be widened: all its terms hold."""
    source = dig(allowed, "namespaces", "from") or "None"
    if source != "Selector":
        return {"None": [], "Same": [home]}.get(source)
    selector = dig(allowed, "namespaces", "selector")
    if selector is None:
        return []
    labels, rules = selector.get("matchLabels") or {}, selector.get("matchExpressions") or []
    if not rules and list(labels) == [NAME_LABEL]:
        return [labels[NAME_LABEL]]
    if not labels and [(rule["key"], rule["operator"]) for rule in rules] == [(NAME_LABEL, "In")]:
        return list(rules[0]["values"])
    return None


def allow_names(names: Collection[str]) -> Obj:
    rule = {"key": NAME_LABEL, "operator": "In", "values": list(names)}
    return {"namespaces": {"from": "Selector", "selector": {"matchExpressions": [rule]}}}


def edit_admission(
    gateway: Obj, record: GatewayRecord, admit: Collection[str], withdraw: Collection[str]
) -> tuple[Obj | None, GatewayRecord]:
    """The new field and record. Once the last namespace is withdrawn, the field reads as it first did."""
    allowed, home = gateway["spec"].get("allowedListeners"), gateway["metadata"]["namespace"]
    names = admitted_names(allowed, home)
    if names is None:
        kept = tuple(name for name in record.admitted if name not in withdraw)
        original = record.allowed_listeners if kept else None
        return allowed, record.model_copy(update={"admitted": kept, "allowed_listeners": original})
    added = sorted(set(admit) - set(names))
    wanted = [name for name in names if name not in withdraw] + added
    original = record.allowed_listeners if record.admitted else allowed
    admitted = tuple(sorted({*record.admitted, *added} - set(withdraw)))
    if wanted != names:
        first = admitted_names(original, home)
        as_first = first is not None and sorted(first) == sorted(wanted)
        allowed = original if as_first else allow_names(wanted) if wanted else None
    update = {"admitted": admitted, "allowed_listeners": original if admitted else None}
    return allowed, record.model_copy(update=update)
