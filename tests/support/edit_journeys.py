"""A few apps on the fake cluster, through seeded edits of the stack file. After a kill comes the next edit."""

import copy
from collections import defaultdict
from random import Random
from typing import NamedTuple

from certshift.engine.run import CannotRemoveError
from certshift.kube.writes import Create, Delete
from certshift_lab import manifests
from tests.support.envoy_model import NEW, OLD, certifies, key_of, names_in
from tests.support.fake_cluster import issued, tls_secret
from tests.support.journeys import specs
from tests.support.layouts import WILDCARD, Layout
from tests.support.runs import Killed

ISSUED = {"certManager": {"issuer": "lab"}}
EDITS = {"tls": 3, "attach": 3, "host": 5, "secret": 2, "duration": 1, "key": 1, "rename": 1, "drop": 2}
EDITS |= {"allow": 1, "wave": 1, "destroy": 1, "none": 1}
SERVED = (200, 403)


class Answers(NamedTuple):
    https: int
    http: int

    @staticmethod
    def of(model, host):
        return Answers(model.request(443, host, host).status, model.request(80, None, host).status)

    @property
    def served(self):
        return self.https in SERVED or self.http in SERVED


def toggle(entry, key, value):
    entry[key] = None if entry.get(key) else value


def hosts_of(entry):
    return [entry["hostname"], *(entry.get("extraHostnames") or ())]


