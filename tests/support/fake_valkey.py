"""Valkey, faked: a primary and a replica that start empty, and get the data only from a peer that they trust."""

from contextlib import nullcontext
from dataclasses import dataclass
from unittest import mock

from certshift.certs.material import read_certificates
from certshift.kube.objects import dig, encode_data
from certshift.kube.writes import Patch
from certshift.pki import subject as issuers
from certshift.pki.authority import Authority
from certshift.planning.targets import merged
from certshift.probes.tls import TlsResult
from certshift.probes.valkey import ValkeyProbe
from certshift.valkey import planner as valkey
from certshift.valkey import removal
from certshift_lab import crds
from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.authorities import issue
from tests.support.fake_issuance import FakeIssuance

NAME = "valkey-cache.prod.svc.cluster.local"
CLUSTER = ("ValkeyCluster", "prod", "cache")
RELOAD = "tls-auto-reload-interval"
RELOADING, OLDER = "valkey/valkey:9.1.0", "valkey/valkey:9.0.0"
ISSUED = {"server": {"certManager": {"issuer": "ca"}}}
OWN = {"server": {"secretName": "cache-tls"}}


@dataclass
class Node:
    secret: str | None
    reloads: bool
    template: dict
    chain: tuple = ()
    roots: tuple = ()
    has_data: bool = False


def _finds_files(old, new):
    logged, replays = (node.template.get("appendonly") == "yes" for node in (old, new))
    return logged if replays else old.template.get("save") != '""'


