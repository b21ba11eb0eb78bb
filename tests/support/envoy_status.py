"""The status that Envoy Gateway writes for a configuration, as far as certshift reads it."""

from tests.support.envoy_model import target_of

ADDRESS = "192.0.2.1"
"""Reserved for documentation. Nothing connects to it: the model answers the probes."""


def conditions(obj, **said):
    """Each keyword is a type. Its value is True, or the reason why it is False."""
    return [
        {
            "type": type_,
            "status": str(value is True),
            "reason": type_ if value is True else value,
            "observedGeneration": obj["metadata"]["generation"],
        }
        for type_, value in said.items()
    ]


def statuses(model, stored):
    """By object, its new status. `stored` has the objects with the status that they carry now."""
    gateway = model.objects[model.gateway]
    found = {
        model.gateway: {
            "addresses": [{"value": ADDRESS}],
            "conditions": conditions(gateway, Accepted=True, Programmed=True),
            "listeners": _listeners(model, model.gateway),
        }
    }
    for key, admitted in model.sets.items():
        faults = [each.fault for each in model.listeners if each.owner == key]
        accepted = "ListenersNotValid" if all(fault == "HostnameConflict" for fault in faults) else True
        programmed = "ListenersNotValid" if all(faults) else True
        said = {"Accepted": accepted, "Programmed": programmed}
        found[key] = {
            "conditions": conditions(model.objects[key], **(said if admitted else dict.fromkeys(said, "NotAllowed"))),
            "listeners": _listeners(model, key),
        }
    for key, verdicts in model.verdicts.items():
        route, refs = model.objects[key], [ref for ref, _ in verdicts]
        # Entries for refs that have left the spec are never removed.
        old = [
            each for each in stored.get(key, {}).get("status", {}).get("parents", []) if each["parentRef"] not in refs
        ]
        new = [
            {"parentRef": ref, "conditions": conditions(route, Accepted=reason == "Accepted" or reason)}
            for ref, reason in verdicts
        ]
        found[key] = {"parents": old + new}
    for key, policy in model.objects.items():
        if key[0].endswith("Policy"):
            named = [target_of(ref, key[1]) for ref in policy.get("spec", {}).get("targetRefs", [])]
            selected = [each for each in model.sets if "spec" in policy and model.aims_at(policy, each, None)]
            targets = [
                each for each in dict.fromkeys(named + selected) if each in model.objects and model.sets.get(each, True)
            ]
            if targets:
                said = conditions(policy, Accepted=True)
                found[key] = {"ancestors": [{"ancestorRef": {"name": each[2]}, "conditions": said} for each in targets]}
    return found


def _listeners(model, owner):
    return [
        {"name": each.name, "conditions": _listener_conditions(model.objects[owner], each.fault)}
        for each in model.listeners
        if each.owner == owner
    ]


def _listener_conditions(owner, fault):
    if fault == "HostnameConflict":
        (conflicted,) = conditions(owner, Conflicted=True)
        return [conflicted | {"reason": fault}, *conditions(owner, Accepted=fault, Programmed=fault, ResolvedRefs=True)]
    return conditions(owner, Accepted=True, Programmed="Invalid" if fault else True, ResolvedRefs=fault or True)