class EditJourney:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.layout, self.entries, self.further, self.older = Layout(), {}, {}, set()
        self.layout.keep_http2()
        self.layout.shared_listener(WILDCARD)
        for name in "ab"[: random.choice([1, 1, 1, 2, 2])]:
            self._add_app(name, random.choice(["red", name]))
        self.stack = self.layout.stack(random.choice([NEW, NEW, OLD]), lag=random.choice([0, 0, 1]), random=random)
        self.cluster = cluster = self.stack.cluster
        self.hosts = [*(entry["hostname"] for entry in self.entries.values()), *self.further.values()]
        self.keys = {name: name for name in self.entries}
        self.may_delete, self.dropped, self.plain = random.random() < 0.4, set(), set()
        self.start, self.wanted, self.before = specs(cluster), {}, self._answers()
        self.guarded = {host for host, found in self.before.items() if found.https == 403}
        cluster.on_write = lambda: self._judge(cluster.model())
        cluster.on_configure = lambda: self._judge(cluster.envoy)

    def _old_host(self, name, namespace, on):
        app = self.layout.app(name, namespace, on=on)
        if not on and self.random.random() < 0.3:
            self.layout.deny_listener(app.listener)
        self.older.add(app.hostname)
        return self.layout.config["apps"].pop(name)

    def _add_app(self, name, namespace):
        """With a further host that an edit can give it, and a Secret of its own for both."""
        kind, further = self.random.choice(["own", "own", "shared", "service", "team"]), self.random.randrange(3)
        if kind in ("own", "shared"):
            entry = self._old_host(name, namespace, "https" if kind == "shared" else None)
        else:
            host = f"{name}.lab.test"
            entry = {"gateway": "public", "namespace": self.layout.namespace(namespace), "hostname": host}
            entry |= {"certificate": ISSUED, "service": {"name": name} if kind == "service" else None}
            if kind == "team":
                self.layout.route(namespace, name, [host], [manifests.parent_ref(namespace, host, None, "ListenerSet")])
        old = self._old_host(f"x{name}", namespace, "https" if further == 1 else None) if further else None
        self.entries[name], self.further[name] = copy.deepcopy(entry), old["hostname"] if old else f"x{name}.lab.test"
        self.layout.add(tls_secret(namespace, f"own-{name}", issued((entry["hostname"], self.further[name]))))

    def play(self):
        random = self.random
        for edit in ["none"] * random.randint(0, 1) + random.choices(list(EDITS), EDITS.values(), k=5):
            self._step(edit, random.choice(list(self.entries)), random.choice([None, random.randint(1, 9)]))
        self.may_delete = True
        self._step("destroy", "a", None)
        assert specs(self.cluster) == self.start

    def _edit(self, edit, name):
        entry = self.entries[name]
        source = entry["certificate"].get("certManager", {})
        match edit:
            case "tls":
                toggle(entry, "tls", "disabled")
            case "attach":
                toggle(entry, "attach", "gateway")
            case "host":
                toggle(entry, "extraHostnames", [self.further[name]])
            case "secret":
                entry["certificate"] = {"secretName": f"own-{name}"} if source else copy.deepcopy(ISSUED)
            case "duration":
                toggle(source, "duration", "1000h")
            case "key":
                toggle(source, "privateKey", {"algorithm": "ECDSA", "size": 256})
            case "rename":
                self.keys[name] = f"{name}2" if self.keys[name] == name else name
            case "drop":
                self.dropped ^= {name}
            case "allow":
                self.may_delete = not self.may_delete
            case "wave":
                toggle(self.stack.gateway, "waveSize", 1)
        apps = {self.keys[each]: entry for each, entry in self.entries.items() if each not in self.dropped}
        keys = [(key, host) for each, host in self.further.items() for key in (each, f"{each}2")]
        allowed = [f"apps.{each}" for key, host in keys for each in (key, f"{key}/{host}")]
        self.stack.config |= {"apps": copy.deepcopy(apps), "allowDelete": allowed if self.may_delete else []}
        staying = () if edit == "destroy" else apps.values()
        self.wanted = {host: each for each in staying for host in hosts_of(each)}
        self.plain |= {host for host, each in self.wanted.items() if each.get("tls")}

    def _answers(self):
        return {host: Answers.of(self.cluster.model(), host) for host in self.hosts}

    def _judge(self, model):
        for host, before in self.before.items():
            now = Answers.of(model, host)
            assert host not in self.guarded or 200 not in now, f"{host} lost its guard"
            assert host in self.plain or now.http not in SERVED, f"{host} is served without TLS"
            if host in self.wanted or host in self.older or not self.may_delete:
                assert now.served or not before.served, f"{host} went from {before} to {now}"
            if now.https in SERVED:
                names = names_in(model.chain(443, host).certificate)
                assert certifies(names, host), f"{host} gets a certificate for {names}"

    def _run(self, edit, die_after=None):
        """None if the run was killed, or refused to let an entry leave."""
        try:
            return self.stack.destroy(die_after) or {} if edit == "destroy" else self.stack.up(die_after)
        except Killed:
            return None
        except CannotRemoveError as error:
            if "DeleteNotAllowed" not in str(error) or self.stack.writes:
                raise
            return None
        finally:
            self.cluster.settle()

    def _step(self, edit, name, die_after):
        self._edit(edit, name)
        self.before = self._answers()
        self.stack.log.append(f"== {edit} {name}, killed after {die_after}")
        reports = self._run(edit, die_after)
        assert not self._reordered(), "a Certificate was made, deleted and made again"
        if reports is None:
            return
        assert not self.stack.timed_out
        self._judge_reports(reports)
        # A host goes back if a neighbour on its shared listener loses TLS in the same run, and moves in the next.
        if not any("compares afresh" in report["message"] for report in reports.values()):
            self._run(edit)
            assert self.stack.writes == [], "a second run must change nothing"

    def _reordered(self):
        lives = defaultdict(str)
        for write in self.stack.writes:
            if write.kind.name == "Certificate" and isinstance(write, Create | Delete):
                lives[key_of(write.obj)] += "+" if isinstance(write, Create) else "-"
        return any("+-+" in life for life in lives.values())

    def _judge_reports(self, reports):
        for key, report in reports.items():
            host = key.partition("/")[2] or self.entries[key[0]]["hostname"]
            now, chain = Answers.of(self.cluster.envoy, host), self.cluster.envoy.chain(443, host)
            if report["state"] == "held":
                assert now == self.before[host] or not self.before[host].served, (host, report)
            elif report["state"] == "disabled":
                assert now.https not in SERVED, (host, report)
            else:
                assert (f"on{chain.owner[0]}", now.http in SERVED) == (report["state"], False), (host, report)
        for host in self.older - self.wanted.keys():
            assert Answers.of(self.cluster.envoy, host).https in SERVED
            assert self.cluster.envoy.chain(443, host).owner[0] == "Gateway", f"{host} did not go back"


def edit_journey(seed):
    journey = EditJourney(seed)
    try:
        journey.play()
    except Exception as error:
        error.add_note("\n".join(journey.stack.log[-80:]))
        raise
