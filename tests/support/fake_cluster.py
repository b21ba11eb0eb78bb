"""A fake cluster: stand-ins for the API server and cert-manager, around the model of Envoy Gateway."""

import copy
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from random import Random

from cryptography.hazmat.primitives import hashes

from certshift.kube.objects import encode_data
from certshift.probes.https import Answer
from certshift_lab.manifests import CLASS_NAME, CLUSTER_ISSUER, GATEWAY_CLASS, ISSUER, SECRET, manifest
from tests.support.authorities import issue
from tests.support.envoy_model import NEW, EnvoyModel, certifies, key_of, leaf_of, names_in, target_of
from tests.support.envoy_status import conditions, statuses

ROOT = issue("fake root", ca=True)
STRANGE_ROOT = issue("strange root", ca=True)
DRAIN = timedelta(seconds=60)
_CLASS = {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller"}
_UNREAD = ("GatewayClass", "Certificate", "ClusterIssuer", "Issuer", "CustomResourceDefinition", "Deployment")


class InvalidError(Exception):
    """The API server's validation would refuse the object."""


@cache
def issued(hosts, revision=0, trusted=True):
    return issue(hosts[0], ROOT if trusted else STRANGE_ROOT, hosts=hosts)


def tls_secret(namespace, name, files, **metadata):
    return manifest(*SECRET, namespace, name, metadata=metadata, type="kubernetes.io/tls", data=encode_data(files))


def policy_crd(plural, version):
    kinds = "'Gateway'" + ", 'HTTPRoute'" * (plural != "clienttrafficpolicies") + ", 'ListenerSet'" * (version == NEW)
    spec = {"x-kubernetes-validations": [{"rule": f"self.targetRefs.all(ref, ref.kind in [{kinds}])"}]}
    versions = [{"name": "v1alpha1", "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}}]
    name = f"{plural}.gateway.envoyproxy.io"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", None, name, spec={"versions": versions})


class FakeCluster:
    """The controllers work only in `tick`. Each kind's changes reach Envoy Gateway in order, up to `lag` ticks late.

    Its status takes `lag` ticks more. So one kind can overtake another, but not by a whole round trip: without that,
    no status could show that a deleted ListenerSet has been seen.
    """

    def __init__(self, objects, gateway, version=NEW, lag=0, random=None):
        self.gateway, self.version, self.lag, self.random = gateway, version, 0, random or Random(0)
        self.now, self.objects, self.issuances = datetime.now(UTC), {}, []
        self.on_write = self.on_configure = lambda: None
        self.amend_status = lambda key, status: status
        """Lets a test say something else than a healthy controller would. None writes nothing."""
        self.mutate = lambda obj: obj
        """Lets a test give back another object, as a mutating webhook would."""
        self._numbers, self._ticks, self._events, self._seen = count(1), 0, [], {}
        self._unreported, self._secrets_made, self._overtaken = [], {}, {}
        issuer = manifest(*CLUSTER_ISSUER, None, ISSUER, spec={"ca": {"secretName": ISSUER}})
        crds = [policy_crd(plural, version) for plural in ("securitypolicies", "clienttrafficpolicies")]
        ours = manifest(*GATEWAY_CLASS, None, CLASS_NAME, spec=_CLASS)
        for obj in [issuer, ours, tls_secret("cert-manager", ISSUER, ROOT), *crds, *objects]:
            self.store(obj)
        self.settle()
        self.lag = lag
        self.issuances.clear()

    def store(self, obj):
        """Create or replace. Stored objects are never changed in place."""
        obj, old = self.mutate(_defaulted(copy.deepcopy(obj))), self.objects.get(key_of(obj))
        _validate(obj)
        number = next(self._numbers)
        born = {"uid": f"uid-{number}", "creationTimestamp": f"{number:09}", "generation": 1}
        metadata = {key: old["metadata"][key] for key in born} if old else born
        metadata["generation"] += bool(old) and old.get("spec") != obj.get("spec")
        obj["metadata"] |= metadata | {"resourceVersion": str(number)}
        self.objects[key_of(obj)] = obj
        if old is None and self._ticks:
            self._race(obj)
        self._announce(key_of(obj), obj)

    def patch(self, key, changes):
        """As in the API server, a patch that changes nothing leaves the resourceVersion as it is."""
        if (merged := self.mutate(_merged(self.objects[key], changes))) != self.objects[key]:
            self.store(merged)

    def delete(self, key):
        uid = self.objects.pop(key)["metadata"]["uid"]
        self._announce(key, None)
        for other, obj in list(self.objects.items()):
            if [each.get("uid") for each in obj["metadata"].get("ownerReferences") or []] == [uid]:
                self.delete(other)

    def set_status(self, key, status):
        obj, status = self.objects[key], self.amend_status(key, status)
        if status is not None and obj.get("status") != status:
            metadata = obj["metadata"] | {"resourceVersion": str(next(self._numbers))}
            self.objects[key] = obj | {"metadata": metadata, "status": status}

    def model(self):
        """What Envoy would do if the controller saw all that is stored now."""
        return EnvoyModel(self.objects.values(), self.gateway, self.version)

    def tick(self, seconds=0.1):
        self.now += timedelta(seconds=seconds)
        self._ticks += 1
        self._cert_manager()
        if due := [event for event in self._events if event[0] <= self._ticks]:
            self._events = [event for event in self._events if event[0] > self._ticks]
            self._seen |= {key: obj for _, key, obj in due}
            self.envoy = EnvoyModel(filter(None, self._seen.values()), self.gateway, self.version)
            self._unreported.append((self._ticks + self.lag, self.envoy))
            self.on_configure()
        while self._unreported and self._unreported[0][0] <= self._ticks:
            self._report(self._unreported.pop(0)[1])

    def _report(self, model):
        for key, status in statuses(model, self.objects).items():
            if key in self.objects and self.objects[key]["metadata"]["uid"] == model.objects[key]["metadata"]["uid"]:
                self.set_status(key, status)

    @property
    def busy(self):
        return bool(self._events or self._unreported)

    def settle(self):
        self.tick()
        while self.busy:
            self.tick()

    def answer(self, probe):
        sni = probe.sni or probe.hostname
        chain = self.envoy.chain(probe.port, sni)
        if chain is None:
            return Answer(error="connection reset")
        leaf = leaf_of(chain.certificate)
        trusted = "fake root" in leaf.issuer.rfc4514_string() and certifies(names_in(chain.certificate), probe.hostname)
        status, _, location = self.envoy.request(probe.port, sni, probe.hostname, probe.path)
        served = leaf.fingerprint(hashes.SHA256()).hex()
        distrust = "" if trusted else "unknown authority"
        return Answer(status, self.envoy.alpn(chain), served, distrust, location=location, unrouted=status == 404)

    def _announce(self, key, obj):
        if key[0] not in _UNREAD:
            earlier = [due for due, other, _ in self._events if other[0] == key[0]]
            self._events.append((max([self._ticks + 1 + self.random.randint(0, self.lag), *earlier]), key, obj))
            self.on_write()

    def _race(self, obj):
        """cert-manager watches each kind apart, so it can see a Certificate before a Secret that was made just now."""
        kind, namespace, name = key_of(obj)
        if kind == "Secret":
            self._secrets_made[namespace, name] = self.now
        elif kind == "Certificate" and (made := self._secrets_made.get((namespace, obj["spec"].get("secretName")))):
            self._overtaken[key_of(obj)] = self.now - made < timedelta(seconds=0.5)

    def _secret_seen(self, certificate):
        secret = self.objects.get(("Secret", certificate["metadata"]["namespace"], certificate["spec"]["secretName"]))
        return None if self._overtaken.pop(key_of(certificate), False) else secret

    def _cert_manager(self):
        for key, obj in list(self.objects.items()):
            if key[0] in ("ClusterIssuer", "Issuer"):
                self.set_status(key, {"conditions": conditions(obj, Ready=True)})
            elif key[0] == "Certificate" and not self.random.randint(0, self.lag):
                self._issue(obj)
                self.set_status(key, {"conditions": conditions(obj, Ready=True)})

    def _issue(self, certificate):
        """As the real one, it adopts a Secret by its annotations and names, and never checks the signer."""
        (_, namespace, name), spec = key_of(certificate), certificate["spec"]
        notes = {f"cert-manager.io/issuer-{part}": spec["issuerRef"].get(part, "Issuer") for part in ("name", "kind")}
        notes["cert-manager.io/certificate-name"] = name
        secret = self._secret_seen(certificate)
        if (
            secret is None
            or not notes.items() <= secret["metadata"].get("annotations", {}).items()
            or names_in(secret["data"]["tls.crt"]) != spec["dnsNames"]
        ):
            files = issued(tuple(spec["dnsNames"]), self._ticks > 1, trusted=spec["issuerRef"]["name"] == ISSUER)
            labels = spec.get("secretTemplate", {}).get("labels", {})
            self.store(tls_secret(namespace, spec["secretName"], files, annotations=notes, labels=labels))
            self.issuances.append((namespace, name))


def _merged(value, patch):
    if not isinstance(patch, dict):
        return patch
    old = value if isinstance(value, dict) else {}
    return {
        key: _merged(old.get(key), patch[key]) if key in patch else old[key]
        for key in old | patch
        if patch.get(key, 0) is not None
    }


def _defaulted(obj):
    if obj["kind"] == "Namespace":
        obj["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = obj["metadata"]["name"]
    for rule in obj["spec"]["rules"] if obj["kind"] == "HTTPRoute" else ():
        for match in rule.setdefault("matches", [{}]):
            match.setdefault("path", {"type": "PathPrefix", "value": "/"})
    return obj


def _validate(obj):
    spec = obj.get("spec", {})
    if obj["kind"] in ("Gateway", "ListenerSet"):
        listeners = spec["listeners"]
        distinct = {each["name"] for each in listeners}, {(each["port"], each.get("hostname")) for each in listeners}
        if not 1 <= len(listeners) <= 64 or any(len(each) < len(listeners) for each in distinct):
            raise InvalidError(f"{key_of(obj)} has no listener, too many, or two alike: {listeners}")
    refs = spec.get("parentRefs", [])
    if len(refs) > 32 or len(spec.get("hostnames", [])) > 16:
        raise InvalidError(f"{key_of(obj)} has too many parentRefs or hostnames")
    for parent in {target_of(ref, None) for ref in refs}:
        sections = [ref.get("sectionName") for ref in refs if target_of(ref, None) == parent]
        if len(sections) > 1 and (None in sections or len(set(sections)) < len(sections)):
            raise InvalidError(f"{key_of(obj)} needs a different sectionName in each ref to one parent: {refs}")
