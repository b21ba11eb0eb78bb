"""A site's stack file, and short ways to deploy it and to look at the result."""

import copy

from certshift_lab.manifests import CERTIFICATE, GRPC_ROUTE, HTTP_ROUTE, LISTENER_SET, SECRET
from certshift_lab.seed import stack_config
from tests.support import runs

GRANT = ("gateway.networking.k8s.io/v1beta1", "ReferenceGrant")


class Scene:
    def __init__(self, site, apps=(), stack="test"):
        self.site, self.kube, self.stack = site, site.kube, stack
        self.config = stack_config(site, apps)
        self.deployed = None
        self.client = None
        self.said = []

    @property
    def gateway(self):
        return self.config["gateways"]["public"]

    @property
    def apps(self):
        return self.config["apps"]

    def add(self, *apps, **settings):
        for name, entry in stack_config(self.site, apps)["apps"].items():
            self.apps[name] = entry | copy.deepcopy(settings)

    def attach(self, where):
        for entry in self.apps.values():
            entry["attach"] = where

    def up(self, *, die_after=None, client=None):
        """Returns each app's report."""
        self.client = client or runs.CountingClient(self.site.lab.kubeconfig, die_after)
        previous, self.deployed = self.deployed, copy.deepcopy(self.config)
        self.reports = runs.up(
            None, self.config, previous=previous, stack=self.stack, client=self.client, say=self._say
        )
        return self.reports.get("apps", {})

    def preview(self):
        preview = runs.preview(self.site.lab.kubeconfig, self.config, previous=self.deployed, stack=self.stack)
        return {decision.entry.name: decision for decision in (*preview.leaving, *preview.wanted)}

    def destroy(self, *, die_after=None):
        self.client = runs.CountingClient(self.site.lab.kubeconfig, die_after)
        runs.destroy(None, self.deployed, stack=self.stack, client=self.client, say=self._say)
        self.deployed = None

    def assert_at_rest(self):
        """A second run writes nothing and reports the same."""
        before = self.reports
        self.up()
        assert (self.client.writes, self.reports) == ([], before)

    def writes_to(self, kind):
        return [write for write in self.client.writes if write.kind.name == kind]

    def route(self, app, name=None):
        return self.kube.get(*HTTP_ROUTE, app.namespace, name or app.route)

    def listener_set(self, app):
        return self.kube.get(*LISTENER_SET, app.namespace, app.hostname)

    def snapshot(self):
        """All that a move touches in the site, and what going back must restore."""
        suffix = self.site.unique("")
        found = {"gateway": _essence(self.site.gateway())}
        for pair in (HTTP_ROUTE, GRPC_ROUTE, LISTENER_SET, CERTIFICATE, SECRET, GRANT):
            for obj in self.kube.list(*pair):
                place = obj["metadata"]["namespace"], obj["metadata"]["name"]
                if place[0].endswith(suffix):
                    found[pair[1], *place] = None if pair == SECRET else _essence(obj)
        return found

    def _say(self, line):
        self.said.append(line)
        print(line)


def _essence(obj):
    return obj["spec"], obj["metadata"].get("annotations") or {}, obj["metadata"].get("labels") or {}


def outcomes(reports):
    """By app, its state, or the reason why it is held."""
    return {name: each["reason"] if each["state"] == "held" else each["state"] for name, each in reports.items()}


def all_in(reports, state):
    assert reports
    assert outcomes(reports) == dict.fromkeys(reports, state), reports
