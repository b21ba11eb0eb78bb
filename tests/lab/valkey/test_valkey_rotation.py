"""Rotating the root under a real primary and replica."""

import pytest

from certshift.certs.material import key_type, read_certificates
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE, SECRET
from certshift_lab.stand_ins.valkey_client import trusting
from certshift_lab.valkey_load import KEPT_CONNECTION, NEW_CONNECTION, REPLICATION, ValkeyLoad
from certshift_lab.valkey_site import KEYS, RELOADING_IMAGE
from tests.support.fake_pki import advised_vouch
from tests.support.runs import CountingClient, Killed
from tests.support.valkey import SERVING, outcome

MOUNTED = "valkey-cache-server"


class Rotating:
    """A cluster with data, under a private CA that is named after its namespace."""

    def __init__(self, site, stack, image):
        self.site, self.stack = site, stack
        self.entry = {"spec": {"shards": 1, "replicas": 1, "image": image}, "reloadInterval": "1s"}
        self.vouch = None
        self.up(1)
        site.fill("cache")

    def config(self, generation, probe=None, **ca):
        self.stack.issuers = {"lab": {"privateCA": {"name": self.site.namespace, "generation": generation, **ca}}}
        self.stack.issuers["lab"]["vouchFor"] = self.vouch
        return self.stack.config(**self.entry, probe=probe)

    def up(self, generation, probe=None, **ca):
        reports = self.stack.run(self.config(generation, probe, **ca))
        return reports["issuers"]["lab"], reports["valkey"]["cache"]

    def vouch_for_clients(self, issuer):
        assert (issuer["reason"], issuer["phase"]) == ("ClientsUnseen", "widen")
        self.vouch = advised_vouch(issuer["message"])

    def bundle(self):
        trust = self.site.kube.get("v1", "ConfigMap", CERT_MANAGER_NAMESPACE, f"{self.site.namespace}-trust")
        return trust["data"]["ca.crt"].encode()

    def mounted_roots(self):
        return [(pod.files / "ca.crt").read_bytes() for pod in self.site.pods("cache")]

    def names(self, kind):
        return [each["metadata"]["name"] for each in self.site.kube.list(*kind, self.site.namespace)]


@pytest.fixture
def rotating(open_site):
    made = []

    def make(image=RELOADING_IMAGE, lag=0):
        made.append(Rotating(*open_site(lag=lag), image))
        return made[0]

    yield make
    for each in made:
        each.stack.run({"allowDelete": ["cache", "lab"]}, previous=each.config(1))


def test_three_phases_fail_nothing_where_one_step_does(rotating, tmp_path):
    cache = rotating(lag=1.5)
    site = cache.site
    old_root, old = cache.bundle(), site.kube.secret(site.namespace, MOUNTED)
    (tmp_path / "old.pem").write_bytes(old["tls.crt"] + old["tls.key"])

    with ValkeyLoad(site, "cache", cache.bundle) as load:
        cache.vouch_for_clients(cache.up(2)[0])
        issuer, report = cache.up(2)
    print(load)
    assert (issuer["phase"], issuer["generation"], outcome(report)) == ("stable", 2, SERVING)
    assert not load.failures, load
    assert load.replica_has_every_write()
    assert site.operator.pod_starts == 2
    assert cache.names(SECRET) == cache.names(CERTIFICATE) == [MOUNTED]

    old_client = trusting(cache.bundle())
    old_client.load_cert_chain(tmp_path / "old.pem")
    for pod in site.pods("cache"):
        assert site.answers("cache", pod, trusting(cache.bundle()))
        assert not site.answers("cache", pod, trusting(old_root))
        assert not site.answers("cache", pod, old_client)

    with ValkeyLoad(site, "cache", lambda: site.kube.secret(site.namespace, MOUNTED)["ca.crt"]) as control:
        site.swap_root("cache", MOUNTED)
    print(control)
    assert {sample.client for sample in control.failures} == {NEW_CONNECTION, REPLICATION}, control
    assert KEPT_CONNECTION in {sample.client for sample in control.timeline}


def test_a_rotation_survives_a_kill_after_each_write_and_goes_back_from_move(rotating, lab):
    cache = rotating()
    first_root, kills = cache.bundle(), 0

    def run_with_kills(config):
        nonlocal kills
        while True:
            try:
                return cache.stack.run(config, client=CountingClient(lab.kubeconfig, die_after=1))["issuers"]["lab"]
            except Killed:
                kills += 1

    with ValkeyLoad(cache.site, "cache", cache.bundle) as load:
        cache.vouch_for_clients(run_with_kills(cache.config(2)))
        stopped = run_with_kills(cache.config(2, stopAfter="move"))
        assert (stopped["reason"], stopped["phase"], stopped["probed"]) == ("Stopped", "move", True)
        assert [roots.count(b"BEGIN") for roots in cache.mounted_roots()] == [2, 2]
        back = run_with_kills(cache.config(1))
    assert (back["phase"], back["generation"]) == ("stable", 1)
    assert cache.mounted_roots() == [first_root, first_root]
    assert not load.failures, load
    assert kills > 15


def test_servers_that_cannot_reload_are_rolled_through_three_secrets(rotating):
    cache = rotating("valkey/valkey:9.0.0")
    edwards = {"privateKey": {"algorithm": "Ed25519"}}
    cache.vouch_for_clients(cache.up(2, root=edwards, intermediate=edwards)[0])
    issuer, report = cache.up(2)
    assert (issuer["phase"], outcome(report), report["secrets"]) == ("stable", SERVING, {"server": MOUNTED})
    assert cache.mounted_roots() == [cache.bundle()] * 2
    assert cache.site.key_counts("cache") == [KEYS, KEYS]
    assert cache.site.operator.pod_starts == 2 + 3 * 2
    assert cache.names(SECRET) == [MOUNTED]


def test_the_intermediate_rotates_alone(rotating):
    cache = rotating()
    root, before = cache.bundle(), cache.site.kube.secret(cache.site.namespace, MOUNTED)["tls.crt"]
    with ValkeyLoad(cache.site, "cache", lambda: root) as load:
        issuer, report = cache.up(1, intermediate={"generation": 2})
    assert (issuer["intermediateGeneration"], outcome(report)) == (2, SERVING)
    after = cache.site.kube.secret(cache.site.namespace, MOUNTED)["tls.crt"]
    assert after.split(b"BEGIN")[2] != before.split(b"BEGIN")[2]
    assert not load.failures, load


def test_every_type_of_key_serves_and_replicates(rotating):
    cache = rotating()
    cache.entry["allowDisruption"] = "always"
    for key in ({"algorithm": "Ed25519"}, {"size": 521}):
        cache.entry["certificates"] = {"server": {"certManager": {"issuer": "lab", "privateKey": key}}}
        with ValkeyLoad(cache.site, "cache", cache.bundle) as load:
            assert outcome(cache.up(1)[1]) == SERVING
        served = read_certificates(cache.site.kube.secret(cache.site.namespace, MOUNTED)["tls.crt"])[0]
        assert key_type(served) == (key.get("algorithm", "ECDSA"), key.get("size"))
        assert not load.failures and load.replica_has_every_write(), load
