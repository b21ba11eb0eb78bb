"""Objects in a dictionary, the loop run over them round by round, and a stand-in cert-manager."""

import base64
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from certshift.certs.material import chain_fault
from certshift.kube.objects import encode_data
from certshift.kube.writes import Create, Delete
from certshift.planning import Act
from certshift.planning.targets import merged
from certshift.stack.model import StackFile
from tests.support.authorities import issue
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.snapshot import Snapshot


class FakeIssuance:
    """A subclass gives `planners`, and answers probes in `_run`."""

    def __init__(self):
        self.now, self.objects, self.acts = datetime.now(UTC), {}, []
        self._uids = count()
        self.put("v1", "Namespace", "", "cert-manager")

    def begin(self, config, planners=None, dropped=()):
        """Begin a new run, which remembers nothing."""
        self.intents, problems = StackFile.model_validate(config).resolve(Path())
        assert not problems
        self.now += timedelta(seconds=1)
        edges = FakeEdges(lambda: Snapshot(self.objects.values()), self._write, self._run, lambda: self.now)
        self._rounds = Rounds(planners or self.planners, edges, self.intents, dropped_intents=dropped)
        self.memory = self._rounds.memory

    def put(self, api_version, kind, namespace, name, metadata=None, **body):
        metadata = {"namespace": namespace, "name": name, "uid": str(next(self._uids))} | (metadata or {})
        self.objects[kind, namespace, name] = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def files(self, namespace, name):
        data = self.objects.get(("Secret", namespace, name), {}).get("data", {})
        return {key: base64.b64decode(value) for key, value in data.items()}

    def step(self):
        """One round, in which each entry makes at most its first write. Returns the decisions."""
        self.now += timedelta(seconds=1)
        decisions = self._rounds.next(writes_per_step=1)
        self.acts += [decision.step.reason for decision in decisions if isinstance(decision.step, Act)]
        self._cert_manager()
        return decisions

    def _trusts(self, roots, chain):
        return bool(chain) and chain_fault(chain[0], chain, roots, self.now) is None

    def _write(self, write):
        self._apply(write)
        return True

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
