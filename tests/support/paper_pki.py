"""A cluster on paper for the `issuers` and `clusters` planners: a stand-in cert-manager, one server and one client."""

import base64
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from certshift.cluster import planner as clusters
from certshift.cluster.leases import ClientRecord, lease_labels
from certshift.kube.objects import encode_data
from certshift.kube.writes import Create, Delete
from certshift.pki import planner as issuers
from certshift.pki.material import chain_fault, read_certificates
from certshift.planning import Act, Memory, Snapshot, Wait, World
from certshift.planning.targets import merged
from certshift.probes.grpc_call import GrpcProbe, GrpcResult
from certshift.stack.model import StackFile
from tests.support.authorities import issue

SOURCES = {"server": "orders-server-tls", "client": "orders-operator-client-tls"}
FILES = [(side, file) for side in SOURCES for file in ("leaf", "roots")]


class PaperPki:
    def __init__(self, **entry):
        self.now, self.objects, self.loaded, self.acts = datetime.now(UTC), {}, {}, []
        self.entry = {"namespace": "prod", "issuer": "internal", "service": {"port": 443}} | entry
        self.reporting = self.reachable = True
        self._uids = count()
        self.put("v1", "Namespace", "", "cert-manager")
        self.put("v1", "Service", "prod", "orders", spec={"selector": {"app": "orders"}, "ports": [{"port": 443}]})
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        self.put("v1", "Pod", "prod", "orders-0", {"labels": {"app": "orders"}}, status=ready)
        self.want()

    def put(self, api_version, kind, namespace, name, metadata=None, **body):
        metadata = {"namespace": namespace, "name": name, "uid": str(next(self._uids))} | (metadata or {})
        self.objects[kind, namespace, name] = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def want(self, **ca):
        """Begin a new run, which remembers nothing."""
        config = {"issuers": {"internal": {"privateCA": ca}}, "clusters": {"orders": self.entry}}
        self.intents, problems = StackFile.model_validate(config).resolve(Path())
        assert not problems
        self.memory = Memory()

    def files(self, namespace, name):
        data = self.objects.get(("Secret", namespace, name), {}).get("data", {})
        return {key: base64.b64decode(value) for key, value in data.items()}

    def ca_keys(self):
        return {name for kind, namespace, name in self.objects if (kind, namespace) == ("Secret", "cert-manager")}

    def load(self, side, file):
        trust = self.objects.get(("ConfigMap", "prod", "orders-ca-bundle"), {}).get("data", {}).get("ca.crt", "")
        pem = trust.encode() if file == "roots" else self.files("prod", SOURCES[side]).get("tls.crt", b"")
        self.loaded[side, file] = read_certificates(pem)
        leaf, roots = self.loaded.get(("client", "leaf")), self.loaded.get(("client", "roots"))
        if leaf and roots and self.reporting:
            record = ClientRecord.of(leaf[0], roots).annotations()
            metadata = {"labels": lease_labels(SOURCES["client"]), "annotations": record}
            spec = {"renewTime": self.now.isoformat(), "leaseDurationSeconds": 3600, "holderIdentity": "operator-0"}
            self.put("coordination.k8s.io/v1", "Lease", "prod", "operator", metadata, spec=spec)

    def calls_work(self):
        pairs = (("client", "server"), ("server", "client"))
        return all(self._trusts(self.loaded[one, "roots"], self.loaded[other, "leaf"]) for one, other in pairs)

    def step(self):
        """One round, in which each entry makes at most its first write. Returns the issuer's and the cluster's."""
        self.now += timedelta(seconds=1)
        world = World(Snapshot(self.objects.values()), self.now, intents=self.intents, memory=self.memory)
        decisions = []
        for planner in (issuers.converge, clusters.converge):
            for decision in planner(world):
                self.memory.note(decision, self.now)
                decisions.append(decision)
        for step in (decision.step for decision in decisions):
            if isinstance(step, Act):
                self.acts.append(step.reason)
                self._apply(step.writes[0])
            for probe in step.probes if isinstance(step, Wait) else ():
                self.memory.results.setdefault(probe, []).append(self._run(probe))
        self._cert_manager()
        return decisions

    def settle(self, loading=FILES):
        for _ in range(500):
            for file in loading:
                self.load(*file)
            decisions = self.step()
            if not any(decision.pending for decision in decisions):
                return decisions
        raise AssertionError(f"it does not end: {decisions}")

    def _trusts(self, roots, chain):
        return bool(chain) and chain_fault(chain[0], chain, roots, self.now) is None

    def _run(self, probe):
        if not isinstance(probe, GrpcProbe):
            return ""
        if not self.reachable:
            return GrpcResult("unreachable", "Unreachable", "no port forward")
        served = self.loaded.get(("server", "leaf"), ())
        if not self._trusts(read_certificates(probe.roots), served):
            return GrpcResult("refused", "ServerUntrusted", served=served)
        chain = read_certificates(self.files(*probe.client_secret)["tls.crt"]) if probe.client_secret else ()
        trusted = self._trusts(self.loaded["server", "roots"], chain)
        return GrpcResult(*(("answered", "OK") if trusted else ("refused", "ClientUntrusted")), served=served)

    def _apply(self, write):
        obj = write.obj
        place = (obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
        if isinstance(write, Delete):
            del self.objects[place]
        elif isinstance(write, Create):
            self.objects[place] = merged(obj, {"metadata": {"uid": str(next(self._uids)), "generation": 1}})
        else:
            generation = obj["metadata"]["generation"] + ("spec" in write.changes)
            self.objects[place] = merged(merged(obj, write.changes), {"metadata": {"generation": generation}})

    def _cert_manager(self):
        for place, obj in list(self.objects.items()):
            if place[0] not in ("Issuer", "ClusterIssuer", "Certificate"):
                continue
            ready = [{"type": "Ready", "status": "True", "observedGeneration": obj["metadata"]["generation"]}]
            changed = obj.get("status", {}).get("conditions") != ready
            if place[0] == "Certificate" and (changed or not self.files(*place[1:])):
                self._issue(place[1], obj["spec"])
            self.objects[place] = obj | {"status": {"conditions": ready}}

    def _issue(self, namespace, spec):
        ref, name = spec["issuerRef"], spec["secretName"]
        issuer = self.objects[ref["kind"], namespace if ref["kind"] == "Issuer" else "", ref["name"]]["spec"]
        signer = self.files("cert-manager", issuer["ca"]["secretName"]) if "ca" in issuer else None
        kept = self.files(namespace, name).get("tls.key") if spec["privateKey"]["rotationPolicy"] == "Never" else None
        files = issue(name, signer, ca=spec.get("isCA", False), hosts=spec.get("dnsNames", ()), key_pem=kept)
        self.put("v1", "Secret", namespace, name, spec["secretTemplate"], data=encode_data(files))
