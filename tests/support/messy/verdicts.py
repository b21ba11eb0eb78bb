"""What must hold once a run has ended. Nothing here imports the product.

The *shadow* is the cluster as it would be had certshift never run: the first objects, and everybody else's edits.
"""

from certshift_lab.manifests import https_listener, listener_set, parent_ref
from tests.support.envoy_model import OLD, EnvoyModel
from tests.support.fake_cluster import issued, tls_secret
from tests.support.messy.search import can_overlap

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
        for volume in meant["spec"]["template"]["spec"].get("volumes", []) if key[0] == "Deployment" else ():
            secret = ("Secret", key[1], volume["secret"]["secretName"])
            assert secret in now, f"{secret} is gone, and {key} mounts it"
    _listeners_are_whole(world, now)
    assert back or goal == "listenerSet", f"{held} did not go back"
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


def has_no_safe_order(world, host, namespace):
    """Where the end state is unsafe, or every way through it. Any other host counts as one that should have moved."""
    before = EnvoyModel(world.shadow.values(), world.key, world.version)
    old, gateway = before.chain(443, host), world.shadow[world.key]
    terms = gateway["spec"].get("allowedListeners", {}).get("namespaces", {}).get("selector", {})
    if any(each["operator"] == "NotIn" and namespace in each["values"] for each in terms.get("matchExpressions", [])):
        return True  # The Gateway's owner has named the namespace, to keep it out.
    policies = [obj["spec"] for key, obj in world.shadow.items() if key[:2] == ("SecurityPolicy", world.key[1])]
    if world.version == OLD and any(
        ref.get("sectionName") == old.name for each in policies for ref in each.get("targetRefs", [])
    ):
        return True  # Envoy Gateway 1.8 has no policy for a set.
    entry = next(each for each in world.config["apps"].values() if each["hostname"] == host)
    secret = world.shadow[old.secret] if "secretName" in entry["certificate"] else tls_secret("", "", issued((host,)))
    listeners = [each for each in gateway["spec"]["listeners"] if each.get("hostname") != host or each["port"] != 443]
    moved = [
        gateway
        | {"spec": gateway["spec"] | {"listeners": listeners, "allowedListeners": {"namespaces": {"from": "All"}}}},
        secret | {"metadata": {"namespace": namespace, "name": "moved"}},
        listener_set(namespace, "moved", parent_ref(*world.key[1:]), https_listener("moved", host, "moved")),
    ]
    after = EnvoyModel([*world.shadow.values(), *moved], world.key, world.version)
    names = [host, *(each.hostname.replace("*", "any") for each in before.listeners if each.certificate)]
    return not can_overlap(world, host, namespace) or any(
        [each.alpn(each.chain(443, name)) for each in (before, after)] == ["h2", "http/1.1"] for name in names
    )
