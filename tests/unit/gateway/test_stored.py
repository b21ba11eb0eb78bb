"""Version 1 of what a move leaves on the cluster and in Pulumi state. Every later release must carry on from it."""

import copy
from pathlib import Path

import pytest
import yaml

from certshift.engine.subjects import decode, encode
from certshift.gateway.spec.intents import AppIntent
from certshift.gateway.spec.manifests import app_labels
from certshift.gateway.spec.records import RouteRecord
from certshift.hooks.providers import LedgerProvider
from certshift.planning import Settings
from certshift.stack.model import StackFile
from tests.support.envoy_model import key_of
from tests.support.journeys import specs
from tests.support.layouts import WILDCARD, Layout
from tests.support.scene import outcomes


@pytest.fixture(scope="module")
def stored():
    return yaml.safe_load(Path(__file__).with_name("stored_v1.yaml").read_text())


def original():
    """The Gateway before the stored run began."""
    layout = Layout()
    layout.allow_listeners("Same")
    layout.shared_listener(WILDCARD)
    layout.keep_http2()
    for name in ("issued", "provided", "plain"):
        layout.app(name)
    layout.app("draining", on="https")
    return layout


def resumed(stored):
    stack = original().stack()
    cluster, start = stack.cluster, specs(stack.cluster)
    for obj in stored["objects"]:
        # The one stored Secret is the drain's copy. Keys are made afresh for each test run.
        data = {"data": cluster.objects["Secret", "gateway", "https-tls"]["data"]} if obj["kind"] == "Secret" else {}
        cluster.store(obj | data)
    cluster.settle()
    stack.config, stack.deployed = copy.deepcopy(stored["config"]), decode(stored["state"]["entries"])
    return stack, start


def test_the_state_means_the_same_entries_and_the_same_objects(stored):
    state = stored["state"]
    intents = decode(state["entries"])
    today, _ = StackFile.model_validate(stored["config"]).resolve(Path())
    assert intents == sorted(today, key=lambda intent: intent.key)
    assert encode(intents).keys() == state["entries"].keys()
    assert Settings.model_validate_json(state["settings"]) == Settings()
    labels = {key_of(obj): obj["metadata"]["labels"] for obj in stored["objects"] if obj["kind"] == "ListenerSet"}
    apps = (each for each in intents if isinstance(each, AppIntent) and each.spec.tls == "enabled")
    assert {("ListenerSet", app.spec.namespace, app.name): app_labels(app, state["stack"]) for app in apps} == labels


def test_a_newer_state_is_refused(stored):
    (failure,) = LedgerProvider().check({}, stored["state"] | {"version": 2, "rollout": "certshift"}).failures
    assert "written by a newer certshift" in failure.reason


def test_up_finishes_the_stored_move(stored):
    stack, _ = resumed(stored)
    moved = dict.fromkeys(["issued", "provided", "draining"], "onListenerSet")
    assert outcomes(stack.up()) == moved | {"plain": "disabled"}
    route, gateway = (stack.cluster.objects[key] for key in (("HTTPRoute", "draining", "draining"), original().key))
    assert (route["spec"]["hostnames"], RouteRecord.read(route)) == (["draining.shared.lab.test"], None)
    assert gateway["spec"]["listeners"] == original().listeners[:2]


def test_destroy_puts_back_what_the_stored_move_changed(stored):
    stack, start = resumed(stored)
    stack.destroy()
    assert specs(stack.cluster) == start
