"""Copies a fake cluster's objects to the lab, and compares the real Envoy Gateway with the model."""

import http.client
import socket
import ssl
from contextlib import suppress

from certshift_lab.errors import LabError
from certshift_lab.kube import CRD
from certshift_lab.waiting import until
from tests.support.envoy_model import NEW, NO_CONNECTION, OLD, Reply, key_of, leaf_of
from tests.support.envoy_status import statuses
from tests.support.fake_cluster import ROOT

_IN_ORDER = (
    "Secret",
    "ReferenceGrant",
    "ClientTrafficPolicy",
    "SecurityPolicy",
    "HTTPRoute",
    "GRPCRoute",
    "ListenerSet",
)
_PATIENCE_SECONDS = 60


def version_of(lab):
    crd = lab.kube.get(*CRD, None, "securitypolicies.gateway.envoyproxy.io")
    return NEW if "'ListenerSet'" in str(crd["spec"]["versions"]).replace("\\", "") else OLD


class Mirror:
    """It takes over the site's Gateway. Make the layouts with `site.unique`."""

    def __init__(self, site, roots=None):
        self._roots = roots or ROOT["tls.crt"].decode()
        self._site, self._kube, self._applied, self._backends = site, site.kube, {}, set()

    def show(self, model):
        """Returns once the status is the model's. Envoy itself may still be behind."""
        kept = [obj for key, obj in model.objects.items() if key[0] in _IN_ORDER and key[1] != "cert-manager"]
        wanted = {key_of(obj): _bare(obj) for obj in sorted(kept, key=lambda obj: _IN_ORDER.index(obj["kind"]))}
        for key, obj in wanted.items():
            if self._applied.get(key) != obj:
                self._prepare(obj)
                self._kube.apply(obj)
        gateway = model.objects[model.gateway]
        self._kube.patch(
            gateway["apiVersion"], *model.gateway, [{"op": "add", "path": "/spec", "value": gateway["spec"]}]
        )
        for key in self._applied.keys() - wanted.keys():
            self._kube.delete(self._applied[key]["apiVersion"], *key)
        self._applied = wanted
        said = {key: status for key, status in statuses(model, {}).items() if not key[0].endswith("Policy")}
        expected = {key: _verdicts(model.objects[key] | {"status": status}) for key, status in said.items()}
        _agree(
            lambda: {key: _verdicts(self._kube.get(model.objects[key]["apiVersion"], *key)) for key in said}, expected
        )

    def compare(self, model, hosts, asks):
        """Every request, under every SNI and on port 80. Returns the replies."""
        expected = {}
        for sni in (None, *hosts):
            if chain := sni and model.chain(443, sni):
                expected[sni, "TLS"] = leaf_of(chain.certificate).serial_number, model.alpn(chain)
            for host in hosts:
                sent = [(host, *ask) for ask in asks] + [(f"{host}:443", "/", ())]
                expected |= {(sni, each): model.request(443 if sni else 80, sni, *each) for each in sent}
        _agree(lambda: self._observe(expected), expected)
        return [reply for reply in expected.values() if isinstance(reply, Reply)]

    def connect(self, sni, protocols=("http/1.1",)):
        connection = http.client.HTTPConnection(self._site.address, 443 if sni else 80, timeout=_PATIENCE_SECONDS)
        connection.connect()
        connection.auto_open = False
        if sni:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.load_verify_locations(cadata=self._roots)
            context.set_alpn_protocols(list(protocols))
            connection.sock = context.wrap_socket(connection.sock, server_hostname=sni)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _observe(self, questions):
        connections, found = {}, {}
        for sni, ask in questions:
            found[sni, ask] = NO_CONNECTION
            with suppress(OSError, http.client.HTTPException):
                if ask == "TLS":
                    with self.connect(sni, ("h2", "http/1.1")).sock as tls:
                        found[sni, ask] = (
                            int(tls.getpeercert()["serialNumber"], 16),
                            tls.selected_alpn_protocol() or "http/1.1",
                        )
                    continue
                if sni not in connections:
                    connections[sni] = None
                    connections[sni] = self.connect(sni)
                if connections[sni]:
                    found[sni, ask] = ask_on(connections[sni], *ask)
        for connection in filter(None, connections.values()):
            connection.close()
        return found

    def _prepare(self, obj):
        namespace = self._site.add_namespace(obj["metadata"]["namespace"])
        for rule in obj["spec"]["rules"] if obj["kind"].endswith("Route") else ():
            for place in {(namespace, ref["name"]) for ref in rule.get("backendRefs", [])} - self._backends:
                self._site.add_backend(*place)
                self._backends.add(place)


def ask_on(connection, host, path="/", headers=()):
    connection.request("GET", path, headers={"host": host, **dict(headers)})
    response = connection.getresponse()
    body = response.read().decode()
    return Reply(response.status, body if response.status == 200 else "")


def _agree(observe, expected):
    """The controller and Envoy take their time, so look until they agree, and show the differences if they never do."""
    differences = {}

    def agrees():
        differences.clear()
        for key, real in observe().items():
            said = expected[key]
            # A refusal has no body to tell the route by.
            if real != (Reply(403) if isinstance(said, Reply) and said.status == 403 else said):
                differences[key] = f"{key}: Envoy Gateway {real}, model {said}"
        return not differences

    try:
        until(agrees, "the model's answers", _PATIENCE_SECONDS)
    except LabError:
        raise AssertionError("\n".join(differences.values())) from None


def _bare(obj):
    metadata = {key: obj["metadata"][key] for key in ("namespace", "name")}
    return {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}


def _verdicts(obj):
    """What the planner reads of a status, at the object's generation."""
    status, generation = obj.get("status", {}), obj["metadata"]["generation"]

    def said(holder, type_):
        fresh = (each for each in holder.get("conditions", []) if each.get("observedGeneration") == generation)
        return next(((each["status"], each["reason"]) for each in fresh if each["type"] == type_), ("", ""))

    if obj["kind"].endswith("Route"):
        found = ((each["parentRef"], said(each, "Accepted")) for each in status.get("parents", []))
        return {(ref["name"], ref.get("sectionName"), ref.get("port")): each for ref, each in found if each[0]}
    listeners = {
        each["name"]: (said(each, "Programmed")[0], said(each, "ResolvedRefs"), said(each, "Conflicted")[0] == "True")
        for each in status.get("listeners", [])
        if said(each, "Programmed")[0]
    }
    return listeners, said(status, "Accepted")[1] == "NotAllowed", said(status, "Accepted")[0]
