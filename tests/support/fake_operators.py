"""The lab's stand-in operators, with an API server, cert-manager and connections, all in memory with one clock."""

import base64
import math
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from certshift.certs.material import chain_fault, dns_names, read_certificates
from certshift.engine.subjects import subjects_of
from certshift.kube.objects import annotations_of, dig, encode_data, is_true
from certshift.kube.writes import Create, Delete
from certshift.planning import Act
from certshift.planning.targets import merged
from certshift.probes.grpc_call import GrpcProbe
from certshift.probes.tls import TlsResult
from certshift.stack.load import resolve_stack
from certshift.temporal import seeding
from certshift.values import parse_duration
from certshift_lab import crds
from certshift_lab.manifests import CERTIFICATE, SECRET, manifest
from certshift_lab.stand_ins import multigres, temporal
from certshift_lab.stand_ins.multigres_shards import StandInShards
from certshift_lab.stand_ins.pods import POD, Applier, mounted_secrets
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.snapshot import Snapshot

TIME = "%Y-%m-%dT%H:%M:%SZ"
_MARKS = ("cert-manager.io/certificate-name", "cert-manager.io/issuer-name")


class FakeKube:
    """As much of the lab's client as the stand-ins use. No object is ever changed in place."""

    def __init__(self):
        self.now, self.objects, self._uids = datetime.now(UTC).replace(microsecond=0), {}, count()

    def get(self, _, kind, namespace, name):
        return self.objects.get((kind, namespace or "", name))

    def list(self, _, kind, namespace=None):
        return [obj for place, obj in self.objects.items() if place[0] == kind and namespace in (None, place[1])]

    def secret(self, namespace, name):
        data = dig(self.get(*SECRET, namespace, name), "data") or {}
        return {key: base64.b64decode(value) for key, value in data.items()}

    def create(self, obj):
        assert _place(obj) not in self.objects
        stamps = {"uid": str(next(self._uids)), "generation": 1, "creationTimestamp": self.now.strftime(TIME)}
        self.objects[_place(obj)] = merged(obj, {"metadata": stamps})
        return self.objects[_place(obj)]

    def apply(self, *objects, manager=None):
        return [
            self.patch(None, *_place(obj), obj) if _place(obj) in self.objects else self.create(obj) for obj in objects
        ]

    def patch(self, _, kind, namespace, name, body, subresource=None, manager=None):
        old = self.objects[kind, namespace or "", name]
        new = merged(old, body)
        generation = old["metadata"]["generation"] + (new.get("spec") != old.get("spec"))
        self.objects[_place(old)] = merged(new, {"metadata": {"generation": generation}})
        return self.objects[_place(old)]

    def delete(self, _, kind, namespace, name):
        gone = self.objects.pop((kind, namespace or "", name), None)
        for obj in list(self.objects.values()) if gone else ():
            if any(owner.get("uid") == gone["metadata"]["uid"] for owner in obj["metadata"].get("ownerReferences", ())):
                self.delete(None, *_place(obj))

    def certify(self, spec, signer=None, key_pem=None):
        """The files that cert-manager would store, but always with a key that is quick to make."""
        key = serialization.load_pem_private_key(key_pem, None) if key_pem else ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, spec.get("commonName", "unnamed"))])
        issuer = read_certificates(signer["tls.crt"])[0].subject if signer else subject
        validity = self.now, self.now + parse_duration(spec.get("duration", "2160h"))
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *validity)
        builder = builder.add_extension(x509.BasicConstraints(bool(spec.get("isCA")), None), critical=True)
        if names := spec.get("dnsNames"):
            builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, names)), critical=False)
        signing_key = serialization.load_pem_private_key(signer["tls.key"], None) if signer else key
        pem = builder.sign(signing_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return {
            "tls.crt": pem + (signer["tls.crt"] if signer and signer["tls.crt"] != signer["ca.crt"] else b""),
            "tls.key": key.private_bytes(*plain),
            "ca.crt": signer["ca.crt"] if signer else pem,
        }


class FakeCertManager:
    """Like the real one, it keeps a Secret whose names and marks fit, whoever signed it."""

    def __init__(self, kube):
        self.kube, self.issued = kube, []

    def reconcile(self):
        for issuer in (*self.kube.list(None, "Issuer"), *self.kube.list(None, "ClusterIssuer")):
            if not is_true(issuer, "Ready") and self._signer(issuer) != {}:
                self._mark_ready(issuer)
        for certificate in self.kube.list(*CERTIFICATE):
            namespace, spec = certificate["metadata"]["namespace"], certificate["spec"]
            secret = self.kube.get(*SECRET, namespace, spec["secretName"])
            if is_true(certificate, "Issuing") or secret is None:
                self._issue(certificate)
            elif not is_true(certificate, "Ready"):
                (self._keep if self._fits(secret, certificate) else self._issue)(certificate)

    def _signer(self, issuer):
        name = dig(issuer, "spec", "ca", "secretName")
        return name and self.kube.secret(issuer["metadata"].get("namespace", "cert-manager"), name)

    def _fits(self, secret, certificate):
        spec, marks = certificate["spec"], annotations_of(secret)
        leaf = read_certificates(base64.b64decode(secret["data"]["tls.crt"]))[0]
        model = read_certificates(self.kube.certify(spec)["tls.crt"])[0]
        shapes = [
            (c.subject, list(c.extensions), c.not_valid_after_utc - c.not_valid_before_utc) for c in (leaf, model)
        ]
        return shapes[0] == shapes[1] and all(marks.get(key, own) == own for key, own in _marks(certificate).items())

    def _issue(self, certificate):
        namespace, spec = certificate["metadata"]["namespace"], certificate["spec"]
        ref = spec["issuerRef"]
        issuer = self.kube.get(None, ref["kind"], namespace if ref["kind"] == "Issuer" else "", ref["name"])
        if issuer is None or not is_true(issuer, "Ready") or self._signer(issuer) == {}:
            return
        keeps_key = spec["privateKey"].get("rotationPolicy") == "Never"
        key = self.kube.secret(namespace, spec["secretName"]).get("tls.key") if keeps_key else None
        data = encode_data(self.kube.certify(spec, self._signer(issuer), key))
        self.kube.apply(manifest(*SECRET, namespace, spec["secretName"], type="kubernetes.io/tls", data=data))
        self.issued.append(certificate["metadata"]["name"])
        self._keep(certificate)

    def _keep(self, certificate):
        namespace, spec = certificate["metadata"]["namespace"], certificate["spec"]
        metadata = merged(spec.get("secretTemplate", {}), {"annotations": _marks(certificate)})
        self.kube.patch(*SECRET, namespace, spec["secretName"], {"metadata": metadata})
        leaf = read_certificates(self.kube.secret(namespace, spec["secretName"])["tls.crt"])[0]
        start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
        lead = parse_duration(spec["renewBefore"]) if "renewBefore" in spec else (end - start) / 3
        self._mark_ready(certificate, notAfter=end.strftime(TIME), renewalTime=(end - lead).strftime(TIME))

    def _mark_ready(self, obj, **more):
        ready = {"type": "Ready", "status": "True", "observedGeneration": obj["metadata"]["generation"]}
        self.kube.patch(None, *_place(obj), {"status": {"conditions": [ready], **more}})


class _Fake:
    """One entry of a stack, in the namespace `prod`. Each pod keeps what its Secrets held when it started."""

    section = name = kind = None

    def __init__(self, operator, entry, **config):
        self.kube, self.operator, self.cert_manager = operator.kube, operator, FakeCertManager(operator.kube)
        self.entry = {"namespace": "prod", **entry}
        self.config = {self.section: {self.name: self.entry}, **config}
        self.loaded, self.acts, self.reachable, self.demands_certificate = {}, [], True, True
        self.kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cert-manager"}})
        start = operator.pods.mark_running

        def load_and_start(pod, address):
            self.loaded[pod["metadata"]["uid"]] = {
                name: self.kube.secret("prod", name) for name in mounted_secrets(pod)
            }
            start(pod, address)

        operator.pods.mark_running, operator.pods.clock = load_and_start, lambda: self.kube.now

    @property
    def cluster(self):
        return self.kube.get(*self.kind, "prod", self.name)

    def start(self, spec, name=None, **metadata):
        self.kube.create(manifest(*self.kind, "prod", name or self.name, metadata=metadata, spec=spec))
        self.idle()

    def patch(self, **spec):
        self.kube.patch(*self.kind, "prod", self.name, {"spec": spec})

    def idle(self, rounds=3):
        for _ in range(rounds):
            self.kube.now += timedelta(seconds=2)
            self.operator.reconcile()
            self.cert_manager.reconcile()

    def begin(self, **changes):
        """A new run, which remembers nothing."""
        self.entry.update(changes)
        stack = resolve_stack(self.config, Path())
        self.intents, self.acts = stack.intents, []
        edges = FakeEdges(lambda: Snapshot(self.kube.objects.values()), self._write, self._call, lambda: self.kube.now)
        subjects, settings = subjects_of(self.intents), stack.model.settings()
        self._converge = Rounds([each.converge for each in subjects], edges, self.intents, settings=settings)
        self._remove = Rounds(
            [each.remove for each in subjects], edges, dropped_intents=self.intents, settings=settings
        )
        self.memory = self._converge.memory

    def step(self, *, writes=math.inf, removing=False):
        """One round, in which each entry makes at most so many writes. Returns the entry's decision."""
        self.kube.now += timedelta(seconds=2)
        self._written = []
        decisions = (self._remove if removing else self._converge).next(writes)
        self.decisions = {str(decision.entry): decision for decision in decisions}
        acts = [decision.step for decision in decisions if isinstance(decision.step, Act)]
        self.acts += [(act.reason, write) for act in acts for write in act.writes if write in self._written]
        return self.decisions[f"{self.section}.{self.name}"]

    def up(self, *, rounds=150, removing=False, **changes):
        """The entry's last decision. It is still pending if the rounds ran out."""
        self.begin(**changes)
        for _ in range(rounds):
            decision = self.step(removing=removing)
            if not any(each.pending for each in self.decisions.values()):
                break
            self.idle(1)
        return decision

    def running(self):
        """By pod name, the files that each running pod holds, by Secret name."""
        pods = ((pod["metadata"]["name"], pod["metadata"]["uid"]) for pod in self.kube.list(*POD, "prod"))
        return {name: self.loaded[uid] for name, uid in pods if uid in self.loaded}

    def roots_in_use(self):
        return {files["ca.crt"] for mounts in self.running().values() for files in mounts.values()}

    def outdated_pods(self):
        running = self.running().items()
        return [pod for pod, held in running if any(self.kube.secret("prod", name) != held[name] for name in held)]

    def lets_in(self, server, client):
        return bool(server and client) and self._trusts(server, client) and self._trusts(client, server)

    def _trusts(self, one, other):
        chain = read_certificates(other.get("tls.crt", b""))
        return bool(chain) and not chain_fault(chain[0], chain, read_certificates(one["ca.crt"]), self.kube.now)

    def _call(self, probe):
        if not isinstance(probe, GrpcProbe):
            return ""
        if not self.reachable:
            return TlsResult("unreachable", "Unreachable", "no port forward")
        mounts = self.running().get(probe.endpoint.pod, {}).values()
        server = next((files for files in mounts if probe.server_name in _names(files)), None)
        if server is None:
            return TlsResult("down", "NoTls", "the server does not speak TLS")
        served = read_certificates(server["tls.crt"])
        if not self._trusts({"ca.crt": probe.roots}, server):
            return TlsResult("refused", "ServerUntrusted", served=served)
        client = self.kube.secret(*probe.client_secret) if probe.client_secret else {}
        let_in = self._trusts(server, client) or not self.demands_certificate
        return TlsResult(*(("answered", "OK") if let_in else ("refused", "ClientRefused")), served=served)

    def _write(self, write):
        if isinstance(write, Create):
            self.kube.create(write.obj)
        elif isinstance(write, Delete):
            self.kube.delete(None, *_place(write.obj))
        else:
            self.kube.patch(None, *_place(write.obj), write.changes)
        self._written.append(write)
        return True


class FakeTemporal(_Fake):
    section, name, kind = "temporal", "flow", temporal.TEMPORAL_CLUSTER

    def __init__(self, **entry):
        super().__init__(temporal.StandInTemporalOperator(FakeKube(), "prod"), entry)
        self.kube.apply(*crds.load("temporal"))


class FakeMultigres(_Fake):
    section, name, kind = "multigres", "orders", multigres.MULTIGRES_CLUSTER

    def __init__(self, *, issuer_name=True, release="current", **entry):
        self.ca = {"generation": 1}
        operator = multigres.StandInMultigresOperator(FakeKube(), "prod", release=release)
        super().__init__(operator, {"issuer": "internal", **entry}, issuers={"internal": {"privateCA": self.ca}})
        operator.shards = _FakeShards(self)
        self.kube.apply(*multigres.load_crds(issuer_name=issuer_name))


class _FakeShards(StandInShards):
    def __init__(self, fake):
        super().__init__(fake.operator, fake.operator.pods, Applier(fake.kube, "fake"))
        self._fake = fake

    def _start(self, pod):
        self._pods.mark_running(pod, "192.0.2.1")

    def _answers(self, pod, name, files):
        held = self._fake.loaded.get(pod["metadata"]["uid"])
        return held == {} if files is None else self._fake.lets_in((held or {}).get(name), files)


def _place(obj):
    return obj["kind"], obj["metadata"].get("namespace") or "", obj["metadata"]["name"]


def _marks(certificate):
    return dict(zip(_MARKS, (certificate["metadata"]["name"], certificate["spec"]["issuerRef"]["name"]), strict=True))


def _names(files):
    return dns_names(read_certificates(files["tls.crt"])[0])


def seed_quick_keys(monkeypatch):
    """The fake cert-manager makes only keys that are quick to make."""
    monkeypatch.setattr(seeding, "_KEY", seeding._KEY | {"algorithm": "ECDSA", "size": 256})
