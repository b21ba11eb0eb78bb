"""A Cluster API cluster as plain objects, for the loop to run against."""

from copy import deepcopy
from datetime import UTC, datetime, timedelta
from pathlib import Path

from certshift.certs.material import read_material
from certshift.etcd.kinds import CLUSTERS, CONTROL_PLANE_MACHINES, CONTROL_PLANES
from certshift.etcd.planner import converge
from certshift.kube.kinds import Kind
from certshift.kube.objects import encode_data, secret_value
from certshift.kube.writes import Create
from certshift.planning import Act, Memory, Wait, World
from certshift.probes.etcd import Answer, NewClientPair
from certshift.stack.load import resolve_stack
from certshift_lab.stand_ins.etcd_pki import issue, key_named, make_ca
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.snapshot import Snapshot

START = datetime(2030, 1, 1, tzinfo=UTC)
CA = make_ca(now=START)
LABEL = {"cluster.x-k8s.io/cluster-name": "edge"}
PAUSED, SKIP = "cluster.x-k8s.io/paused", "cluster.x-k8s.io/skip-pause-cp-managed-etcd"
TEMPLATE = Kind("infrastructure.cluster.x-k8s.io/v1beta1", "DockerMachineTemplate", "dockermachinetemplates")
CLIENT = "edge-apiserver-etcd-client"


def stamp(time):
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def client_data(days_left, ca=CA):
    return issue(ca, "edge-kube-apiserver-etcd-client", days_left, now=START).data


def reuse_one_key(monkeypatch):
    """Making an RSA key would be most of these tests' time."""
    key = key_named("new")
    monkeypatch.setattr("certshift.probes.etcd._new_key", lambda: key)


def merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    both = (old if isinstance(old, dict) else {}) | patch
    kept = {key: value for key, value in both.items() if value is not None}
    return {key: merged((old or {}).get(key), value) if key in patch else value for key, value in kept.items()}


