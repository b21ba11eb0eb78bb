"""A scenario on the fake cluster, where every request is judged after every write."""

import copy
from collections import Counter
from datetime import timedelta

from tests.support.commit_journeys import converge
from tests.support.envoy_model import EnvoyModel, Reply
from tests.support.fake_cluster import FakeCluster
from tests.support.fake_git import KINDS, TOOLS, FakeGit
from tests.support.fake_stack import FakeStack
from tests.support.messy.clusters import controller
from tests.support.messy.events import hosts_at_risk, synced
from tests.support.messy.scenario import THERE, Scenario, count_outcomes, finish, noting, play
from tests.support.runs import Killed
from tests.support.traffic import HarmError, Traffic

ROUNDS_TO_MEND = 8
"""Of a run, with the controller at rest. Mending takes a few steps, each of which may wait for a status."""


def play_on_fake(seed):
    scenario = Scenario(seed)
    return play(scenario, FakeWorld(scenario, scenario.version))


def play_by_commit(seed):
    """The same cluster under GitOps: commits arrive piece by piece or are reverted, between runs that are killed."""
    scenario = Scenario(seed)
    world, random = FakeWorld(scenario, scenario.version), scenario.random
    share = random.choice([1, 1, 0.5])
    keys = [key for key in world.shadow if key[0] in KINDS and "strange" not in key[2] and random.random() < share]
    git = FakeGit(world.cluster, random.choice(list(TOOLS)), keys)
    world.shadow = dict(world.cluster.objects)
    with noting(scenario, world):
        there = converge(world.stack, git, random)[1]
        tally = count_outcomes(world, finish(world, THERE))
        for entry in world.config["apps"].values():
            entry |= {"attach": "gateway", "allowHttp1": "shared_secret" in scenario.layout.mess}
        back = converge(world.stack, git, random)[1]
        finish(world, "gateway")
    return tally + Counter(
        {"scenarios": 1, "event: merge": there + back, "event: revert": world.log.count("== reverted")}
    )


class StallingCluster(FakeCluster):
    stalled_until = None

    def tick(self, seconds=0.1):
        if self.stalled_until and self.now < self.stalled_until:
            self.now += timedelta(seconds=max(seconds, 1))
            self._cert_manager()
            # It then reads the cluster as it is, and no kind overtakes another.
            self._events = [(0, key, obj) for _, key, obj in self._events]
        else:
            super().tick(seconds)


class Judge(Traffic):
    """Each request is answered as on the shadow cluster. An edit may take until the end of the next run to show."""

    def __init__(self, layout, cluster):
        self._earlier, self._ever, self._ever_synced = {}, {}, set()
        self.synced = set()
        """Hosts that a sync may have harmed, and that are not yet mended. They may still never be opened."""
        super().__init__(layout, cluster)

    def expect(self, shadow):
        for pair, replies in self._before.items():
            for past in (self._earlier, self._ever):
                past.setdefault(pair, set()).add(replies)
        self._start = shadow
        self._before = {(sni, host): self._replies(self._table(shadow, sni), host) for sni, host in self._pairs()}

    def excuse(self, hosts):
        self.synced |= hosts
        self._ever_synced |= hosts

    def is_mended(self):
        excused = self.synced
        try:
            self.expect_mended()
        except HarmError:
            self.synced = excused
        return not self.synced

    def expect_mended(self, how="rounds after a sync"):
        self.synced = set()
        self._judged.clear()
        self._judge(self._cluster.model(), how)

    def expect_all_edits(self, but):
        self._earlier = {pair: past for pair, past in self._earlier.items() if but & set(pair)}
        self.expect_mended("after a run that nobody disturbed")

    def _compare(self, sni, host, table, how):
        # A connection that is being drained keeps the routes of a listener that is gone.
        kept = "kept open" in how
        self._past = (self._ever if kept else self._earlier).get((sni, host), ())
        if not {sni, host} & (self._ever_synced if kept else self.synced):
            super()._compare(sni, host, table, how)
            return
        for index, (now, was) in enumerate(zip(self._replies(table, host), self._before[sni, host], strict=False)):
            if was.status == 403 and now == was._replace(status=200) and now not in self._also_fine(sni, host, index):
                raise HarmError(f"SNI {sni}, Host {host} went from {was} to {now} after a sync, {how}")

    def _also_fine(self, sni, host, index):
        """Two edits may arrive apart, so any status that was meant goes with any backend that was."""
        meant = {each[index % len(each)] for each in (*self._past, self._before[sni, host])}
        return {*super()._also_fine(sni, host, index), *(Reply(a.status, b.backend) for a in meant for b in meant)}


