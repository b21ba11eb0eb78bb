"""The cluster client and its cache, against a real API server."""

import json
import secrets
import sys

import pytest
import yaml

from certshift.errors import ClusterError
from certshift.kube.cache import Cache
from certshift.kube.client import Client, RefusedError
from certshift.kube.config import Target
from certshift.kube.kinds import NAMESPACE, SECRET, Kind
from certshift.kube.writes import Create, Delete, Patch, manifest
from certshift_lab import manifests
from certshift_lab.waiting import until
from tests.support.faulty_proxy import FaultyProxy

MAP = Kind("v1", "ConfigMap", "configmaps")
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def client(api_server):
    return Client(Target(str(api_server.kubeconfig)))


@pytest.fixture
def home(api_server):
    name = f"client-{secrets.token_hex(3)}"
    api_server.kube.apply(manifests.namespace(name))
    return name


@pytest.fixture
def proxy(api_server, tmp_path):
    with FaultyProxy(api_server.kubeconfig, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def cache(proxy):
    cache = Cache(Client(Target(str(proxy.kubeconfig))))
    yield cache
    cache.close()


def make(client, home, name, **data):
    return client.write(Create(MAP, manifest(MAP, home, name, data=data)))


def test_writes_have_the_field_manager_of_earlier_releases(client, home):
    patched = client.write(Patch(MAP, make(client, home, "it", a="1"), {"data": {"b": "2"}}))
    assert [entry["manager"] for entry in patched["metadata"]["managedFields"]] == ["certshift"]


def test_a_write_applies_only_to_the_version_that_was_seen(client, home):
    seen = make(client, home, "it", a="1", b="2")
    assert client.write(Patch(MAP, seen, {"data": {"a": None}}))["data"] == {"b": "2"}
    for stale in (Patch(MAP, seen, {"data": {"c": "3"}}), Delete(MAP, seen), Create(MAP, manifest(MAP, home, "it"))):
        with pytest.raises(RefusedError, match=f"ConfigMap {home}/it") as refused:
            client.write(stale)
        assert refused.value.code == 409
    assert client.write(Delete(MAP, client.get(MAP, home, "it"))) is None
    assert client.get(MAP, home, "it") is None


def test_closing_frees_no_descriptor_that_a_watch_still_reads(api_server, client, home):
    events = client.watch(MAP, home, None, client.list(MAP, home)[1])
    assert next(events)[0] == "CONNECTED"
    client.close()
    api_server.kube.apply(manifest(MAP, home, "it"))
    assert next(obj["metadata"]["name"] for change, obj in events if change == "ADDED") == "it"
    assert not client.http.is_closed
    events.close()
    assert client.http.is_closed
    with pytest.raises(RuntimeError, match="closed"):
        client.get(MAP, home, "it")


def test_an_unknown_field_is_refused_and_no_secret_is_quoted(client, home):
    stored = client.write(Create(SECRET, manifest(SECRET, home, "it", data={"key": "c3dvcmRmaXNo"})))
    with pytest.raises(RefusedError) as refused:
        client.write(Patch(SECRET, stored, {"unknown": 1}))
    assert "c3dvcmRmaXNo" not in str(refused.value) + repr(Patch(SECRET, stored, stored))


def test_a_name_stays_one_path_segment(client, home):
    with pytest.raises(RefusedError):
        client.request("GET", MAP.path(home, "../../namespaces"))


@pytest.mark.parametrize("fault", ["429", "503", "drop", "expired token"])
def test_a_passing_fault_is_ridden_out(client, home, proxy, cache, fault):
    for number in range(5):
        make(client, home, f"map-{number}")
    proxy.script = [fault]
    assert len(cache.client.list(MAP, home)[0]) == 5
    assert proxy.injected[fault] == 1
    assert len(proxy.requests) == 4  # Three pages, and one of them twice.


def test_a_refusal_just_after_an_outage_counts_only_once_the_server_is_ready(home, proxy, cache):
    proxy.script = ["drop", "403", "503", "403"]
    assert cache.client.list(MAP, home)[0] == []
    assert [path for _, path, _ in proxy.requests].count("/readyz") == 2
    proxy.script = ["403"]
    with pytest.raises(RefusedError, match="injected 403"):
        cache.client.list(MAP, home)


def test_a_write_whose_reply_is_lost_lands_once(client, home, proxy, cache):
    seen = make(client, home, "it")
    proxy.script = ["lost reply"]
    with pytest.raises(RefusedError) as refused:
        cache.client.write(Patch(MAP, seen, {"data": {"a": "1"}}))
    assert (refused.value.code, client.get(MAP, home, "it")["data"]) == (409, {"a": "1"})


def test_the_cache_follows_the_cluster_through_a_broken_and_an_expired_watch(client, home, proxy, cache):
    def names():
        return [each["metadata"]["name"] for each in cache.view().list(MAP, home)]

    first = make(client, home, "first")
    assert names() == ["first"]
    cache.follow()
    make(client, home, "second", text="line\N{LINE SEPARATOR}separator")
    until(lambda: names() == ["first", "second"], "the watch")
    proxy.script = ["410"]
    proxy.cut_watches()
    client.write(Delete(MAP, first))
    make(client, home, "third")
    until(lambda: names() == ["second", "third"] and proxy.injected["410"] and not cache.fault(), "a new list")


def test_a_late_event_never_undoes_a_write(client, home, cache):
    old = make(client, home, "it", a="1")
    cache.view().list(MAP, home)
    new = client.write(Patch(MAP, old, {"data": {"a": "2"}}))
    cache.record(MAP, old, new)
    cache.record(MAP, old, old)
    assert cache.view().get(MAP, home, "it") == new
    cache.record(MAP, new, None)
    cache.record(MAP, new, new)
    assert cache.view().get(MAP, home, "it") is None


def test_a_user_with_rights_in_one_namespace_reads_that_one(api_server, client, home):
    make(client, home, "it")
    rules = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "reader"},
        "subjects": [{"kind": "User", "name": home}],
    }
    api_server.kube.apply(
        manifests.manifest(f"{RBAC}/v1", "Role", home, "reader", rules=rules),
        manifests.manifest(f"{RBAC}/v1", "RoleBinding", home, "reader", **binding),
    )
    limited = Client(Target(str(api_server.kubeconfig_for(home))))
    until(lambda: limited.allows("list", MAP, home), "the binding")
    view = Cache(limited).view()
    assert view.get(MAP, home, "it")["metadata"]["name"] == "it"
    assert not view.can_list(MAP, "default")
    with pytest.raises(RefusedError, match='cannot list resource "configmaps"'):
        view.list(MAP)