class FakeCluster:
    def __init__(self, days_left=200, version="v1beta2", ca=CA, **entry):
        self.now, self.entry, self.version = START, entry, version
        self.objects, self.writes, self.answer = {}, [], Answer("accepted")
        self.kinds, self.hidden = None, ()
        long_ago = START - timedelta(days=365 - days_left)
        self.put_secret("edge-managed-etcd", ca.data)
        self.put_secret("edge-etcd", {"tls.crt": ca.data["tls.crt"]})
        self.put_secret(CLIENT, client_data(days_left, ca), long_ago)
        self.put(f"cluster.x-k8s.io/{version}", "Cluster", "edge", spec={})
        external = {"clusterConfiguration": {"etcd": {"external": {"endpoints": ["https://old.test:2379"]}}}}
        template = {"spec": {"infrastructureRef": {}}} if version == "v1beta2" else {"infrastructureRef": {}}
        spec = {"kubeadmConfigSpec": external, "machineTemplate": template}
        self.put(f"controlplane.cluster.x-k8s.io/{version}", "KubeadmControlPlane", "plane", spec=spec)
        spec = {"infrastructureTemplate": {"name": "one"}, "replicas": 3}
        self.put("etcdcluster.cluster.x-k8s.io/v1beta1", "EtcdadmCluster", "etcd", spec=spec)
        self.report("steady", rolled=False)

    def __getitem__(self, name):
        return self.objects[name]

    def put(self, api_version, kind, name, **body):
        metadata = {"name": name, "namespace": "clusters", "labels": dict(LABEL), "generation": 1}
        metadata["creationTimestamp"] = stamp(self.now)
        self.objects[name] = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
        return self.objects[name]

    def put_secret(self, name, data, written=None):
        self._touch(self.put("v1", "Secret", name, data=encode_data(data)), written or self.now)
        self[name]["metadata"]["creationTimestamp"] = stamp(START - timedelta(days=1000))

    def serve_templates(self, *names):
        self["etcd"]["spec"]["infrastructureTemplate"] |= {"apiVersion": TEMPLATE.api_version, "kind": TEMPLATE.name}
        versions = (*CLUSTERS, *CONTROL_PLANES, *CONTROL_PLANE_MACHINES)
        self.kinds = [TEMPLATE, *(kind for kind in versions if kind.api_version.endswith(self.version))]
        for name in names:
            self.put(TEMPLATE.api_version, TEMPLATE.name, name)

    def add_machine(self, name):
        machine = self.put(f"cluster.x-k8s.io/{self.version}", "Machine", name)
        machine["metadata"]["labels"]["cluster.x-k8s.io/control-plane"] = ""

    def _touch(self, secret, time):
        secret["metadata"]["managedFields"] = [{"time": stamp(time), "fieldsV1": {"f:data": {"f:tls.crt": {}}}}]

    def change_etcd(self, **spec):
        self["etcd"]["spec"] |= spec or {"infrastructureTemplate": {"name": f"at-{self.now.timestamp()}"}}
        self["etcd"]["metadata"]["generation"] += 1

    def report(self, phase, *, rolled=True):
        """The controller's status in one phase: replacing, replaced, healthy or steady."""
        etcd, replaced, ready = self["etcd"], phase != "replacing", phase in ("healthy", "steady")
        facts = {
            "Ready": phase == "steady",
            "EtcdCertificatesAvailable": replaced,
            "EtcdClusterResizeCompleted": ready,
            "EtcdClusterHasNoOutdatedMachines": phase == "steady",
        } | ({"EtcdMachinesSpecUpToDate": replaced} if rolled else {})
        before = {(each["type"], each["status"]): each for each in etcd.get("status", {}).get("conditions", [])}
        conditions = [
            before.get((name, str(true)), {"type": name, "status": str(true), "lastTransitionTime": stamp(self.now)})
            for name, true in facts.items()
        ]
        generation = etcd["metadata"]["generation"]
        etcd["status"] = {"observedGeneration": generation, "ready": ready, "conditions": conditions}
        etcd["status"] |= {"creationComplete": True, "endpoints": "https://a.test:2379,https://b.test:2379"}
        if replaced:
            etcd["metadata"].pop("annotations", None)

    def roll_etcd(self, *phases):
        self.change_etcd()
        for phase in phases or ("replacing", "replaced", "healthy", "steady"):
            self.now += timedelta(minutes=2)
            self.report(phase)

    @property
    def annotations(self):
        return self["plane"]["metadata"].setdefault("annotations", {})

    @property
    def secret_writes(self):
        return [write for write in self.writes if write.kind.name == "Secret"]

    def view(self):
        return Snapshot(deepcopy(list(self.objects.values())), self.kinds, self.hidden)

    def world(self, memory=None, *, dropped=False):
        stack = resolve_stack({"etcd": {"edge": {"namespace": "clusters", **self.entry}}}, Path.cwd())
        intents = {"dropped_intents" if dropped else "intents": stack.intents}
        return World(self.view(), self.now, memory=memory or Memory(), **intents)

    def up(self, most_writes=100):
        """Runs until the planner is done, holds, waits for a controller, or has made its last allowed write."""
        edges = FakeEdges(self.view, self.apply, self._run, lambda: self.now)
        rounds, limit = Rounds([converge], edges, self.world().intents), len(self.writes) + most_writes
        for _ in range(40):
            left = limit - len(self.writes)
            [decision] = rounds.next(left)
            step = decision.step
            self.now += timedelta(seconds=1)
            waits_for_itself = isinstance(step, Wait) and (step.probes or step.reason == "Releasing")
            if not (len(step.writes) <= left if isinstance(step, Act) else waits_for_itself):
                return decision
        raise AssertionError(f"the planner never rests: {step}")

    def _run(self, probe):
        if not isinstance(probe, NewClientPair):
            return self.answer
        secret = self[probe.ca_secret]
        return probe.sign(read_material(secret).leaf, secret_value(secret, "tls.key"), self.now)

    def apply(self, write):
        name = write.obj["metadata"]["name"]
        self.objects[name] = deepcopy(write.obj) if isinstance(write, Create) else merged(self[name], write.changes)
        if write.kind.name == "Secret":
            self._touch(self[name], self.now)
        elif "spec" in write.changes:
            self[name]["metadata"]["generation"] += 1
        self.writes.append(write)
        return True
