"""Ingresses on a cluster that stands still, and a model of how Envoy Gateway picks among the routes made of them."""

import base64
import hashlib
import re

from certshift.ingress import kinds
from certshift.ingress.controller import find_nginx
from certshift.ingress.convert import Target, convert
from certshift.ingress.server import Server
from certshift.kube.objects import encode_data
from certshift_lab import ingress as lab_ingress
from certshift_lab.manifests import SECRET, SERVICE, manifest, parent_ref
from tests.support.snapshot import Snapshot

HOST = "shop.lab.test"
SERVICES = ("web", "api", "admin", "next", "auth")
PARENTS = {"https": parent_ref("shop", HOST, "certshift", "ListenerSet"), "http": parent_ref("edge", "shared", "http")}


def ingress(paths=None, annotations=None, name="shop", namespace="shop", host=HOST, secret="shop-tls", age=0):
    found = lab_ingress.ingress(namespace, name, host, paths or {"/": "web"}, annotations, secret)
    found["metadata"]["creationTimestamp"] = f"{1000 - age:09}"
    return found


def service(name, namespace="shop", **spec):
    return manifest(*SERVICE, namespace, name, spec={"ports": [{"name": "http", "port": 80}]} | spec)


def sha(password):
    return b"{SHA}" + base64.b64encode(hashlib.sha1(password.encode()).digest())


def opaque(name, data, namespace="shop"):
    return manifest(*SECRET, namespace, name, type="Opaque", data=encode_data(data))


def server_of(*objects, settings=None, host=HOST):
    services = [service(name, namespace) for name in SERVICES for namespace in ("shop", "other")]
    cluster = Snapshot([*lab_ingress.installation(settings), *services, *objects])
    return Server(find_nginx(cluster, lab_ingress.CLASS), host)


def converted(*objects, inherited=None, schemes=("https", "http"), **options):
    parents = {scheme: PARENTS[scheme] for scheme in schemes}
    return convert(server_of(*objects, **options), Target("shop", HOST, parents, inherited or {}))


def pick(conversion, path, scheme="https", headers=None):
    """The route and the rule that get a request, or two Nones. Of rules that tie, only a route's own order counts."""
    fitting = [
        (_rank(match), -index, route, rule)
        for _, route in conversion.of(kinds.ROUTE)
        if route["spec"]["parentRefs"][0]["kind"] == PARENTS[scheme]["kind"]
        for index, rule in enumerate(route["spec"]["rules"])
        for match in rule["matches"]
        if _fits(match, path, headers or {})
    ]
    best = [each for each in fitting if each[0] == max(each[0] for each in fitting)]
    # The oldest route wins a tie, and one that closes a path is older than the one that opens it again.
    best = [each for each in best if "-closed-" in each[2]["metadata"]["name"]] or best
    assert len({each[2]["metadata"]["name"] for each in best}) <= 1, f"routes tie for {path}"
    return max(best, key=lambda each: each[1])[2:] if best else (None, None)


def _rank(match):
    path, headers = match["path"], match.get("headers", [])
    kind = ["PathPrefix", "RegularExpression", "Exact"].index(path["type"])
    return kind, len(path["value"]), len(headers), sum(each["type"] == "Exact" for each in headers)


def _fits(match, path, headers):
    def same(wanted, text):
        if wanted["type"] == "PathPrefix":
            return f"{text}/".startswith(wanted["value"].removesuffix("/") + "/")
        return text == wanted["value"] if wanted["type"] == "Exact" else re.fullmatch(wanted["value"], text)

    named = match.get("headers", [])
    return same(match["path"], path) and all(
        each["name"] in headers and same(each, headers[each["name"]]) for each in named
    )


def outcome(conversion, path, scheme="https", headers=None):
    """The Services that get the request, or a status."""
    _, rule = pick(conversion, path, scheme, headers)
    if rule is None:
        return 404
    if "backendRefs" in rule:
        return "+".join(ref["name"] for ref in rule["backendRefs"])
    return rule["filters"][0].get("requestRedirect", {"statusCode": 413})["statusCode"]


def policy(conversion, kind, path="/", scheme="https", headers=None):
    """The spec of the policy of this kind that applies to a request."""
    route, _ = pick(conversion, path, scheme, headers)
    place = route["metadata"]["namespace"], route["metadata"]["name"]
    aimed = (obj for _, obj in conversion.of(kind))
    return next(
        (
            each["spec"]
            for each in aimed
            if (each["metadata"]["namespace"], each["spec"]["targetRefs"][0]["name"]) == place
        ),
        {},
    )
