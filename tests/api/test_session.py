"""What the providers ask of the API server between the engine's calls."""

import math
from collections import Counter
from pathlib import Path

from certshift.engine.subjects import encode
from certshift.hooks import session
from certshift.kube.client import Client
from certshift.planning import Settings
from certshift.stack.load import resolve_stack


def test_a_check_and_its_update_list_the_cluster_once(api_server, monkeypatch):
    api_server.install_gateway_crds()
    listed, list_ = Counter(), Client.list
    monkeypatch.setattr(Client, "list", lambda self, *scope: listed.update([scope]) or list_(self, *scope))
    monkeypatch.setattr(session, "_FRESH_SECONDS", math.inf)
    monkeypatch.setattr("certshift.kube.cache._CATCH_UP_SECONDS", math.inf)
    monkeypatch.setattr(session, "gc", type("Untuned", (), {"freeze": int, "set_threshold": int}))
    config = {"gateways": {"public": {"namespace": "edge", "name": "absent"}}}
    entries = encode(resolve_stack(config, Path.cwd()).intents)
    news = {"entries": entries, "stack": "test", "settings": Settings().model_dump_json()}
    provider = session.Session(str(api_server.kubeconfig), "", "")
    news |= provider.open_ledger({}, news)

    provider.check({}, news | {"run": 1}, is_preview=False)
    reports = provider.execute({}, news | {"run": 1.0})

    assert reports["gateways"]["public"]["reason"] == "GatewayNotFound"
    assert set(listed.values()) == {1}
