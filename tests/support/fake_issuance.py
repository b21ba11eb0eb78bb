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
from tests.support.authorities import issue, new_key
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.snapshot import Snapshot


class FakeIssuance:
    """A subclass gives `planners`, and answers probes in `_run`."""

    resource_namespace = "cert-manager"

    def __init__(self):
        self.now, self.objects, self.acts = datetime.now(UTC), {}, []
        self._uids = count()
        self.put("v1", "Namespace", "", "cert-manager")

    def begin(self, config, planners=None, dropped=(), **world):
        """Begin a new run, which remembers nothing but what `world` gives it."""
        stack_file = StackFile.model_validate(config)
        self.intents, problems = stack_file.resolve(Path())
        world = {"settings": stack_file.settings()} | world
        assert not problems
        self.now += timedelta(seconds=1)
        edges = FakeEdges(lambda: Snapshot(self.objects.values()), self._write, self._run, lambda: self.now)
        self._rounds = Rounds(planners or self.planners, edges, self.intents, dropped_intents=dropped, **world)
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
            generation = obj["metadata"].get("generation", 1) + ("spec" in write.changes)
            self.objects[place] = merged(merged(obj, write.changes), {"metadata": {"generation": generation}})

    def _cert_manager(self):
        for place, obj in list(self.objects.items()):
            if place[0] not in ("Issuer", "ClusterIssuer", "Certificate"):
                continue
            ready = {"type": "Ready", "status": "True", "observedGeneration": obj["metadata"]["generation"]}
            if place[0] != "Certificate":
                works = self._signer(obj) != {}
            else:
                due = obj.get("status", {}).get("conditions") != [ready]
                works = not (due or not self.files(place[1], obj["spec"]["secretName"])) or self._issue(
                    place[1], obj["spec"]
                )
            self.objects[place] = obj | {"status": {"conditions": [ready | {"status": str(works)}]}}

    def _signer(self, issuer):
        """None for one that self-signs, and empty while its Secret is missing."""
        ca = issuer.get("spec", {}).get("ca")
        return ca and self.files(issuer["metadata"].get("namespace") or self.resource_namespace, ca["secretName"])

    def _issue(self, namespace, spec):
        ref, name, key = spec["issuerRef"], spec["secretName"], spec["privateKey"]
        issuer = self.objects.get((ref["kind"], namespace if ref["kind"] == "Issuer" else "", ref["name"]))
        if issuer is None or (signer := self._signer(issuer)) == {}:
            return False
        kept = self.files(namespace, name).get("tls.key") if key["rotationPolicy"] == "Never" else None
        key_pem = kept or new_key(key.get("algorithm"), key.get("size"))
        files = issue(name, signer, ca=spec.get("isCA", False), hosts=spec.get("dnsNames", ()), key_pem=key_pem)
        self.put("v1", "Secret", namespace, name, spec["secretTemplate"], data=encode_data(files))
        return True
