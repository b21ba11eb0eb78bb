"""A site whose certificates come from ACME. Meanwhile the lab's cert-manager gives way to the whole one."""

import base64
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from certshift_lab import manifests, programs
from certshift_lab.acme import servers
from certshift_lab.acme.servers import Pebble
from certshift_lab.acme.stand_in_solver_kubelet import StandInSolverKubelet
from certshift_lab.credentials import Credentials
from certshift_lab.kube import ApiError, Object, is_true
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE, CLUSTER_ISSUER, manifest
from certshift_lab.processes import Server
from certshift_lab.site import DOMAIN, LabApp, Site
from certshift_lab.waiting import until

PROGRAMS = ("cert-manager-acme", "pebble", "pebble-challtestsrv")
_WEBHOOK_PORT = 10250


class Acme:
    """Clients trust the root of `http01`, through the lab's CA file, for as long as the `with` block lasts."""

    def __init__(self, site: Site, folder: Path) -> None:
        self.site, self.kube, self._folder, self._logs = site, site.kube, folder, site.lab.logs
        self._credentials, self._cleanup = Credentials(folder), ExitStack()

    def __enter__(self) -> Self:
        programs.install(*map(programs.find, PROGRAMS))
        self._credentials.create()
        lab = self.site.lab
        with ExitStack() as unless_started:
            unless_started.push(self)
            self._cleanup.callback(lab.ca_file.write_bytes, lab.ca_file.read_bytes())
            self._cleanup.callback(servers.test_dns(self.site.address, self._logs).stop)
            self.http01 = self._pebble("pebble", 14000, servers.TEST_DNS)
            self.trust(self.http01)
            self._cleanup.callback(StandInSolverKubelet(self.kube).stop)
            lab.stop("cert-manager")
            self._cleanup.callback(lab.start, "cert-manager")
            self._start_cert_manager()
            unless_started.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def trust(self, pebble: Pebble) -> None:
        self.site.lab.ca_file.write_bytes(self.site.lab.ca_file.read_bytes() + pebble.root)

    def start_dns01(self) -> Pebble:
        """A second CA, which asks BIND. Nobody trusts it yet, as with a staging server."""
        self._cleanup.callback(servers.bind(DOMAIN, self._folder, self._logs).stop)
        return self._pebble("pebble-dns01", 14002, servers.BIND)

    def http01_solver(self, *parents: Object, **more: Any) -> Object:
        return {"http01": {"gatewayHTTPRoute": {"parentRefs": list(parents), "serviceType": "ClusterIP"}}, **more}

    def dns01_solver(self, **more: Any) -> Object:
        """After its own check cert-manager would wait a minute for caches, and the lab has none."""
        return {"dns01": {"rfc2136": {"nameserver": servers.BIND}}, "waitInsteadOfSelfCheck": "1s", **more}

    def add_issuer(self, name: str, pebble: Pebble, *solvers: Object) -> str:
        """Returns the ClusterIssuer's name, once it has its account."""
        name = self.site.unique(name)
        acme = {"server": pebble.directory, "caBundle": self._ca_bundle(), "privateKeySecretRef": {"name": name}}
        self.kube.apply(manifest(*CLUSTER_ISSUER, None, name, spec={"acme": acme | {"solvers": list(solvers)}}))
        self._cleanup.callback(self.kube.delete, *CLUSTER_ISSUER, None, name)
        until(lambda: is_true(self.kube.get(*CLUSTER_ISSUER, None, name), "Ready"), f"ClusterIssuer {name}")
        return name

    def add_apps(self, issuer: str, *names: str, **certificate: Any) -> list[LabApp]:
        """As `Site.add_apps`. `certificate` has more fields for each Certificate's spec, or its `metadata`."""
        site, metadata = self.site, certificate.pop("metadata", {})
        apps = [site.name_app(name) for name in names]
        for app in apps:
            found = manifests.certificate(
                site.namespace, app.certificate, app.secret, app.hostname, issuer=issuer, **certificate
            )
            self.kube.apply(found | {"metadata": found["metadata"] | metadata})
            site.add_backend(app.namespace, app.service)
        for app in apps:
            self.wait_until_issued(site.namespace, app.certificate)
            parent = site.parent_ref(app.listener)
            self.kube.apply(manifests.http_route(app.namespace, app.route, app.hostname, app.service, parent))
        site.add_listener(*map(site.listener_for, apps))
        site.wait_until_served(*apps)
        return apps

    def wait_until_issued(self, namespace: str, name: str) -> None:
        what = f"Certificate {namespace}/{name} (see {self._logs})"
        until(lambda: is_true(self.kube.get(*CERTIFICATE, namespace, name), "Ready"), what, timeout=180)

    def renew(self, namespace: str, name: str) -> None:
        """What `cmctl renew` does."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        issuing = {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered", "lastTransitionTime": now}
        change = [{"op": "add", "path": "/status/conditions/-", "value": issuing}]
        self.kube.patch(*CERTIFICATE, namespace, name, change, "status")

    def _ca_bundle(self) -> str:
        return base64.b64encode(self._credentials.ca_file.read_bytes()).decode()

    def _pebble(self, name: str, port: int, dns: str) -> Pebble:
        pebble = Pebble(name, port, dns, self._credentials, self._logs)
        self._cleanup.callback(pebble.server.stop)
        return pebble

    def _start_cert_manager(self) -> None:
        flags = [
            f"--kubeconfig={self.site.lab.kubeconfig}",
            f"--cluster-resource-namespace={CERT_MANAGER_NAMESPACE}",
            f"--secure-port={_WEBHOOK_PORT}",
            f"--tls-cert-file={self._credentials.server_file}",
            f"--tls-private-key-file={self._credentials.server_file}",
            f"--http01-nameserver={servers.TEST_DNS}",
            f"--dns01-nameserver={servers.BIND}",
        ]
        server = Server("cert-manager-acme", [programs.path("cert-manager-acme"), *flags], self._logs)
        server.start()
        self._cleanup.callback(server.stop)
        server.wait_until(lambda: servers.listens(f"127.0.0.1:{_WEBHOOK_PORT}"))
        self._register("Mutating", "mutate", ["certificaterequests"], ["CREATE"])
        self._register("Validating", "validate", ["*/*"], ["CREATE", "UPDATE"])
        server.wait_until(self._refuses_nameless_certificate, "to judge Certificates")

    def _register(self, type_: str, path: str, resources: list[str], operations: list[str]) -> None:
        groups = ["cert-manager.io", "acme.cert-manager.io"]
        webhook = {
            "name": "webhook.cert-manager.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": f"https://localhost:{_WEBHOOK_PORT}/{path}", "caBundle": self._ca_bundle()},
            "rules": [{"apiGroups": groups, "apiVersions": ["v1"], "operations": operations, "resources": resources}],
        }
        place = ("admissionregistration.k8s.io/v1", f"{type_}WebhookConfiguration", None, "cert-manager")
        self.kube.apply(manifest(*place, webhooks=[webhook]))
        self._cleanup.callback(self.kube.delete, *place)

    def _refuses_nameless_certificate(self) -> bool:
        try:
            self.kube.create(manifests.certificate(self.site.namespace, "nameless", "nameless"))
        except ApiError as error:
            return "denied the request" in str(error)
        self.kube.delete(*CERTIFICATE, self.site.namespace, "nameless")
        return False
