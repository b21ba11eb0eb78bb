"""An etcd client certificate, with rollouts, pauses and planned rolls by others, and members that come and go."""

from collections import Counter
from datetime import timedelta
from random import Random

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from certshift.kube.objects import dig, secret_value
from certshift.planning import Commit
from certshift.probes.etcd import Answer
from certshift_lab.stand_ins.etcd_pki import issue
from tests.support.etcd import CA, CLIENT, PAUSED, START, FakeCluster, stamp
from tests.support.subjects import MARKS

PHASES = ("replacing", "replaced", "healthy", "steady")


class EtcdHistory:
    def __init__(self, seed):
        self.chance, self.tally, self.story = Random(seed), Counter(), []
        pick = self.chance.choice
        self.fake = fake = FakeCluster(pick([-1, 30, 200]), rollControlPlane=pick([True, False]))
        if self.chance.random() < 0.3:
            fake.put_secret(CLIENT, issue(CA, "root", 30, now=START).data)
        fake.serve_templates("one", "two")
        fake.add_machine("first")
        self.in_git = pick([(), (), ("etcd",), ("etcd", "plane")])
        for name in self.in_git:
            fake[name]["metadata"]["labels"] |= MARKS["Flux"]["labels"]
        self.phases, self._apply = [], fake.apply
        fake.apply = self.judged

    def judged(self, write):
        fake, name, spec = self.fake, write.obj["metadata"]["name"], getattr(write, "changes", {}).get("spec")
        self.story.append(f"  {name} {spec or ''}")
        assert name in (CLIENT, "plane", "etcd"), "etcd's CA is not certshift's to write"
        assert not fake["edge"]["spec"].get("paused"), "the Cluster is paused"
        assert not (spec and name in self.in_git), "Flux would undo this"
        if spec and name == "plane":
            assert (dig(fake["plane"], "spec", "rollout", "after") or "") <= stamp(fake.now), "a planned roll is lost"
        if spec and name == "etcd":
            assert spec["infrastructureTemplate"]["name"] in fake.objects, "no member can be made"
            assert PAUSED in fake.annotations
            self.phases = [*PHASES]
        before = self._leaf()
        self._apply(write)
        if name == CLIENT:
            leaf, key = self._leaf(), secret_value(fake[CLIENT], "tls.key")
            leaf.verify_directly_issued_by(CA.certificate)
            assert (
                load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True).public_key() == leaf.public_key()
            )
            assert fake.answer.outcome == "accepted" or leaf.subject == before.subject, "etcd may refuse this"
        self.tally["writes"] += 1
        return True

    def _leaf(self):
        secret = self.fake.objects.get(CLIENT)
        return secret and x509.load_pem_x509_certificate(secret_value(secret, "tls.crt"))

    def play(self):
        fake = self.fake
        for _ in range(self.chance.randint(3, 10)):
            self.mishap()
            step = fake.up(self.chance.randint(1, 4)).step
            if isinstance(step, Commit) and self.chance.random() < 0.7:
                self.merge(step)
            self.idle()
        fake["edge"]["spec"]["paused"], fake.answer = False, Answer("accepted")
        fake.serve_templates("missing")
        for _ in range(20):
            fake.now += timedelta(days=1)
            if isinstance(step := fake.up().step, Commit):
                self.merge(step)
            elif step.reason == "Current":
                break
            self.idle()
        assert (step.reason, PAUSED in fake.annotations) == ("Current", False)
        assert self._leaf().not_valid_after_utc > fake.now + timedelta(days=90)
        return step

    def merge(self, commit):
        self.note("commit")
        for change in commit.changes:
            self._apply(change)
            self.phases = [*PHASES] if change.kind.name == "EtcdadmCluster" else self.phases

    def idle(self):
        """The two controllers each take a step, unless they are paused."""
        fake = self.fake
        fake.now += timedelta(minutes=2)
        if fake["edge"]["spec"].get("paused"):
            return
        if self.phases and (self.phases[0] != "steady" or PAUSED not in fake.annotations):
            fake.report(self.phases.pop(0))
        after = dig(fake["plane"], "spec", "rollout", "after") or ""
        if PAUSED not in fake.annotations and fake["first"]["metadata"]["creationTimestamp"] < after <= stamp(fake.now):
            fake.add_machine("first")
        facts = {"RollingOut": "False", "MachinesUpToDate": "True", "Available": "True"}
        conditions = [{"type": type_, "status": status} for type_, status in facts.items()]
        fake["plane"]["status"] = {
            "observedGeneration": fake["plane"]["metadata"]["generation"],
            "conditions": conditions,
        }

    def note(self, event):
        self.story.append(event)
        self.tally[f"event: {event}"] += 1

    def mishap(self):
        fake, pick = self.fake, self.chance.choice
        self.note(event := pick(["edit", "deletion", "pause", "plan", "reach", "rollout", "kill"]))
        if event == "edit":
            fake.entry["etcdadm"] = {"infrastructureTemplate": pick(["one", "two", "missing"])}
        elif event == "deletion":
            fake.objects.pop(CLIENT, None)
        elif event == "pause":
            fake["edge"]["spec"]["paused"] = not fake["edge"]["spec"].get("paused")
        elif event == "plan":
            fake["plane"]["spec"]["rollout"] = {"after": stamp(fake.now + timedelta(days=3))}
        elif event == "reach":
            fake.answer = Answer(pick(["accepted", "unreachable"]))
        elif event == "rollout":
            fake.change_etcd(etcdadmConfigSpec={"cipherSuites": stamp(fake.now)})
            self.phases = [*PHASES]
