"""The real planners, phases and loop, against a fake cluster and its clock, one write at a time."""

import copy
from pathlib import Path

from certshift.certs.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER
from certshift.engine.progress import Progress
from certshift.engine.run import Run
from certshift.gateway.controllers.envoy import kinds as envoy_kinds
from certshift.gateway.spec import kinds
from certshift.gateway.spec.intents import GatewayIntent
from certshift.kube.kinds import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Kind
from certshift.kube.writes import Create, Delete
from certshift.planning import Act, Settings, Wait
from certshift.stack.model import StackFile
from tests.support.envoy_model import key_of
from tests.support.fake_cluster import ROOT
from tests.support.fake_edges import FakeEdges
from tests.support.runs import Killed
from tests.support.snapshot import Snapshot

KINDS = [each for module in (kinds, envoy_kinds) for each in vars(module).values() if isinstance(each, Kind)]
KINDS += [CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, CERTIFICATE, CLUSTER_ISSUER, ISSUER]
_MOST_ROUNDS = 3000


class FakeStack:
    """`config` has the `certshift:` keys without their prefix. Clients trust the fake cluster's root."""

    def __init__(self, cluster, config, name="test"):
        self.cluster, self.config, self.name = cluster, config, name
        self.deployed, self.writes, self.log, self.reports = [], [], [], {}
        self.timed_out, self.kinds, self.hidden = False, KINDS, ()
        self.admission = lambda write: None
        """Lets a test refuse a write, as a webhook would."""
        self._die_after = self._pace = None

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
        self._execute({key: self.config.get(key) for key in ("allowDelete", "release")}, die_after)

    def preview(self):
        preview = self._run(self.config)[0].preview()
        return {decision.entry.name: decision for decision in (*preview.leaving, *preview.wanted)}

    def preview_of(self, label, intents):
        return Run(self._edges(), label, Settings(), intents).preview().wanted

    def view(self):
        return Snapshot(self.cluster.objects.values(), self.kinds, self.hidden)

    def write(self, write):
        """The stored object, or whether it landed. It does not if the object has changed since the planner saw it."""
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
        return cluster.objects.get(key, True)

    def _edges(self):
        cluster = self.cluster
        return FakeEdges(
            self.view,
            self.write,
            cluster.answer,
            lambda: cluster.now,
            lambda: self._pace.rest(),
            cluster.random.shuffle,
        )

    def _run(self, config):
        model = StackFile.model_validate(copy.deepcopy(config))
        intents, problems = model.resolve(Path())
        assert not problems
        roots = {"roots": ROOT["tls.crt"].decode()}
        intents = [each.model_copy(update=roots) if isinstance(each, GatewayIntent) else each for each in intents]
        kept = {(each.section, each.identity) for each in intents}
        dropped = [each for each in self.deployed if (each.section, each.identity) not in kept]
        self._pace = _Pace(self, model.settings().timeout)
        return Run(self._edges(), self.name, model.settings(), intents, dropped), intents, dropped

    def _execute(self, config, die_after):
        run, intents, dropped = self._run(config)
        self.writes, self.timed_out, self._die_after = [], False, die_after
        self.deployed = intents + dropped
        self.reports = run.execute(self._pace)
        self.deployed = intents
        return self.reports


class _Pace(Progress):
    """Logs what a run decides, and moves the cluster on between its rounds."""

    def __init__(self, stack, timeout):
        super().__init__(lambda line: None)
        self._stack, self._deadline = stack, stack.cluster.now + timeout
        self._steps, self._rounds, self._idle = {}, 0, 0
        self._acting = self._lively = False

    def follow(self, decisions):
        stack, news = self._stack, [each for each in decisions if each.step != self._steps.get(each.entry)]
        stack.timed_out |= stack.cluster.now > self._deadline
        stack.log += [
            f"{each.entry}: {type(each.step).__name__} {each.step.reason}: {each.step.message}" for each in news
        ]
        self._steps = {each.entry: each.step for each in decisions} if any(each.pending for each in decisions) else {}
        self._acting = any(isinstance(each.step, Act) for each in decisions)
        self._lively = news or any(isinstance(each.step, Wait) and each.step.probes for each in decisions)

    def rest(self):
        cluster = self._stack.cluster
        self._rounds += 1
        assert self._rounds < _MOST_ROUNDS, "the run does not end:\n" + "\n".join(self._stack.log[-40:])
        # Long waits pass in a few rounds.
        self._idle = 0 if self._acting or self._lively or cluster.busy else self._idle + 1
        if not self._acting or cluster.random.random() < 0.5:
            cluster.tick(min(0.1 * 4**self._idle, 13) if self._idle < 9 else 30)
