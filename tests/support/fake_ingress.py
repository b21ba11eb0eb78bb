"""A fake cluster with an ingress-nginx beside its Gateway, and DNS. Its clients are on no allow list."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

from cryptography.hazmat.primitives import hashes

from certshift.ingress import kinds
from certshift.ingress.controller import find_nginx
from certshift.ingress.server import Server
from certshift.kube.kinds import SERVICE
from certshift.probes.dns import Lookup
from certshift.probes.https import Answer
from certshift_lab import ingress as lab_ingress
from certshift_lab import manifests
from tests.support import ingresses
from tests.support.envoy_model import NEW, leaf_of
from tests.support.ingresses import HOST, ingress
from tests.support.layouts import Layout

OLD_ADDRESS = "192.0.2.80"
ALLOW = {"whitelist-source-range": "10.0.0.0/8"}


class IngressLayout(Layout):
    """The app `shop`, whose path `/admin` has an Ingress of its own with an allow list."""

    def __init__(self):
        super().__init__()
        self.namespace("shop")
        self.objects += [*lab_ingress.installation(), *map(ingresses.service, ingresses.SERVICES)]
        self.main = self.ingress()
        self.admin = self.ingress({"/admin": "web"}, ALLOW, "admin")
        self.certificate = self.add(manifests.certificate("shop", "shop-tls", "shop-tls", HOST))
        self.entry = {"gateway": "public", "namespace": "shop", "hostname": HOST, "fromIngress": "shop"}
        self.config["apps"]["shop"] = self.entry
        self.entry["certificate"] = {"secretName": "shop-tls"}

    def ingress(self, *arguments, **options):
        return self.add(
            ingress(*arguments, **options) | {"status": {"loadBalancer": {"ingress": [{"ip": OLD_ADDRESS}]}}}
        )

    def annotate(self, **notes):
        self.main["metadata"]["annotations"] |= {
            lab_ingress.PREFIX + key.replace("_", "-"): notes[key] for key in notes
        }

    def external_dns(self, *arguments):
        self.deployment("external-dns", "external-dns:v0.21.0", arguments)

    def stack(self, version=NEW, lag=0, seed=0):
        stack = super().stack(version, lag=lag, random=Random(seed))
        cluster = stack.cluster
        added = (
            kinds.INGRESS,
            kinds.INGRESS_CLASS,
            kinds.DAEMON_SET,
            SERVICE,
            *kinds.POLICIES,
            kinds.ROUTE_FILTER,
            kinds.BACKEND,
        )
        stack.kinds = list(dict.fromkeys([*stack.kinds, *added]))
        stack.dns, stack.old_answers = {HOST: {OLD_ADDRESS}}, {}
        owner = cluster.objects["Ingress", "shop", "shop"]["metadata"]["uid"]
        reference = {"apiVersion": kinds.INGRESS.api_version, "kind": "Ingress", "name": "shop", "uid": owner}
        cluster.patch(("Certificate", "shop", "shop-tls"), {"metadata": {"ownerReferences": [reference]}})
        usual = cluster.answer

        def answer(probe):
            if isinstance(probe, Lookup):
                return frozenset(stack.dns.get(probe.name, {probe.name} if probe.name[0].isdigit() else ()))
            if probe.address == OLD_ADDRESS:
                return _nginx(stack, probe)
            served = Answer(0) if probe.plain else usual(probe)
            status = gateway_status(cluster, probe.path, "http" if probe.plain else "https", probe.hostname)
            return served if served.status is None else replace(served, status=status)

        cluster.answer = answer
        return stack


def _nginx(stack, probe):
    server = Server(find_nginx(stack.view(), lab_ingress.CLASS), probe.hostname)
    location = server.location_for(probe.path)
    status = (
        404
        if location.backend is None
        else 403
        if "whitelist-source-range" in server.nginx.annotations(location.ingress)
        else 200
    )
    if probe.plain:
        return Answer(308 if server.has_tls else status)
    served = (
        leaf_of(stack.cluster.objects["Secret", *server.secret]["data"]["tls.crt"]).fingerprint(hashes.SHA256()).hex()
    )
    return stack.old_answers.get(probe.path) or Answer(status, "h2", served)


def gateway_status(cluster, path, scheme="https", hostname=HOST):
    """By the objects that the controller has seen so far."""
    seen = list(cluster.envoy.objects.values())
    routes = [each for each in seen if each["kind"] == "HTTPRoute" and each["spec"].get("hostnames") == [hostname]]
    route, rule = ingresses.pick(SimpleNamespace(of=lambda _: [(None, each) for each in routes]), path, scheme)
    if rule is None:
        return 404
    if rule.keys() == {"matches"}:
        return 500
    if any(each["kind"] == "SecurityPolicy" and each["metadata"]["name"] == route["metadata"]["name"] for each in seen):
        return 403
    return 200 if "backendRefs" in rule else 308
