"""One Temporal or Multigres entry, deployed again and again as it changes."""

import copy

from tests.support import runs


class Stack:
    def __init__(self, site, section, entry, **config):
        self.site, self.section = site, section
        self.entry = {"namespace": site.namespace, **entry}
        # The product's default: the lab's cert-manager needs seconds of CPU for each RSA 4096 key.
        self.config = {"timeout": "10m", section: {site.name: self.entry}, **config}
        self.deployed = None
        self.writes = []
        self.said = []

    def up(self, die_after=None, **changes):
        """Returns the entry's report."""
        self.entry.update(changes)
        client = runs.CountingClient(self.site.lab.kubeconfig, die_after)
        previous, self.deployed, self.writes = self.deployed, copy.deepcopy(self.config), client.writes
        self.reports = runs.up(None, self.config, previous=previous, stack=self._name, client=client, say=self._say)
        self.site.operator.check()
        return self.reports[self.section][self.site.name]

    def up_killed_after_every_write(self, **changes):
        """Returns the report of the first run that needs no write, and the number of kills."""
        for kills in range(200):
            try:
                return self.up(die_after=1, **changes), kills
            except runs.Killed:
                continue
        raise AssertionError("the runs never stopped writing")

    def preview(self, **changes):
        self.entry.update(changes)
        preview = runs.preview(self.site.lab.kubeconfig, self.config, previous=self.deployed, stack=self._name)
        return next(each for each in preview.wanted if tuple(each.entry) == (self.section, self.site.name))

    def destroy(self, **config):
        runs.destroy(self.site.lab.kubeconfig, self.deployed | config, stack=self._name, say=self._say)

    def assert_at_rest(self):
        before = self.reports
        assert self.preview().report() == before[self.section][self.site.name]
        self.up()
        assert (self.writes, self.reports) == ([], before)

    @property
    def _name(self):
        return self.site.namespace

    def _say(self, line):
        self.said.append(line)
        print(line)


def outcome(report):
    return report["state"], report["reason"], report["probed"]
