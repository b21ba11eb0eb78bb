"""Rotations against real cert-manager and real gRPC servers, reached by port forward through the real API server."""

import pytest

from certshift_lab import manifests, one_step_swap, seed
from certshift_lab.demos import rotation as demo
from certshift_lab.grpc_cluster import GrpcCluster
from certshift_lab.load import Load
from certshift_lab.manifests import CERT_MANAGER_NAMESPACE, CERTIFICATE
from certshift_lab.waiting import until
from tests.support import runs


class Stack:
    """A private CA named after the namespace, and one cluster under it."""

    def __init__(self, cluster):
        self.cluster, self.kube, self.ca = cluster, cluster.kube, cluster.namespace
        self.entry = cluster.entry("internal")

    def config(self, **ca):
        return {"issuers": {"internal": {"privateCA": {"name": self.ca, **ca}}}, "clusters": {"orders": self.entry}}

    def up(self, client=None, **ca):
        reports = runs.up(self.cluster.lab.kubeconfig, self.config(**ca), client=client)
        self.report = reports["clusters"]["orders"]
        return reports["issuers"]["internal"]

    def preview(self, **ca):
        return runs.preview(self.cluster.lab.kubeconfig, self.config(**ca))

    def keys(self):
        names = (secret["metadata"]["name"] for secret in self.kube.list("v1", "Secret", CERT_MANAGER_NAMESPACE))
        return {name.removeprefix(f"{self.ca}-") for name in names if name.startswith(self.ca)}

    def accepted(self, files):
        return {self.cluster.accepts(files, server) for server in self.cluster.servers}


@pytest.fixture
def stack(lab):
    with GrpcCluster(lab) as cluster:
        stack = Stack(cluster)
        assert stack.up()["reason"] == "Ready"
        yield stack


def test_a_rotation_fails_no_call_and_the_old_root_is_refused_afterwards(stack):
    cluster = stack.cluster
    cluster.start(0, 1)
    old = cluster.client_files()
    assert stack.accepted(old) == {True}
    with cluster.load(cluster.resolver()) as load:
        issuer = stack.up(generation=2)
    print(load)
    assert load.failures == []
    assert (issuer["reason"], issuer["generation"], stack.report["probed"]) == ("Ready", 2, True)
    assert (stack.accepted(old), stack.accepted(cluster.client_files())) == ({False}, {True})
    assert stack.keys() == {"root-2", "intermediate-2-1"}
    assert cluster.forwarder.forwarded > 0
    assert not stack.preview(generation=2).pending


def test_the_demo_fails_no_call_where_its_control_does(lab, tmp_path):
    assert demo.run(lab, tmp_path) == []


def test_control_a_one_step_swap_fails_calls(stack):
    cluster = stack.cluster
    cluster.start(0, 1)
    with cluster.load(cluster.resolver()) as load:
        one_step_swap.swap(cluster)
    print(load)
    assert {"new connection"} <= {failure.client for failure in load.failures}


def test_a_slow_client_is_waited_for(stack):
    cluster = stack.cluster
    cluster.start(0)
    with cluster.load(cluster.resolver(refresh=2)) as load:
        assert stack.up(generation=2)["reason"] == "Ready"
    assert load.failures == []


def test_a_rotation_killed_after_every_write_carries_on(stack):
    cluster, kills = stack.cluster, 0
    cluster.start(0.3)
    with cluster.load(cluster.resolver(refresh=0.2)) as load:
        while True:
            client = runs.CountingClient(cluster.lab.kubeconfig, die_after=1)
            try:
                issuer = stack.up(client, generation=2)
                break
            except runs.Killed:
                kills += 1
    print(kills, "kills;", load)
    assert (load.failures, issuer["reason"], stack.keys()) == ([], "Ready", {"root-2", "intermediate-2-1"})
    assert kills > 15


@pytest.mark.parametrize("phase", ["widen", "move"])
def test_it_stops_after_a_phase_and_goes_back(stack, phase):
    cluster = stack.cluster
    cluster.start(0.3)
    before = cluster.client_files()
    with cluster.load(cluster.resolver(refresh=0.2)) as load:
        stopped = stack.up(generation=2, stopAfter=phase)
        assert (stopped["reason"], stopped["phase"], stopped["probed"]) == ("Stopped", phase, True)
        assert (cluster.client_files()["tls.crt"] == before["tls.crt"]) == (phase == "widen")
        assert not stack.preview(generation=2, stopAfter=phase).pending
        under_new_root = stack.kube.secret(CERT_MANAGER_NAMESPACE, f"{stack.ca}-witness-2")
        assert stack.accepted(under_new_root) == stack.accepted(before) == {True}
        back = stack.up(generation=1, stopAfter=phase)
    assert (load.failures, back["reason"], back["generation"]) == ([], "Ready", 1)
    assert cluster.files()["ca.crt"] == before["ca.crt"]
    assert (stack.accepted(under_new_root), stack.keys()) == ({False}, {"root-1", "intermediate-1-1"})


def test_old_keys_outlast_narrowing_and_then_there_is_no_way_back(stack):
    stack.cluster.start(0)
    stack.cluster.resolver(refresh=0.2)
    assert stack.up(generation=2, stopAfter="narrow")["phase"] == "narrow"
    assert {"root-1", "intermediate-1-1"} <= stack.keys()
    assert stack.up(generation=1)["reason"] == "GenerationLowered"
    assert stack.report["reason"] == "Ready"


