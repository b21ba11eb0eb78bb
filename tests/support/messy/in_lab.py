"""A scenario on the real Envoy Gateway, with two Envoys and steady load on each."""

import copy
import math
import threading
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import patch

from certshift.probes.https import HttpsProbe
from certshift_lab import manifests
from certshift_lab.kube import ApiError, is_true
from certshift_lab.lab import Lab
from certshift_lab.load import Load
from certshift_lab.site import Site
from certshift_lab.waiting import until
from tests.support import runs
from tests.support.envoy_model import EnvoyModel, certifies, key_of, names_in
from tests.support.messy.events import hosts_at_risk, synced
from tests.support.messy.scenario import Scenario, play
from tests.support.mirror import Mirror, version_of
from tests.support.scene import GRANT
from tests.support.traffic import HarmError

DRAIN_SECONDS = 5
PATHS = ("/app", "/api")
"""What the load asks of the first Envoy, and of the second."""
_ASKS = [(path, ()) for path in PATHS]
_PAUSE_SECONDS = 0.4
_CLIENT_POLICY = (manifests.SECURITY_POLICY[0], "ClientTrafficPolicy")
_KINDS = (
    *(manifests.GATEWAY, manifests.LISTENER_SET, manifests.HTTP_ROUTE, manifests.GRPC_ROUTE, GRANT),
    *(manifests.SECRET, manifests.CERTIFICATE, manifests.SECURITY_POLICY, _CLIENT_POLICY, manifests.DEPLOYMENT),
)


def play_in_lab(folder, seed):
    """One at a time in each process."""
    lab = Lab(folder)
    with Site(lab, drain=f"{DRAIN_SECONDS}s", envoys=len(PATHS)) as site:
        scenario = Scenario(seed, site.unique)
        world = LabWorld(scenario, site)
        with world.under_load():
            tally = play(scenario, world)
        del tally["event: stall"]  # The lab makes none.
        return tally + world.judge_load()


@dataclass
class _Period:
    """While it lasts, these hosts may be answered as by this model, or with no model in any way but an open one."""

    model: EnvoyModel | None
    hosts: set
    since: float = field(default_factory=time.monotonic)
    until: dict = field(default_factory=dict)

    def covers(self, host, sent, ended):
        return host in self.hosts and self.since <= ended and sent <= self.until.get(host, math.inf)


class _Client(runs.CountingClient):
    def __init__(self, kubeconfig, die_after, happen):
        super().__init__(kubeconfig, die_after)
        self._happen, self._lock = happen, threading.Lock()

    def write(self, write):
        stored = super().write(write)
        with self._lock:
            self._happen(len(self.writes))
        return stored


