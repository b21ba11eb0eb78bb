"""Clusters with a past: a random layout, and what years of other people's work leave on it."""

from certshift_lab import manifests
from certshift_lab.manifests import DEPLOYMENT, deny_all, manifest
from tests.support.layouts import random_layout

NOTES = {"labels": {"team": "blue"}, "annotations": {"example.com/owner": "blue"}}
LISTENER_OPTIONS = {"example.com/profile": "strict"}


def messy_layout(random, unique=lambda name: name):
    layout = random_layout(random, unique)
    layout.mess = [each.__name__.lstrip("_") for odds, each in _MESS if random.random() < odds and each(layout, random)]
    return layout


def controller(version):
    """Envoy Gateway's own Deployment, whose image tells its version. Nothing runs it."""
    labels = {"control-plane": "envoy-gateway"}
    pod = {"containers": [{"name": "envoy-gateway", "image": f"envoyproxy/gateway:v{version}"}]}
    spec = {
        "replicas": 0,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return manifest(*DEPLOYMENT, manifests.ENVOY_NAMESPACE, "envoy-gateway", metadata={"labels": labels}, spec=spec)


def routes_of(layout):
    return [each for each in layout.objects if each["kind"].endswith("Route") and not _is_strangers(each)]


def _is_strangers(obj):
    return obj["metadata"]["name"].startswith("strange")


def _own(layout):
    return [app for app in layout.apps if not app.shared]


def _listener(layout, app):
    return next(each for each in layout.listeners if each["name"] == app.listener)


def _shared_secret(layout, random):
    """Two listeners serve one certificate."""
    if len(_own(layout)) < 2:
        return False
    first, second = random.sample(_own(layout), 2)
    layout.find("Certificate", f"{first.name}-cert")["spec"]["dnsNames"].append(second.hostname)
    _listener(layout, second)["tls"]["certificateRefs"][0]["name"] = f"{first.name}-tls"
    if not any(each["kind"] == "ClientTrafficPolicy" for each in layout.objects) and random.random() < 0.5:
        layout.keep_http2()
    return True


def _policy_by_selector(layout, random):
    route = random.choice(routes_of(layout))
    route["metadata"].setdefault("labels", {})["guarded"] = "yes"
    policy = layout.add(deny_all(route["metadata"]["namespace"], "deny-labelled", route["kind"], ""))
    selector = {"group": "gateway.networking.k8s.io", "kind": route["kind"], "matchLabels": {"guarded": "yes"}}
    policy["spec"] = {"targetSelectors": [selector], "authorization": {"defaultAction": "Deny"}}
    return True


def _closed_gateway(layout, random):
    """All is denied, but for the listeners that a nearer policy opens."""
    layout.add(deny_all(layout.home, "deny-gateway", "Gateway", "shared"))
    denied = {each["metadata"]["name"] for each in layout.objects}
    for app in _own(layout):
        if f"deny-{app.listener}" not in denied and random.random() < 0.6:
            policy = layout.add(deny_all(layout.home, f"allow-{app.listener}", "Gateway", "shared", app.listener))
            policy["spec"]["authorization"]["defaultAction"] = "Allow"
    return True


def _unmodelled_fields(layout, random):
    for app in _own(layout):
        _listener(layout, app)["tls"]["options"] = LISTENER_OPTIONS
    for route in routes_of(layout):
        for part, values in NOTES.items():
            route["metadata"][part] = route["metadata"].get(part, {}) | values
        if route["kind"] == "HTTPRoute":
            route["spec"]["rules"][0] |= {"name": "main", "timeouts": {"request": "25s"}}
    return True


def _other_managers(layout, random):
    for obj in (layout.gateway, *routes_of(layout)):
        manager = random.choice(["kubectl-client-side-apply", "kubectl-edit", "Terraform", "pulumi-kubernetes"])
        fields = {"f:spec": {f"f:{name}": {} for name in obj["spec"]}}
        obj["metadata"]["managedFields"] = [{"manager": manager, "operation": "Update", "fieldsV1": fields}]
    return True


def _mounted_secret(layout, random):
    """A workload uses an old Secret, and the rollback window is over at once."""
    if not _own(layout):
        return False
    secret = _listener(layout, random.choice(_own(layout)))["tls"]["certificateRefs"][0]["name"]
    pod = {"containers": [{"name": "a", "image": "a"}], "volumes": [{"name": "tls", "secret": {"secretName": secret}}]}
    labels = {"app": "mounts"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    layout.add(manifest(*DEPLOYMENT, layout.home, "mounts", spec=spec | {"replicas": 0}))
    layout.config["gateways"]["public"]["rollbackWindow"] = "0s"
    return True


def _damaged_record(layout, random):
    home = layout.namespace("strangers")
    route = layout.route(home, "strange-record", ["elsewhere.test"], [manifests.parent_ref(home, "theirs")])
    route["metadata"]["annotations"] = {"certshift.io/route": random.choice(["{}", "not json", "[]"])}
    return True


def _dangling_references(layout, random):
    home = layout.namespace("strangers")
    layout.route(home, "strange-section", ["lost.test"], [layout.ref("gone")])
    layout.add(deny_all(layout.home, "strange-policy", "Gateway", "shared", "gone"))
    return True


def _listener_without_secret(layout, random):
    layout.listeners.append(manifests.https_listener("strange", "broken.test", "absent"))
    return True


def _strangers_set(layout, random):
    """Admitted or not, as the Gateway happens to be."""
    home, listener = layout.namespace("strangers"), manifests.https_listener("web", "theirs.test", "absent")
    layout.add(manifests.listener_set(home, "strange-set", layout.ref(), listener))
    return True


_MESS = (
    (0.2, _shared_secret),
    (0.2, _policy_by_selector),
    (0.12, _closed_gateway),
    (0.3, _unmodelled_fields),
    (0.3, _other_managers),
    (0.2, _mounted_secret),
    (0.2, _damaged_record),
    (0.2, _dangling_references),
    (0.15, _listener_without_secret),
    (0.2, _strangers_set),
)
