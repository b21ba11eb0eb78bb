"""What must hold once a run has ended. Nothing here imports the product.

The *shadow* is the cluster as it would be had certshift never run: the first objects, and everybody else's edits.
"""

from tests.support.envoy_model import OLD, EnvoyModel, target_of
from tests.support.messy.events import Edit

_ALWAYS_OTHERS = ("SecurityPolicy", "ClientTrafficPolicy", "ListenerSet", "Deployment")
_ROUTES = ("HTTPRoute", "GRPCRoute")


class UntrueError(AssertionError):
    pass


def reports_are_true(world, goal, reports):
    model = EnvoyModel(world.objects().values(), world.key, world.version)
    assert set(reports) == (set() if goal == "destroy" else set(world.config["apps"]))
    for name, report in reports.items():
        host = world.config["apps"][name]["hostname"]
        served_by = chain.owner[0] if (chain := model.chain(443, host)) else None
        claimed = {"onListenerSet": "ListenerSet", "onGateway": "Gateway", "held": served_by}[report["state"]]
        if served_by != claimed or (report["state"] != "held" and (claimed == "Gateway") != (goal == "gateway")):
            raise UntrueError(f"{host} is served by a {served_by}, and the report says {report}")
        if report["state"] != "held" and report["probed"] and not world.was_asked(host, chain):
            raise UntrueError(f"no request of this run reached {host} on its {served_by}: {report}")
        if "confirmed" in report["message"] and report["state"] != "held" and not report["probed"]:
            raise UntrueError(f"{host} was not probed: {report}")


def others_objects_are_whole(world, goal, held):
    """Only a route's parents and a Gateway's listeners may differ from the shadow's, and after going back nothing."""
    now, shadow = world.objects(), world.shadow
    back = goal != "listenerSet" and not held
    for key, meant in shadow.items():
        if key[0] in (*_ALWAYS_OTHERS, *_ROUTES, "Gateway"):
            assert key in now, f"{key} is gone"
            free = () if back or key[0] in _ALWAYS_OTHERS else ("parentRefs", "listeners", "allowedListeners")
            found, wanted = _essence(now[key], free, back), _essence(meant, free, back)
            assert found == wanted, f"{key} reads {found}, and its authors wrote {wanted}"
        for volume in meant["spec"]["template"]["spec"]["volumes"] if key[0] == "Deployment" else ():
            secret = ("Secret", key[1], volume["secret"]["secretName"])
            assert secret in now, f"{secret} is gone, and {key} mounts it"
    _listeners_are_whole(world, now)
    left = [
        key for key in now.keys() - shadow.keys() if key[0] not in ("Secret", "Certificate") or key[1] != world.key[1]
    ]
    assert not (back and left), f"going back left {left}"


def _essence(obj, free, back):
    spec = {name: value for name, value in obj["spec"].items() if name not in free}
    # A listener never returns to be first on its port, since that would drain the port.
    if "listeners" in spec:
        spec["listeners"] = sorted(spec["listeners"], key=lambda each: each["name"])
    notes = {
        (part, name): value
        for part in ("labels", "annotations")
        for name, value in (obj["metadata"].get(part) or {}).items()
        if back or name == "certshift.io/route" or not name.startswith("certshift.io/")
    }
    return spec, notes


def _listeners_are_whole(world, now):
    """Each is still on the Gateway as it was, or is an app's and has come to a set with all its settings."""
    hosts = {each["hostname"] for each in world.config["apps"].values()}
    on_sets = {
        (each.get("hostname"), each["port"]): each
        for key, obj in now.items()
        if key[0] == "ListenerSet"
        for each in obj["spec"]["listeners"]
    }
    for meant in world.shadow[world.key]["spec"]["listeners"]:
        if meant not in now[world.key]["spec"]["listeners"]:
            moved = on_sets.get((meant.get("hostname"), meant["port"]))
            assert moved and meant["hostname"] in hosts, f"listener {meant} is gone or changed"
            assert moved["tls"].get("options") == meant["tls"].get("options"), f"{moved} lacks the options of {meant}"


def has_no_safe_order(scenario, name, version):
    """Only what the layout plainly shows. Every other host counts as one that should have moved."""
    layout = scenario.layout
    app = next(each for each in layout.apps if each.name == name)
    late = [each.change(None) for attempt in scenario.acts[0] for each in attempt.events.values() if _is_guard(each)]
    policies = [each["spec"] for each in (*layout.objects, *late) if each["kind"] == "SecurityPolicy"]
    refs = [ref for each in policies for ref in each.get("targetRefs", [])]
    guarded = any(target_of(ref, layout.home) == layout.key and ref.get("sectionName") == app.listener for ref in refs)
    allowed = layout.gateway["spec"].get("allowedListeners", {}).get("namespaces", {})
    terms = allowed.get("selector", {}).get("matchExpressions", [])
    shut_out = any(each["operator"] == "NotIn" and app.namespace in each["values"] for each in terms)
    # Envoy Gateway 1.8 has no policy for a set, and the Gateway's owner may have named the namespace to keep it out.
    return (guarded and version == OLD) or shut_out


def _is_guard(event):
    return isinstance(event, Edit) and event.key[0] == "SecurityPolicy"
