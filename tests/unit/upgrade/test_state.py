"""The Pulumi state that a release left after `pulumi up` on a stack file with every section."""

import base64
import json
from pathlib import Path

import dill
import pulumi
import pytest

import certshift
from certshift.engine.subjects import decode, encode
from tests.support.pulumi_mocks import LEDGER, SHIFT, Engine, deploy, revealed
from tests.support.release import without_additions

SECTIONS = {"issuers", "gateways", "apps", "clusters", "multigres", "temporal", "valkey", "etcd"}
STACK = "pulumi:pulumi:Stack"


class StoredStack(Engine):
    """Answers a program with what the state holds, as Pulumi does when nothing has changed."""

    def __init__(self, path):
        super().__init__()
        stored = json.loads(path.read_text())
        self.config = stored["config"]
        self.resources = {each["type"]: each for each in stored["state"]["deployment"]["resources"]}
        self.names = {}

    def new_resource(self, args):
        self.inputs[args.typ], self.names[args.typ] = args.inputs, args.name
        stored = self.resources.get(args.typ, {})
        return stored.get("id"), stored.get("outputs", {})

    def deploy(self, program):
        config = {f"certshift:{key}": json.dumps(value) for key, value in self.config.items()}
        return deploy(program, config, self, stack="lab")[1]


@pytest.fixture(params=sorted(Path(__file__).parent.glob("stored/*/stack.json")), ids=lambda path: path.parent.name)
def stack(request):
    return StoredStack(request.param)


@pytest.mark.parametrize(("type_", "name"), [(LEDGER, "LedgerProvider"), (SHIFT, "ShiftProvider")])
def test_pulumi_loads_the_pickled_providers(stack, type_, name):
    provider = type(dill.loads(base64.b64decode(stack.resources[type_]["outputs"]["__provider"])))
    assert (provider.__module__, provider.__name__) == ("certshift.hooks.providers", name)
    assert issubclass(provider, pulumi.dynamic.ResourceProvider)


@pytest.mark.parametrize("type_", [LEDGER, SHIFT])
def test_every_entry_opens_whole(stack, type_):
    stored = stack.resources[type_]["outputs"]
    assert {identity.partition("/")[0] for identity in stored["entries"]} == SECTIONS
    assert encode(decode(stored["entries"])) == stored["entries"]
    assert certshift.Settings.model_validate_json(stored["settings"]).model_dump_json() == stored["settings"]


def test_the_same_stack_file_asks_for_nothing_new(stack):
    stack.deploy(certshift.run)
    for type_ in ("certshift:index:Rollout", LEDGER, SHIFT):
        assert stack.names[type_] == stack.resources[type_]["urn"].rpartition("::")[2] == "certshift"
    for type_ in (LEDGER, SHIFT):
        # The ledger's provider finds the cluster's id, and the stored provider is compared by what it loads as.
        stored = {key: value for key, value in stack.resources[type_]["inputs"].items() if key != "__provider"}
        asked = {"cluster": stored["cluster"], "dropped": {}} | stack.inputs[type_]
        # The manifests are derived from the entries, for the policy pack alone.
        kept = stored.keys() - {"manifests"}
        assert {key: revealed(asked.get(key)) for key in kept} == {key: stored[key] for key in kept}


def test_the_stored_reports_give_the_same_outputs(stack, monkeypatch):
    outputs = {}
    monkeypatch.setattr(pulumi, "export", outputs.__setitem__)
    exported = stack.deploy(lambda: certshift.run() or outputs)
    stored = stack.resources[STACK]["outputs"]
    assert stored.keys() == SECTIONS
    assert all(stored.values())
    assert without_additions(exported, stored) == stored


def test_components_keep_their_types_and_read_the_stored_reports(stack):
    def entry(section, spec, name=None):
        name = name or next(iter(stack.config[section]))
        return name, spec.model_validate({k: v for k, v in stack.config[section][name].items() if k != "gateway"})

    def program():
        public, private = (certshift.Issuer(*entry("issuers", certshift.IssuerSpec, n)) for n in ("lab", "internal"))
        gateway = certshift.Gateway(*entry("gateways", certshift.GatewaySpec))
        components = {
            "issuers": private,
            "gateways": gateway,
            "apps": certshift.App(*entry("apps", certshift.AppSpec), gateway=gateway, issuer=public),
            "clusters": certshift.Cluster(*entry("clusters", certshift.ClusterSpec), issuer=private),
            "multigres": certshift.Multigres(*entry("multigres", certshift.MultigresSpec), issuer=private),
            "temporal": certshift.Temporal(*entry("temporal", certshift.TemporalSpec)),
            "valkey": certshift.Valkey(*entry("valkey", certshift.ValkeySpec), issuer=private),
            "etcd": certshift.EtcdClient(*entry("etcd", certshift.EtcdSpec)),
        }
        return {section: component.report for section, component in components.items()}

    reports = stack.deploy(program)
    for section, stored in stack.resources[STACK]["outputs"].items():
        assert reports[section] in stored.values()
    types = "Rollout App Gateway Issuer Cluster Multigres Temporal Valkey EtcdClient"
    assert stack.names.keys() >= {f"certshift:index:{name}" for name in types.split()}
    assert stack.names["certshift:index:Rollout"] == "certshift"
    assert revealed(stack.inputs[LEDGER]["entries"]).keys() == stack.resources[LEDGER]["outputs"]["entries"].keys()
