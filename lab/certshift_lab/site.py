"""One shared Gateway with live apps on it: the layout that certshift starts from."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from certshift_lab import client, manifests
from certshift_lab.client import Response
from certshift_lab.kube import Kube, Object, is_true
from certshift_lab.lab import Lab
from certshift_lab.load import Load
from certshift_lab.manifests import GATEWAY, NAMESPACE
from certshift_lab.waiting import until

DOMAIN = "lab.test"


@dataclass(frozen=True)
class LabApp:
    """An app's names. The Secret and the Certificate are in the Gateway's namespace."""

    name: str
    namespace: str
    hostname: str
    listener: str
    secret: str
    certificate: str
    route: str
    service: str

    @property
    def body(self) -> str:
        """What its backend answers."""
        return f"{self.namespace}/{self.service}"


class Site:
    """Makes the Gateway at once, and waits until its bystander app is served.

    Namespaces get a random suffix unless `unique` is off. `drain` is Envoy's drain time, such as "5s" (default 60 s).
    `manager` is the field manager of the site's writes. Each of the `envoys` has its own address.
    """

    def __init__(
        self, lab: Lab, *, drain: str | None = None, unique: bool = True, manager: str | None = None, envoys: int = 1
    ) -> None:
        self.lab = lab
        self.kube = Kube(lab.kubeconfig, manager) if manager else lab.kube
        self._suffix = f"-{secrets.token_hex(3)}" if unique else ""
        self._namespaces: list[str] = []
        self._bodies: dict[str, str] = {}
        self.name = "shared"
        self.namespace = self.add_namespace(self.unique("gateway"))
        self.bystander = self.name_app("bystander")
        self._add_app_objects([self.bystander])
        proxy = self.name if drain or envoys > 1 else None
        if proxy:
            self.kube.apply(manifests.envoy_proxy(self.namespace, proxy, drain, envoys))
        listeners = (manifests.http_listener(), self.listener_for(self.bystander))
        self.kube.create(manifests.gateway(self.namespace, self.name, *listeners, envoy_proxy=proxy))
        self.address = gateway_address(lab, self.namespace, self.name)
        self.addresses: list[str] = [each["value"] for each in self.gateway()["status"]["addresses"]]
        self.wait_until_served(self.bystander)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Delete the Gateway and the site's namespaces, and wait for its Envoy to stop."""
        self.kube.delete(*GATEWAY, self.namespace, self.name)
        for name in self._namespaces:
            self.kube.delete(*NAMESPACE, None, name)
        until(lambda: self.address not in self.lab.envoy_addresses(), "the site's Envoy to stop")

    def unique(self, name: str) -> str:
        """A name that no other site uses."""
        return name + self._suffix

    def gateway(self) -> Object:
        return until(lambda: self.kube.get(*GATEWAY, self.namespace, self.name), "the site's Gateway", timeout=0)

    def listeners(self) -> list[str]:
        return [listener["name"] for listener in self.gateway()["spec"]["listeners"]]

    def parent_ref(self, section: str | None = None) -> Object:
        return manifests.parent_ref(self.namespace, self.name, section)

    def name_app(self, name: str, namespace: str | None = None) -> LabApp:
        """The names that an app gets. Nothing is made."""
        namespace = namespace or self.unique(name)
        return LabApp(name, namespace, f"{name}.{DOMAIN}", f"tls-{name}", f"{name}-tls", f"{name}-cert", name, name)

    def listener_for(self, app: LabApp) -> Object:
        return manifests.https_listener(app.listener, app.hostname, app.secret, app.namespace)

    def add_apps(self, *names: str, namespace: str | None = None) -> list[LabApp]:
        """Give each app a backend, a certificate, a listener and a route, and wait until all are served."""
        apps = [self.name_app(name, namespace) for name in names]
        self._add_app_objects(apps)
        self.add_listener(*map(self.listener_for, apps))
        self.wait_until_served(*apps)
        return apps

    def add_namespace(self, name: str) -> str:
        """Make a namespace that goes with the site. One that exists already is left to its maker."""
        if name in self._namespaces:
            return name

        def not_terminating() -> bool:
            return "deletionTimestamp" not in (self.kube.get(*NAMESPACE, None, name) or {}).get("metadata", {})

        until(not_terminating, f"the old namespace {name} to go")
        if self.kube.get(*NAMESPACE, None, name) is None:
            self.kube.apply(manifests.namespace(name))
            self._namespaces.append(name)
        return name

    def add_backend(self, namespace: str, name: str, *, h2c: bool = False) -> str:
        """Make a Service on port 80, and its namespace if need be. Returns the body that it answers with."""
        body = f"{self.add_namespace(namespace)}/{name}"
        self.kube.apply(*manifests.backend(namespace, name, self.lab.add_backend(body), h2c))
        return body

    def add_certificate(self, name: str, secret: str, *hostnames: str, namespace: str | None = None) -> None:
        """Make a Certificate, by default in the Gateway's namespace, and wait until it is Ready."""
        self.kube.apply(manifests.certificate(namespace or self.namespace, name, secret, *hostnames))
        self._wait_until_issued(namespace or self.namespace, name)

    def is_issued(self, namespace: str, name: str) -> bool:
        """A busy cert-manager can miss the Secret that it has just written, and be Ready while it issues again."""
        certificate = self.kube.get(*manifests.CERTIFICATE, namespace, name)
        return is_true(certificate, "Ready") and not is_true(certificate, "Issuing")

    def add_listener(self, *listeners: Object) -> None:
        appends = [{"op": "add", "path": "/spec/listeners/-", "value": listener} for listener in listeners]
        self.kube.patch(*GATEWAY, self.namespace, self.name, appends)

    def remove_listener(self, name: str) -> None:
        path = f"/spec/listeners/{self.listeners().index(name)}"
        removal = [{"op": "test", "path": f"{path}/name", "value": name}, {"op": "remove", "path": path}]
        self.kube.patch(*GATEWAY, self.namespace, self.name, removal)

    def request(
        self, hostname: str, path: str = "/", port: int = 443, *, tls: bool | None = None, identity: Path | None = None
    ) -> Response:
        """One GET on a new connection, with TLS unless the port is 80. Raises OSError if nothing answers."""
        secure = port != 80 if tls is None else tls
        context = client.tls_context(self.lab.ca_file, [client.HTTP2, client.HTTP1], identity) if secure else None
        return client.request(self.address, port, hostname, path, context)

    def answers(self, hostname: str, status: int = 200, body: str | None = None, port: int = 443) -> bool:
        try:
            response = self.request(hostname, port=port)
        except client.REQUEST_ERRORS:
            return False
        return response.status == status and body in (None, response.body)

    def wait_until_served(self, *apps: LabApp | str, status: int = 200, port: int = 443) -> None:
        for app in apps:
            self._wait_for_answer(_hostname(app), status, port)

    def load(self, *apps: LabApp | str, **options: Any) -> Load:
        """A Load on these apps or hostnames and on the bystander. Each app must answer with its own body."""
        bodies = self._bodies | {app.hostname: app.body for app in apps if isinstance(app, LabApp)}
        options["bodies"] = bodies | options.get("bodies", {})
        options.setdefault("ca_file", self.lab.ca_file)
        return Load(self.address, map(_hostname, [*apps, self.bystander]), **options)

    def _add_app_objects(self, apps: list[LabApp]) -> None:
        for app in apps:
            self.kube.apply(manifests.certificate(self.namespace, app.certificate, app.secret, app.hostname))
        for app in apps:
            self._bodies[app.hostname] = self.add_backend(app.namespace, app.service)
            parent = self.parent_ref(app.listener)
            self.kube.apply(manifests.http_route(app.namespace, app.route, app.hostname, app.service, parent))
        for app in apps:
            self._wait_until_issued(self.namespace, app.certificate)

    def _wait_until_issued(self, namespace: str, name: str) -> None:
        until(lambda: self.is_issued(namespace, name), f"Certificate {name}")

    def _wait_for_answer(self, hostname: str, status: int, port: int) -> None:
        body = self._bodies.get(hostname) if status == 200 else None
        until(lambda: self.answers(hostname, status, body, port), f"{hostname} to answer {status}")


def gateway_address(lab: Lab, namespace: str, name: str) -> str:
    """Wait until any Gateway is Programmed, and return its address."""

    def programmed() -> Object | None:
        gateway = lab.kube.get(*GATEWAY, namespace, name)
        return gateway if is_true(gateway, "Programmed") else None

    gateway = until(programmed, f"Gateway {namespace}/{name} to be Programmed (see {lab.logs})")
    return str(gateway["status"]["addresses"][0]["value"])


def _hostname(app: LabApp | str) -> str:
    return app.hostname if isinstance(app, LabApp) else app