def test_the_intermediate_rotates_alone(stack):
    cluster = stack.cluster
    cluster.start(0.3)
    before = cluster.files()
    with cluster.load(cluster.resolver(refresh=0.2)) as load:
        issuer = stack.up(intermediate={"generation": 2})
    assert (load.failures, issuer["intermediateGeneration"]) == ([], 2)
    assert stack.keys() == {"root-1", "intermediate-1-2"}
    served = cluster.servers[0].files
    assert served["ca.crt"] == before["ca.crt"]
    assert served["tls.crt"].split(b"BEGIN")[2] != before["tls.crt"].split(b"BEGIN")[2]


def test_a_server_that_never_reloads_holds_the_first_phase(stack):
    cluster = stack.cluster
    cluster.start(0, None)
    stack.entry |= {"server": {"reloadTime": "2s"}}
    before = cluster.files()["tls.crt"]
    with cluster.load(cluster.resolver()) as load:
        issuer = stack.up(generation=2)
    assert (issuer["state"], issuer["reason"], issuer["phase"]) == ("held", "TrustNotLoaded", "widen")
    assert "orders-2" in issuer["message"]
    assert (load.failures, cluster.files()["tls.crt"]) == ([], before)


def test_unseen_clients_and_strangers_hold_until_the_stack_file_speaks_of_them(stack):
    cluster, kube = stack.cluster, stack.kube
    cluster.start(0)
    stranger = manifests.certificate(cluster.namespace, "stranger", "stranger", "stranger.lab.test")
    stranger["spec"]["issuerRef"]["name"] = stack.ca
    kube.apply(stranger)
    first = until(lambda: kube.secret(cluster.namespace, "stranger"), "the stranger's Secret")
    assert stack.up(generation=2)["reason"] == "ClientsUnseen"
    stack.entry |= {"client": {"reloadTime": "0s"}}
    held = stack.up(generation=2)
    assert (held["reason"], held["phase"]) == ("UnknownConsumers", "widen")
    assert f"{cluster.namespace}/stranger" in held["message"]
    done = stack.up(generation=2, otherCertificates="reissue")
    assert first["ca.crt"] != kube.secret(cluster.namespace, "stranger")["ca.crt"] == done["trustBundle"].encode()


def test_a_lost_root_is_never_trusted_in_silence_and_can_be_rotated_away(stack):
    cluster, kube, root = stack.cluster, stack.kube, f"{stack.ca}-root-1"
    cluster.start(0)
    bundle = cluster.files()["ca.crt"]
    kube.delete("v1", "Secret", CERT_MANAGER_NAMESPACE, root)
    until(lambda: kube.secret(CERT_MANAGER_NAMESPACE, root), "cert-manager to make another root")
    with cluster.load(cluster.resolver(refresh=0.2)) as load:
        assert stack.up()["reason"] == "RootKeyChanged"
        assert cluster.files()["ca.crt"] == bundle
        assert stack.up(generation=2)["reason"] == "Ready"
    assert load.failures == []


def test_a_longer_life_renews_the_ca_with_its_key_and_reissues_no_leaf(stack):
    kube, root = stack.kube, (CERT_MANAGER_NAMESPACE, f"{stack.ca}-root-1")
    before, leaf = kube.secret(*root), stack.cluster.files()["tls.crt"]
    issuer = stack.up(root={"duration": "9000d", "privateKey": {"algorithm": "RSA"}})
    after = kube.secret(*root)
    assert (after["tls.key"], stack.cluster.files()["tls.crt"]) == (before["tls.key"], leaf)
    assert before["tls.crt"] != after["tls.crt"] == issuer["trustBundle"].encode() == stack.cluster.files()["ca.crt"]
    assert kube.get(*CERTIFICATE, *root)["spec"]["privateKey"]["algorithm"] == "ECDSA"


def test_an_apps_leaf_moves_only_once_its_clients_trust_the_new_root(lab, site, tmp_path):
    (app,) = site.add_apps("shop")
    roots = tmp_path / "roots.pem"
    config = seed.stack_config(site, [app])
    config["gateways"]["public"]["probe"]["caFile"] = str(roots)

    def up(generation):
        keys = {key: {"privateKey": {"algorithm": "Ed25519"}} for key in ("root", "intermediate")}
        config["issuers"] = {"lab": {"privateCA": {"name": site.namespace, "generation": generation, **keys}}}
        reports = runs.up(lab.kubeconfig, config)
        assert reports["apps"][app.name]["state"] == "onListenerSet"
        return reports["issuers"]["lab"]

    def served_root():
        return site.kube.secret(app.namespace, f"{app.hostname}-listener-tls")["ca.crt"].decode()

    only_ca = {"issuers": {"lab": {"privateCA": {"name": site.namespace}}}}
    first = runs.up(lab.kubeconfig, only_ca)["issuers"]["lab"]["trustBundle"]
    roots.write_text(lab.ca_file.read_text() + first)
    up(1)
    held = up(2)
    assert (held["reason"], held["phase"], served_root()) == ("ClientsDoNotTrustRoot", "widen", first)

    assert "give them both roots (the issuer's output trustBundle), and once they have them" in held["message"]
    clients = tmp_path / "clients.pem"
    clients.write_text(held["trustBundle"])
    with Load(site.address, [app.hostname], clients) as load:
        roots.write_text(held["trustBundle"])
        done = up(2)
    assert load.failed == 0, load
    assert (done["reason"], done["trustBundle"]) == ("Ready", served_root())
    assert len({sample.serial for sample in load.timeline}) == 2
