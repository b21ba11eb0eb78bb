"""Gateways with apps on them, written out or drawn at random, as manifests and the stack file that moves the apps."""

from dataclasses import dataclass

from certshift_lab import manifests
from tests.support.envoy_model import NEW
from tests.support.fake_cluster import FakeCluster
from tests.support.fake_stack import FakeStack

WILDCARD = "*.shared.lab.test"
STRANGERS = ["stranger.lab.test", "stranger.shared.lab.test"]
CANARY = ("x-canary", "yes")
NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class App:
    name: str
    namespace: str
    hostname: str
    listener: str
    shared: bool = False


class Layout:
    """`unique` turns a namespace's short name into its real one."""

    def __init__(self, unique=lambda name: name):
        self.unique, self.objects, self.apps, self.strangers = unique, [], [], list(STRANGERS)
        self.home = self.namespace("gateway")
        self.key = ("Gateway", self.home, "shared")
        self.gateway = self.add(manifests.gateway(self.home, "shared", manifests.http_listener()))
        self.listeners = self.gateway["spec"]["listeners"]
        self.config = {
            "issuers": {"lab": {"existing": {"name": manifests.ISSUER}}},
            "gateways": {"public": {"namespace": self.home, "name": "shared"}},
            "apps": {},
        }

    def add(self, obj):
        self.objects.append(obj)
        return obj

    def find(self, kind, name):
        return next(obj for obj in self.objects if (obj["kind"], obj["metadata"]["name"]) == (kind, name))

    def deployment(self, name, image, arguments=(), **metadata):
        spec = {"template": {"spec": {"containers": [{"image": image, "args": list(arguments)}]}}}
        self.add(manifests.manifest(*manifests.DEPLOYMENT, self.home, name, metadata=metadata, spec=spec))

    def namespace(self, name):
        if manifests.namespace(self.unique(name)) not in self.objects:
            self.add(manifests.namespace(self.unique(name)))
        return self.unique(name)

    def ref(self, section=None):
        return manifests.parent_ref(self.home, "shared", section)

    def allow_listeners(self, source, **selector):
        self.gateway["spec"]["allowedListeners"] = {"namespaces": {"from": source} | selector}

    def shared_listener(self, hostname=None, name="https"):
        self.add(manifests.certificate(self.home, name, f"{name}-tls", WILDCARD))
        self.listeners.append(manifests.https_listener(name, hostname, f"{name}-tls"))

    def keep_http2(self):
        target = {"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "shared"}
        spec = {"targetRefs": [target], "tls": {"alpnProtocols": ["h2", "http/1.1"]}}
        self.add(manifests.manifest(manifests.SECURITY_POLICY[0], "ClientTrafficPolicy", self.home, "alpn", spec=spec))

    def app(self, name, namespace=None, *, on=None, domain="lab.test", routed=True):
        """With `on`, the app is on that shared listener. Otherwise it gets a listener and a certificate."""
        hostname = f"{name}.{'shared.lab.test' if on else domain}"
        app = App(name, self.namespace(namespace or name), hostname, on or f"tls-{name}", bool(on))
        if not on:
            self.add(manifests.certificate(self.home, f"{name}-cert", f"{name}-tls", hostname))
            self.listeners.append(manifests.https_listener(app.listener, hostname, f"{name}-tls"))
        if routed:
            self.route(app.namespace, name, [hostname], [self.ref(app.listener)])
        self.apps.append(app)
        self.config["apps"][name] = {
            "gateway": "public",
            "namespace": app.namespace,
            "hostname": hostname,
            "certificate": {"certManager": {"issuer": "lab"}},
        }
        return app

    def route(self, namespace, name, hostnames, refs, *, path=None, exact=False, canary=False, grpc=False):
        route = (manifests.grpc_route if grpc else manifests.http_route)(namespace, name, None, name, *refs)
        route["spec"] |= {"hostnames": hostnames} if hostnames else {}
        match = {"headers": [{"type": "Exact", "name": CANARY[0], "value": CANARY[1]}]} if canary else {}
        if path and grpc:
            match["method"] = {"type": "Exact", "service": path[1:]}
        elif path:
            match["path"] = {"type": "Exact" if exact else "PathPrefix", "value": path}
        route["spec"]["rules"][0] |= {"matches": [match]} if match else {}
        return self.add(route)

    def redirect(self, namespace, name, hostnames, section="http"):
        route = self.route(namespace, name, hostnames, [self.ref(section)])
        redirect = {"type": "RequestRedirect", "requestRedirect": {"scheme": "https", "statusCode": 301}}
        route["spec"]["rules"] = [{"filters": [redirect]}]

    def deny_listener(self, name):
        return self.add(manifests.deny_all(self.home, f"deny-{name}", "Gateway", "shared", name))

    def deny_route(self, route):
        namespace, name = route["metadata"]["namespace"], route["metadata"]["name"]
        return self.add(manifests.deny_all(namespace, f"deny-route-{name}", route["kind"], name))

    def stack(self, version=NEW, **options):
        return FakeStack(FakeCluster(self.objects, self.key, version, **options), self.config)


def every_order(version, unique=lambda name: name):
    """One app for each order of steps, with a policy of each scope."""
    layout = Layout(unique)
    layout.shared_listener()
    layout.keep_http2()
    bare = layout.app("bare")
    layout.route(
        layout.namespace("elsewhere"), "bare-api", [bare.hostname], [layout.ref(bare.listener)], path="/api", grpc=True
    )
    if version == NEW:
        layout.deny_listener(bare.listener)
    admitted, fenced = (layout.app(name, routed=False) for name in ("admitted", "fenced"))
    layout.route(
        admitted.namespace, "admitted", [admitted.hostname], [layout.ref("http"), layout.ref(admitted.listener)]
    )
    layout.route(fenced.namespace, "fenced", [fenced.hostname], [layout.ref("http"), layout.ref(fenced.listener)])
    layout.allow_listeners("Selector", selector={"matchExpressions": [_names("In", [fenced.namespace])]})
    layout.app("alone", on="https")
    widened = layout.app("widened", on="https")
    layout.deny_route(
        layout.route(widened.namespace, "widened-api", [widened.hostname], [layout.ref("https")], path="/api")
    )
    return layout


def _names(operator, namespaces):
    return {"key": NAME_LABEL, "operator": operator, "values": namespaces}


def random_layout(random, unique=lambda name: name):
    def chance(odds):
        return random.random() < odds

    layout = Layout(unique)
    shared = random.choice([[], [], [None], [None], [WILDCARD], [WILDCARD, None]])
    for hostname, name in zip(shared, ("https", "fallback"), strict=False):
        layout.shared_listener(hostname, name)
    if shared and chance(0.9):
        layout.keep_http2()
    for name in "abcd"[: random.randint(1, 4)]:
        namespace = random.choice(["red", "red", "blue", name, name, "gateway"])
        on = "https" if shared and chance(0.45) else None
        layout.app(name, namespace, on=on, domain=random.choice(["lab.test", "shared.lab.test"]), routed=False)
    for app in layout.apps:
        _draw_routes(layout, app, random, chance)
        if not app.shared and chance(0.12):
            layout.deny_listener(app.listener)
        entry = layout.config["apps"][app.name]
        if chance(0.15):
            secret = f"{app.listener if app.shared else app.name}-tls"
            entry["certificate"] = {"secretName": secret, "namespace": layout.home}
        if chance(0.12) and len(layout.config["apps"]) > 1:
            del layout.config["apps"][app.name]
    _draw_gateway(layout, bool(shared), random, chance)
    return layout


def _draw_routes(layout, app, random, chance):
    own = [layout.ref(app.listener)]
    http = "http"
    if not app.shared and chance(0.2):
        http = f"{app.name}-http"
        layout.listeners.append(manifests.http_listener(http) | {"hostname": app.hostname})
    other = random.choice(layout.apps)
    both = [layout.ref(name) for name in dict.fromkeys([app.listener, other.listener])]
    hostnames, refs = random.choice(
        [([app.hostname], own)] * 5
        + [
            ([app.hostname], [layout.ref()]),
            ([app.hostname], [layout.ref() | {"port": 443}]),
            ([app.hostname], [*own, layout.ref(http)]),
            ([app.hostname, f"www-{app.hostname}"], random.choice([own, [layout.ref()]])),
            ([app.hostname] if app.shared else random.choice([[], ["*.lab.test"]]), own),
        ]
    )
    layout.strangers += [host for host in hostnames if host.startswith("www-")]
    only_path = "/app" if chance(0.1) else None
    routes = [layout.route(app.namespace, app.name, hostnames, refs, path=only_path, grpc=chance(0.15))]
    if chance(0.35):
        namespace = layout.namespace("elsewhere") if chance(0.4) else app.namespace
        match = random.choice([{"path": "/api"}] * 3 + [{"path": "/api/v1", "exact": True}, {"canary": True}])
        match |= {"grpc": match == {"path": "/api"} and chance(0.2)}
        routes.append(layout.route(namespace, f"{app.name}-extra", [app.hostname], random.choice([own, refs]), **match))
    if other != app and chance(0.2):
        hosts, parents = [app.hostname, other.hostname], random.choice([both, both, [layout.ref()]])
        routes.append(layout.route(app.namespace, f"{app.name}-both", hosts, parents, path=f"/both-{app.name}"))
    if refs == own and chance(0.2):
        layout.redirect(app.namespace, f"{app.name}-redirect", [app.hostname], http)
    if chance(0.2):
        layout.deny_route(random.choice(routes))
    if not app.shared and chance(0.3):
        # Routes of other namespaces then fail to attach, as they might by mistake.
        selector = {"from": "Selector", "selector": {"matchLabels": {NAME_LABEL: app.namespace}}}
        listener = next(each for each in layout.listeners if each["name"] == app.listener)
        listener["allowedRoutes"] = {"namespaces": {"from": "Same"} if app.namespace == layout.home else selector}


def _draw_gateway(layout, shared, random, chance):
    if chance(0.3):
        layout.redirect(layout.home, "redirect", [])
    if shared and chance(0.3):
        refs = [layout.ref("https" if chance(0.8) else None)]
        layout.route(
            layout.home,
            "catch-all",
            random.choice([[], [], [WILDCARD]]),
            refs,
            path=random.choice([None] * 3 + ["/api"]),
        )
    if shared and chance(0.08):
        layout.deny_listener("https")
    if chance(0.3):
        random.shuffle(layout.listeners)
    some = [app.namespace for app in layout.apps if chance(0.5)] or ["another"]
    terms = [_names(random.choice(["In"] * 4 + ["NotIn"]), sorted(set(some)))]
    if source := random.choice([None, None, None, "None", "All", "All", "Same", "Selector"]):
        layout.allow_listeners(source, **({"selector": {"matchExpressions": terms}} if source == "Selector" else {}))
    gateway = layout.config["gateways"]["public"]
    gateway |= {"waveSize": random.randint(1, 2)} if chance(0.3) else {}
    gateway |= {"probe": {"statusOnly": True}} if chance(0.25) else {}