def test_a_kind_that_is_not_served_reads_as_empty(client):
    view, absent = Cache(client).view(), Kind("example.test/v1", "Absent", "absents")
    assert (view.serves(absent), view.list(absent), view.serves(NAMESPACE)) == (False, [], True)


def test_kubeconfigs_are_merged_and_chosen_as_kubectl_does(api_server, tmp_path, monkeypatch):
    real = yaml.safe_load(api_server.kubeconfig.read_text())
    decoy = {
        "current-context": "decoy",
        "contexts": [{"name": "decoy", "context": {"cluster": "decoy"}}],
        "clusters": [{"name": "decoy", "cluster": {"server": "http://127.0.0.1:1"}}],
    }
    (tmp_path / "decoy").write_text(json.dumps(decoy))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'decoy'}:{tmp_path / 'absent'}:{api_server.kubeconfig}")
    with pytest.raises(ClusterError, match=r"http://127\.0\.0\.1:1 cannot be reached"):
        Client(patience=0).get(NAMESPACE, None, "default")
    assert Client(Target(context=real["current-context"])).get(NAMESPACE, None, "default")
    assert Client(Target(yaml.safe_dump(real))).get(NAMESPACE, None, "default")
    with pytest.raises(ClusterError, match="'nowhere' not found"):
        Client(Target(context="nowhere"))
    with pytest.raises(ClusterError, match="absent does not exist"):
        Client(Target(str(tmp_path / "absent")))


def test_an_exec_plugin_is_asked_again_when_its_token_expires(proxy, tmp_path):
    script = (
        "import json, os, sys; version = json.loads(os.environ['KUBERNETES_EXEC_INFO'])['apiVersion'];"
        "assert version.endswith('/v1'); print(json.dumps({'status': {'token': open(sys.argv[1]).read()}}))"
    )
    config = json.loads(proxy.kubeconfig.read_text())
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
    config["users"][0]["user"] = {"exec": plugin | {"args": ["-c", script, str(tmp_path / "token")]}}
    client = Client(Target(json.dumps(config)))
    assert client.get(NAMESPACE, None, "default")
    proxy.renew_token()
    assert client.get(NAMESPACE, None, "default")


def test_a_crowded_kind_is_read_only_where_it_is_asked_for_until_that_costs_more(cache, client, home, monkeypatch):
    for number in range(3):
        make(client, home, f"map-{number}")
    monkeypatch.setattr("certshift.kube.cache._FEW_OBJECTS", client.count(MAP) - 2)
    monkeypatch.setattr("certshift.kube.cache._OBJECTS_PER_FEED", 1000)
    listed, plain = [], cache.client.list
    monkeypatch.setattr(cache.client, "list", lambda *scope: listed.append(scope[1]) or plain(*scope))
    view = cache.view()
    assert view.get(MAP, home, "map-0") and len(view.list(MAP, home)) >= 3
    assert listed == [home]
    assert view.get(MAP, "default", "absent") is None
    assert listed == [home, None]


def test_a_cache_that_was_read_a_moment_ago_catches_up(cache, client, home):
    assert cache.view().get(MAP, home, "late") is None
    make(client, home, "late")
    cache.catch_up()
    until(lambda: cache.view().get(MAP, home, "late"), "the watch")