class FakeValkey(FakeIssuance):
    """It begins with a filled cluster on the Secret `secret`, which is under the root of the Issuer `first`."""

    planners = (issuers.converge, valkey.converge)
    vouched = False

    def __init__(self, generation=3, secret="cache-tls", **spec):
        super().__init__()
        self.nodes, self.starts, self.reachable = {}, 0, True
        self.operator = generation
        """The generation of the fields that it reads, or None while it is stopped."""
        self.roots = {name: issue(name, ca=True, days=3650) for name in ("first", "second")}
        for name, files in self.roots.items():
            self.put_secret(name, files, "cert-manager")
            self.put(
                "cert-manager.io/v1", "ClusterIssuer", "", name, {"generation": 1}, spec={"ca": {"secretName": name}}
            )
        self.put_secret("cache-tls", self.leaf())
        self.install(generation)
        spec = {"shards": 1, "replicas": 1} | (tls_fields(generation, secret) if secret else {}) | spec
        self.put("valkey.io/v1alpha1", *CLUSTER, {"generation": 1}, spec=spec)
        self._cert_manager()
        self.operate(times=3)
        self.fill()

    @property
    def cluster(self):
        return self.objects.get(CLUSTER)

    def leaf(self, root="first", **options):
        return issue("cache", self.roots[root], **{"hosts": [NAME]} | options)

    def put_secret(self, name, files, namespace="prod"):
        self.put("v1", "Secret", namespace, name, data=encode_data(files))

    def without_a_cluster(self):
        self.objects = {place: obj for place, obj in self.objects.items() if place[0] not in ("Pod", "ValkeyCluster")}
        self.nodes.clear()
        return self

    def patch(self, changes):
        self._apply(Patch(None, self.cluster, changes))

    def fill(self):
        self.starts = 0
        for node in self.nodes.values():
            node.has_data = True

    def install(self, generation, slots=()):
        """New CRDs hide what they do not declare. `slots` are added beside `server`."""
        for crd in crds.load(f"valkey/gen{generation}"):
            schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
            path = [part for key in ("spec", "networking", "tls", "certificates") for part in ("properties", key)]
            if declared := dig(schema, *path, "properties"):
                declared |= dict.fromkeys(slots, declared["server"])
            self.put(crd["apiVersion"], crd["kind"], "", crd["metadata"]["name"], spec=crd["spec"])
        if self.cluster and generation == 3:
            hidden = {"networking": {"tls": {"certificate": None}}} if dig(self.cluster, "spec", "networking") else {}
            self.objects[CLUSTER] = merged(self.cluster, {"spec": {"tls": None} | hidden})
        self.generation = generation

    def run_operator(self, generation):
        self.operator = generation
        labels = {"labels": {"app.kubernetes.io/name": "valkey-operator"}}
        self.put("apps/v1", "Deployment", "system", "operator", labels, spec={"replicas": int(bool(generation))})

    def want(self, certificates=ISSUED, issuer="first", vouched=True, **entry):
        """`issuer` is the name of an existing one, or the settings of a private CA. `vouched` is for its clients."""
        ca = {"existing": {"name": issuer}} if isinstance(issuer, str) else {"privateCA": issuer}
        cache = {"namespace": "prod", "certificates": certificates} | entry
        self.begin({"issuers": {"ca": ca}, "valkey": {"cache": cache}})
        self.vouched = vouched

    def step(self):
        with mock.patch.object(Authority, "is_vouched", return_value=True) if self.vouched else nullcontext():
            return super().step()

    def settle(self):
        """The entry's last decision, with the operator and the kubelet keeping up."""
        for _ in range(300):
            decisions = self.step()
            if not any(decision.pending for decision in decisions):
                self.issuer = decisions[0]
                return decisions[-1]
            self.operate()
            self.reload(0)
            self.reload(1)
        raise AssertionError(f"it does not end: {decisions}")

    def up(self, *arguments, **entry):
        self.want(*arguments, **entry)
        self.acts.clear()
        return self.settle()

    def take_out(self):
        """The entry leaves the stack. Returns the last decision."""
        dropped = self.intents[-1:]
        self.acts.clear()
        for planner in (removal.put_back, removal.remove):
            self.begin({}, [planner], dropped)
            decision = self.settle()
        return decision

    def renew(self):
        """cert-manager issues each of the namespace's Certificates again, unasked."""
        for (kind, namespace, _), obj in list(self.objects.items()):
            if (kind, namespace) == ("Certificate", "prod"):
                self._issue(namespace, obj["spec"])

    def reload(self, index):
        node = self.nodes.get(index)
        if node and node.reloads and self.files("prod", node.secret):
            self._load(node)

    def linked(self):
        one, other = self.nodes.values()
        if None in (one.secret, other.secret):
            return one.secret == other.secret
        return self._trusts(one.roots, other.chain) and self._trusts(other.roots, one.chain)

    def has_data(self):
        return all(node.has_data for node in self.nodes.values())

    def operate(self, times=1):
        """Each time, it restarts at most one node."""
        for _ in range(times if self.operator and self.cluster else 0):
            spec = self.cluster["spec"]
            tls = dig(spec, *(["tls"] if self.operator == 1 else ["networking", "tls"]))
            secret = dig(tls, *(["certificates", "server"] if self.operator == 3 else ["certificate"]), "secretName")
            if tls is not None and not secret:
                self._report("Failed")
                continue
            config = {key: value for key, value in spec.get("config", {}).items() if key != "maxmemory"}
            wanted = secret, RELOAD in config, config | {key: spec.get(key) for key in ("image", "resources")}
            have = {index: (node.secret, node.reloads, node.template) for index, node in self.nodes.items()}
            behind = [index for index in range(spec.get("replicas", 0) + 1) if have.get(index) != wanted]
            if behind:
                self._restart(behind[-1], Node(*wanted))
            self._report("Reconciling" if behind else "Ready")

    def _restart(self, index, node):
        assert node.secret is None or self.files("prod", node.secret), "a pod waits for its Secret"
        self._load(node)
        old, self.nodes[index] = self.nodes.get(index), node
        on_disk = bool(old and old.has_data) and "persistence" in self.cluster["spec"] and _finds_files(old, node)
        node.has_data = on_disk or (len(self.nodes) == 2 and self.nodes[1 - index].has_data and self.linked())
        self.starts += 1
        labels = {"app.kubernetes.io/managed-by": "valkey-operator", "valkey.io/cluster": "cache"}
        spec = {
            "containers": [{"name": "server", "image": self.cluster["spec"].get("image", OLDER)}],
            "volumes": [{"name": "tls-certs", "secret": {"secretName": node.secret}}] if node.secret else [],
        }
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        self.put("v1", "Pod", "prod", f"valkey-cache-0-{index}-0", {"labels": labels}, spec=spec, status=ready)

    def _load(self, node):
        files = self.files("prod", node.secret)
        node.chain, node.roots = (read_certificates(files.get(key, b"")) for key in ("tls.crt", "ca.crt"))

    def _report(self, state):
        seen = {"observedGeneration": self.cluster["metadata"]["generation"]}
        facts = {"Ready": state == "Ready", "Progressing": state == "Reconciling"}
        conditions = [seen | {"type": type_, "status": str(value)} for type_, value in facts.items()]
        self.objects[CLUSTER] = self.cluster | {"status": {"state": state, "readyShards": 1, "conditions": conditions}}

    def _run(self, probe):
        if not isinstance(probe, ValkeyProbe):
            return ""
        if not self.reachable:
            return TlsResult("unreachable", "Unreachable", "no port forward")
        node = self.nodes[int(probe.endpoint.pod.split("-")[-2])]
        if node.secret is None:
            return TlsResult("down", "NoReply")
        if not self._trusts(read_certificates(probe.roots), node.chain):
            return TlsResult("refused", "ServerUntrusted", "another root", tuple(node.chain))
        if not self._trusts(node.roots, read_certificates(self.files(*probe.client_secret).get("tls.crt", b""))):
            return TlsResult("refused", "ClientUntrusted", "another root", tuple(node.chain))
        return TlsResult("answered", "Answered", served=tuple(node.chain))

    def _apply(self, write):
        """As on a real API server, only a changed spec raises the generation, and Secrets need have none."""
        if isinstance(write, Patch) and write.obj["kind"] in ("Secret", "ValkeyCluster"):
            place = write.obj["kind"], write.obj["metadata"]["namespace"], write.obj["metadata"]["name"]
            after = merged(write.obj, write.changes)
            if after.get("spec") != write.obj.get("spec"):
                after = merged(after, {"metadata": {"generation": after["metadata"]["generation"] + 1}})
            self.objects[place] = after
        else:
            super()._apply(write)
