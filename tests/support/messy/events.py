"""What other people do while certshift works. Each event knows only the cluster as its authors left it."""

import copy
from dataclasses import dataclass

from certshift_lab import manifests
from tests.support.envoy_model import key_of
from tests.support.messy.clusters import routes_of


@dataclass(frozen=True)
class Edit:
    """`change` takes the object, or None, and returns it as it should be. It is made on the shadow cluster too."""

    name: str
    key: tuple
    change: object

    def __call__(self, world):
        world.edit(self.key, self.change)


@dataclass(frozen=True)
class Sync:
    """Someone applies an old file, which no mark on the object had warned of. That alone may fail requests."""

    key: tuple
    name = "sync"

    def __call__(self, world):
        world.sync(self.key)


@dataclass(frozen=True)
class Stall:
    """The Gateway's controller does nothing for a while."""

    seconds: int
    name = "stall"

    def __call__(self, world):
        world.stall(self.seconds)


def synced(live, file):
    """As an apply leaves it: the file's fields win, and listeners are merged by name."""
    spec = copy.deepcopy(file["spec"])
    if "listeners" in spec:
        names = {each["name"] for each in live["spec"]["listeners"]}
        restored = [each for each in spec["listeners"] if each["name"] not in names]
        spec = live["spec"] | {"listeners": live["spec"]["listeners"] + restored}
    return live | {"spec": spec}


def hosts_at_risk(obj, hosts):
    """From a sync, and from a new route, which hides those of its host that have set their hostnames aside."""
    return set(hosts) & set(obj["spec"].get("hostnames") or ()) or set(hosts)


def random_event(layout, random):
    route, app = random.choice(routes_of(layout)), random.choice(layout.apps)
    return random.choice(
        [
            Sync(key_of(route)),
            Sync(key_of(route)),
            Sync(layout.key),
            Stall(random.choice([3, 12, 25])),
            Edit("new backend", key_of(route), _new_backend),
            Edit("new label", key_of(route), _new_label),
            Edit("new listener", layout.key, _new_listener),
            _creation("new route", _late_route(layout, app)),
            _creation("new guard on a route", _deny(route["metadata"]["namespace"], route["kind"], key_of(route)[2])),
            _creation("new guard on a listener", _deny(layout.home, "Gateway", "shared", app.listener)),
        ]
    )


def _creation(name, obj):
    return Edit(name, key_of(obj), lambda found: found or copy.deepcopy(obj))


def _deny(namespace, kind, name, section=None):
    return manifests.deny_all(namespace, f"late-{section or name}", kind, name, section)


def _late_route(layout, app):
    route = manifests.http_route(app.namespace, f"{app.name}-late", app.hostname, "late", layout.ref(app.listener))
    route["spec"]["rules"][0]["matches"] = [{"path": {"type": "Exact", "value": "/app"}}]
    return route


def _new_backend(route):
    for rule in route["spec"]["rules"]:
        for backend in rule.get("backendRefs", []):
            backend["name"] = "next"
    return route


def _new_label(route):
    route["metadata"]["labels"] = (route["metadata"].get("labels") or {}) | {"release": "2"}
    return route


def _new_listener(gateway):
    if all(each["name"] != "late" for each in gateway["spec"]["listeners"]):
        gateway["spec"]["listeners"].append(manifests.http_listener("late") | {"hostname": "late.test"})
    return gateway