class FakeWorld:
    def __init__(self, scenario, version):
        layout = scenario.layout
        self.key, self.version, self.config = layout.key, version, layout.config
        self.cluster = StallingCluster(
            [*layout.objects, controller(version)], layout.key, version, scenario.lag, scenario.random
        )
        self.stack = FakeStack(self.cluster, layout.config)
        self.shadow, self.log = dict(self.cluster.objects), self.stack.log
        self.judge = Judge(layout, self.cluster)
        self._hosts = {app.hostname for app in layout.apps} | set(layout.strangers)
        self._asked, self._happen, self._rounds_since_sync = set(), None, 0
        self._last_round = None
        self._answer, self.cluster.answer = self.cluster.answer, self._note_probe
        self._write, self.stack.write = self.stack.write, self._note_write
        self._view, self.stack.view = self.stack.view, self._note_round

    @property
    def writes(self):
        return self.stack.writes

    def objects(self):
        return self.cluster.objects

    def run(self, goal, happen=None, die_after=None):
        """The reports, or None if the run was killed."""
        self._asked, self._happen = set(), happen
        self.stack.attach("gateway" if goal == "gateway" else "listenerSet")
        try:
            reports = (self.stack.destroy if goal == "destroy" else self.stack.up)(die_after)
        except Killed:
            return None
        finally:
            self._happen = None
        assert not self.stack.timed_out, reports
        return reports or {}

    def settle(self):
        self.cluster.settle()

    def was_asked(self, host, chain):
        return (host, chain.id) in self._asked

    def expect_all_edits(self, but):
        self.judge.expect_all_edits(but)

    def edit(self, key, change):
        if key not in self.shadow and key[0] == "HTTPRoute":
            self._excuse(change(None))
        self.cluster.on_write, judge = lambda: None, self.cluster.on_write
        self.cluster.store(change(copy.deepcopy(self.cluster.objects.get(key))))
        meant = change(copy.deepcopy(self.shadow[key])) if key in self.shadow else self.cluster.objects[key]
        self.shadow[key] = meant
        self.judge.expect(EnvoyModel(self.shadow.values(), self.key, self.version))
        self.cluster.on_write = judge
        judge()

    def sync(self, key):
        live, file = self.cluster.objects[key], self.shadow[key]
        if (restored := synced(live, file)) != live:
            self._excuse(file)
            self.cluster.store(restored)

    def _excuse(self, obj):
        self.judge.excuse(hosts_at_risk(obj, self._hosts))
        self._rounds_since_sync = 0

    def stall(self, seconds):
        self.cluster.stalled_until = self.cluster.now + timedelta(seconds=seconds)

    def _note_probe(self, probe):
        if chain := self.cluster.envoy.chain(probe.port, probe.hostname):
            self._asked.add((probe.hostname, chain.id))
        return self._answer(probe)

    def _note_write(self, write):
        if (landed := self._write(write)) and self._happen:
            self._happen(len(self.stack.writes))
        return landed

    def _note_round(self):
        """The writes of the round in which a sync came were decided before it, so it is excused until the next."""
        # A curtain keeps a guarded host down for one drain, which is the price of never opening it.
        curtained = any(key[2].startswith("certshift-curtain-") for key in self.cluster.objects)
        if self.judge.synced and not (self.cluster.busy or curtained) and not self.judge.is_mended():
            self._rounds_since_sync += self.cluster.now != self._last_round
            self._last_round = self.cluster.now
            if self._rounds_since_sync > ROUNDS_TO_MEND:
                self.judge.expect_mended()
        return self._view()