class LabWorld:
    def __init__(self, scenario, site):
        layout = scenario.layout
        self._site, self._kube, self._seed = site, site.kube, scenario.seed
        self.key, self.config, self.version = layout.key, layout.config, version_of(site.lab)
        self.log, self.writes, self._deployed, self._asked, self._loads = [], [], None, set(), []
        self.config["gateways"]["public"].setdefault("probe", {"caFile": str(site.lab.ca_file)})
        self._namespaces = [obj["metadata"]["name"] for obj in layout.objects if obj["kind"] == "Namespace"]
        self._backends = set()
        self._install(layout)
        self.shadow = self.objects()
        model = self._model(self.shadow)
        hosts = [*(app.hostname for app in layout.apps), "stranger.shared.lab.test"]
        self._hosts = [
            each for each in hosts if (chain := model.chain(443, each)) and certifies(names_in(chain.certificate), each)
        ]
        self._periods = [_Period(model, set(self._hosts))]
        self._agree(model)

    def _install(self, layout):
        for name in self._namespaces:
            self._site.add_namespace(name)
        for obj in copy.deepcopy(layout.objects):
            manager = obj["metadata"].pop("managedFields", [{"manager": "kubectl"}])[0]["manager"]
            if obj["kind"] == "Gateway":
                spec = obj["spec"] | {"infrastructure": self._site.gateway()["spec"]["infrastructure"]}
                changes = [{"op": "add", "path": "/spec", "value": spec}]
                self._kube.patch(obj["apiVersion"], *self.key, changes, manager=manager)
            elif obj["kind"] != "Namespace":
                self._add_backends(obj)
                self._kube.apply(obj, manager=manager)
        for obj in layout.objects:
            if obj["kind"] == "Certificate":
                until(
                    lambda obj=obj: is_true(self._kube.get(obj["apiVersion"], *key_of(obj)), "Ready"), "a certificate"
                )

    def _add_backends(self, obj):
        for rule in obj["spec"]["rules"] if obj["kind"].endswith("Route") else ():
            for name in (*(ref["name"] for ref in rule.get("backendRefs", [])), "next", "late"):
                if (place := (obj["metadata"]["namespace"], name)) not in self._backends:
                    self._backends.add(place)
                    self._site.add_backend(*place)

    def objects(self):
        found = [self._kube.get(*manifests.NAMESPACE, None, name) for name in self._namespaces]
        found += [obj for kind in _KINDS for name in self._namespaces for obj in self._kube.list(*kind, name)]
        return {key_of(obj): obj for obj in found}

    def _model(self, objects):
        return EnvoyModel(objects.values(), self.key, self.version)

    def run(self, goal, happen=None, die_after=None):
        """The reports, or None if the run was killed."""
        for entry in self.config["apps"].values():
            entry["attach"] = "gateway" if goal == "gateway" else "listenerSet"
        client = _Client(self._site.lab.kubeconfig, die_after, happen or (lambda writes: None))
        self.writes, self._asked, ask = client.writes, set(), HttpsProbe.run
        config = copy.deepcopy(self.config)
        options = {"stack": f"seed-{self._seed}", "client": client, "say": self.log.append}

        def note(probe, *arguments):
            self._asked.add(probe.hostname)
            return ask(probe, *arguments)

        with patch.object(HttpsProbe, "run", note):
            try:
                if goal == "destroy":
                    return runs.destroy(None, config, **options) or {}
                return runs.up(None, config, previous=config, **options).get("apps", {})
            except runs.Killed:
                return None

    def settle(self):
        pass

    def stall(self, seconds):
        """The controller is shared, and is late enough with a dozen Gateways changing at once."""

    def was_asked(self, host, chain):
        return host in self._asked

    def edit(self, key, change):
        if key not in self.shadow:
            self._add_backends(change(None))
            if key[0] == "HTTPRoute":
                self._periods.append(_Period(None, hosts_at_risk(change(None), self._hosts)))
            self._expect(key, change(None))
            (self.shadow[key],) = self._kube.apply(change(None), manager="kubectl")
        else:
            self._expect(key, change(copy.deepcopy(self.shadow[key])))
            self._update(key, change)

    def _expect(self, key, obj):
        # The newest of its kind, as it will be once the API server has dated it.
        self.shadow[key] = obj | {"metadata": {"creationTimestamp": "9"} | obj["metadata"]}
        self._periods.append(_Period(self._model(self.shadow), set(self._hosts)))

    def sync(self, key):
        file = self.shadow[key]
        live = self._kube.get(file["apiVersion"], *key)
        if synced(live, file) != live:
            self._periods.append(_Period(None, hosts_at_risk(file, self._hosts)))
            self._update(key, lambda live: synced(live, file))

    def _update(self, key, change):
        def unless_overtaken():
            obj = change(self._kube.get(self.shadow[key]["apiVersion"], *key))
            metadata = obj["metadata"]
            steps = [("/metadata/resourceVersion", metadata["resourceVersion"]), ("/spec", obj["spec"])]
            steps += [("/metadata/labels", metadata["labels"])] if metadata.get("labels") else []
            try:
                changes = [{"op": "add", "path": path, "value": value} for path, value in steps]
                return self._kube.patch(obj["apiVersion"], *key, changes, manager="kubectl")
            except ApiError as error:
                if error.status != 409:
                    raise

        until(unless_overtaken, f"an edit of {key}")

    def expect_all_edits(self, but):
        real, meant = self._model(self.objects()), self._model(self.shadow)
        self._agree(real)
        for host in set(self._hosts) - but:
            for path in PATHS:
                now, wanted = (each.request(443, host, host, path) for each in (real, meant))
                if now != wanted:
                    raise HarmError(f"{host}{path} answers {now}, and not {wanted}, after a run that nobody disturbed")
        latest = [each for each in self._periods if each.model][-1]
        for period in self._periods:
            for host in period.hosts - but if period is not latest else ():
                # Connections that are being drained keep the routes that they had.
                period.until.setdefault(host, time.monotonic() + DRAIN_SECONDS)

    def _agree(self, model):
        """Both Envoys answer as the model says, which holds the fake cluster to the real one."""
        for address in self._site.addresses:
            mirror = Mirror(SimpleNamespace(address=address, kube=self._kube), self._site.lab.ca_file.read_text())
            mirror.compare(model, self._hosts, _ASKS)

    def under_load(self):
        stack = ExitStack()
        for address, path in zip(self._site.addresses, PATHS, strict=True):
            load = Load(address, self._hosts, self._site.lab.ca_file, path=path, pause=_PAUSE_SECONDS, max_seconds=1800)
            self._loads.append((stack.enter_context(load), path, time.monotonic() - load.now()))
        return stack

    def judge_load(self):
        tally, harm = Counter(), Counter()
        for load, path, began in self._loads:
            next_sent = {}
            for sample in reversed(load.timeline):
                # A client has its answer before it sends its next request.
                sent, ended = began + sample.time, next_sent.get((sample.host, sample.client), math.inf)
                next_sent[sample.host, sample.client] = sent
                periods = [each for each in self._periods if each.covers(sample.host, sent, ended)]
                meant = [each.model.request(443, sample.host, sample.host, path) for each in periods if each.model]
                statuses, backends = {each.status for each in meant}, {each.backend for each in meant}
                reached = sample.status == 200 and sample.body in backends
                tally["requests: sent"] += 1
                if sample.status in statuses and (sample.status != 200 or reached):
                    continue
                if not reached and any(each.model is None for each in periods):
                    tally["requests: failed by an injected sync or route"] += 1
                else:
                    harm[f"{sample.host}{path}, {sample.client}: {sample.cause or sample.body}, not {meant}"] += 1
        if harm:
            raise HarmError(f"seed {self._seed}: {dict(harm)}\n" + "\n".join(self.log))
        return tally
