"""The real planners and the real phases of a run, against a fake cluster and its clock, one write at a time."""

import copy
from pathlib import Path

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.engine.loop import Loop
from certshift.engine.progress import Progress
from certshift.engine.run import Run
from certshift.gateway.spec import kinds
from certshift.gateway.spec.intents import GatewayIntent
from certshift.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Kind
from certshift.kube.writes import Create, Delete
from certshift.planning import Act, Settings, Snapshot, Wait
from certshift.stack.model import StackFile
from tests.support.envoy_model import key_of
from tests.support.fake_cluster import ROOT
from tests.support.runs import Killed

KINDS = [each for each in vars(kinds).values() if isinstance(each, Kind)]
KINDS += [CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, CERTIFICATE, CLUSTER_ISSUER, ISSUER]
_MOST_ROUNDS = 3000
_SILENT = Progress(lambda line: None)


class FakeStack:
    """`config` has the `certshift:` keys without their prefix. Clients trust the fake cluster's root."""

    def __init__(self, cluster, config, name="test"):
        self.cluster, self.config, self.name = cluster, config, name
        self.deployed, self.writes, self.log, self.reports = [], [], [], {}
        self.timed_out, self.kinds = False, KINDS
        self.admission = lambda write: None
        """Lets a test refuse a write, as a webhook would."""
        self._die_after = None

    @property
    def apps(self):
        return self.config["apps"]

    @property
    def gateway(self):
        return self.config["gateways"]["public"]

    def attach(self, where):
        for entry in self.apps.values():
            entry["attach"] = where

    def up(self, die_after=None):
        """Returns each app's report. Raises Killed once `die_after` writes have landed."""
        return self._execute(self.config, die_after).get("apps", {})

    def destroy(self, die_after=None):
        self._execute({"allowDelete": self.config.get("allowDelete")}, die_after)

    def preview(self):
        preview = self._run(self.config)[0].preview()
        return {decision.entry.name: decision for decision in (*preview.leaving, *preview.wanted)}

    def preview_of(self, label, intents):
        return _FakeRun(self, label, Settings(), intents).preview().wanted

    def view(self):
        return Snapshot(self.cluster.objects.values(), self.kinds)

    def fault(self):
        return ""

    def write(self, write):
        """Whether it landed. It does not if the object has changed since the planner saw it."""
        cluster, key = self.cluster, key_of(write.obj)
        stored = cluster.objects.get(key)
        seen = None if isinstance(write, Create) else write.obj["metadata"]["resourceVersion"]
        if seen != (stored and stored["metadata"]["resourceVersion"]):
            return False
        self.admission(write)
        self.writes.append(write)
        self.log.append(f"    {type(write).__name__} {'/'.join(key)}")
        if isinstance(write, Create):
            cluster.store(write.obj)
        elif isinstance(write, Delete):
            cluster.delete(key)
        else:
            cluster.patch(key, write.changes)
        if len(self.writes) == self._die_after:
            raise Killed
        return True

    def _run(self, config):
        model = StackFile.model_validate(copy.deepcopy(config))
        intents, problems = model.resolve(Path())
        assert not problems
        roots = {"roots": ROOT["tls.crt"].decode()}
        intents = [each.model_copy(update=roots) if isinstance(each, GatewayIntent) else each for each in intents]
        kept = {(each.section, each.identity) for each in intents}
        dropped = [each for each in self.deployed if (each.section, each.identity) not in kept]
        return _FakeRun(self, self.name, model.settings(), intents, dropped), intents, dropped

    def _execute(self, config, die_after):
        run, intents, dropped = self._run(config)
        self.writes, self.timed_out, self._die_after = [], False, die_after
        self.deployed = intents + dropped
        self.reports = run.execute()
        self.deployed = intents
        return self.reports


class _FakeRun(Run):
    def _clock(self):
        return self._cache.cluster.now.timestamp()

    def _loop(self, planners):
        return _FakeLoop(self._cache, self._world, planners)


class _FakeLoop(Loop):
    """The loop's own rules for stopping, with no threads and no sleep. The stack stands where the cache would."""

    def preview(self):
        decisions = self._decide()
        for _ in range(4):
            decisions = self._decide() if self._probe(decisions) else decisions
        return decisions

    def run(self, deadline, progress, cancelled):
        stack, cluster, idle = self._cache, self._cache.cluster, 0
        for _ in range(_MOST_ROUNDS):
            overdue = cluster.now.timestamp() - deadline
            stack.timed_out |= overdue > 0
            before = {entry: decision.step for entry, decision in self._memory.decisions.items()}
            decisions = [self._limit(decision, overdue) for decision in self._decide()]
            news = [each for each in decisions if each.step != before.get(each.entry)]
            stack.log += [
                f"{each.entry}: {type(each.step).__name__} {each.step.reason}: {each.step.message}" for each in news
            ]
            if not any(decision.pending for decision in decisions):
                return decisions
            probed = self._probe(decisions)
            acts = [decision for decision in decisions if isinstance(decision.step, Act)]
            cluster.random.shuffle(acts)
            for decision in acts:
                self._apply(decision, decision.step, _SILENT, cancelled)
            # Long waits pass in a few rounds.
            idle = 0 if acts or news or probed or cluster.busy else idle + 1
            if not acts or cluster.random.random() < 0.5:
                cluster.tick(min(0.1 * 4**idle, 13) if idle < 9 else 30)
        raise AssertionError("the run does not end:\n" + "\n".join(stack.log[-40:]))

    def _write(self, write):
        return write.obj if self._cache.write(write) else None

    def _decide(self):
        return self._plan(self._cache.cluster.now)

    def _probe(self, decisions):
        waits = [decision.step for decision in decisions if isinstance(decision.step, Wait)]
        probes = dict.fromkeys(probe for wait in waits for probe in wait.probes)
        for probe in probes:
            self._memory.results.setdefault(probe, []).append(self._cache.cluster.answer(probe))
        return bool(probes)
