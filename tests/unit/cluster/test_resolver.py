"""The resolver, with a stand-in for the API server, a clock that is moved by hand, and real gRPC servers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift import ClientResolver, ClientUnavailableError, ClusterTarget
from certshift.kube.client import RefusedError, UnavailableError
from certshift.resolver import retired
from certshift_lab.grpc_server import HEALTH_CHECK, SERVING, GrpcServer
from tests.support.authorities import authority, issue, new_key, secret

CA, FOREIGN = authority("own"), authority("foreign")
ORDERS = ClusterTarget("prod", "orders")
SERVER, CLIENT = issue("server", CA, hosts=["orders.prod.svc"]), issue("client", CA)
BROKEN = {
    "a failed read": UnavailableError("no answer"),
    "a deleted Secret": None,
    "another key": CLIENT | {"tls.key": SERVER["tls.key"]},
    "no certificate": CLIENT | {"tls.crt": b""},
    "no root": CLIENT | {"ca.crt": b""},
    "an expired certificate": issue("client", CA, days=-1),
    "a foreign certificate": issue("client", FOREIGN) | {"ca.crt": CA["ca.crt"]},
    "an Ed25519 key": issue("client", CA, key_pem=new_key("Ed25519")),
    "a P-521 key": issue("client", CA, key_pem=new_key("ECDSA", 521)),
    "a server's usage": issue("client", CA, usages=["server"]),
}


class StandInApi:
    def __init__(self):
        self.files, self.bundle, self.version, self.reads, self.now = CLIENT, None, 1, 0, 0
        self.resolver = ClientResolver(api=self, refresh=300, grace=60, clock=lambda: self.now)

    def get(self, kind, namespace, name):
        if kind.name == "ConfigMap":
            return self.bundle and secret({}, name) | {"kind": kind.name, "data": {"ca.crt": self.bundle.decode()}}
        self.reads += 1
        if isinstance(self.files, Exception):
            raise self.files
        return self.files and secret(self.files, name, version=self.version)

    def request(self, *_, **__):
        raise RefusedError(403, "leases is forbidden")

    def store(self, files):
        self.files, self.version = files, self.version + 1

    def wait(self, seconds):
        self.now += seconds
        self.resolver.maintain()


@pytest.fixture
def api():
    api = StandInApi()
    with api.resolver:
        yield api


def call(channel, method=HEALTH_CHECK):
    return channel.unary_unary(method)(b"", timeout=60)


def test_another_clusters_certificate_from_the_same_issuer_is_refused(api):
    with GrpcServer(SERVER) as server:
        orders = replace(ORDERS, address=server.address)
        assert call(api.resolver.channel(orders)) == SERVING
        assert api.resolver.channel(orders) is api.resolver.channel(orders)
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            call(api.resolver.channel(replace(orders, name="billing")))


def test_it_rereads_on_time_and_rebuilds_only_for_a_new_version(api):
    first = api.resolver.client(ORDERS)
    api.wait(299)
    assert api.reads == 1
    api.wait(1)
    assert (api.reads, api.resolver.client(ORDERS)) == (2, first)
    api.store(CLIENT)
    api.wait(300)
    assert api.resolver.client(ORDERS) is not first


def test_the_bundle_replaces_the_secrets_root_and_is_not_given_up(api):
    api.bundle = FOREIGN["ca.crt"] + CA["ca.crt"]
    widened = api.resolver.client(ORDERS)
    api.bundle = None
    api.wait(300)
    assert (api.resolver.client(ORDERS), len(widened.credentials.roots)) == (widened, 2)
    api.bundle = CA["ca.crt"]
    api.wait(10)
    assert len(api.resolver.client(ORDERS).credentials.roots) == 1


@settings(max_examples=25)
@given(st.lists(st.sampled_from([*BROKEN, "a renewal"]), max_size=8))
def test_the_client_is_always_the_last_good_one(changes):
    api = StandInApi()
    with api.resolver as resolver:
        good = resolver.client(ORDERS)
        for change in changes:
            api.store(BROKEN.get(change, CLIENT))
            api.wait(300)
            before, good = good, resolver.client(ORDERS)
            assert (good is before, bool(resolver.fault(ORDERS))) == (change in BROKEN, change in BROKEN)
            assert not good.closed


def test_a_replaced_client_finishes_its_calls_and_is_closed_later(api):
    entered, release = threading.Event(), threading.Event()

    def slow(_):
        entered.set()
        release.wait()
        return b"late"

    with GrpcServer(SERVER, methods={"/a.B/Slow": slow}) as server:
        old = api.resolver.client(ORDERS)
        reply = old.channel(server.address).unary_unary("/a.B/Slow").future(b"")
        assert entered.wait(60)
        api.store(CLIENT)
        api.wait(300)
        api.wait(59)
        release.set()
        assert (reply.result(), api.resolver.client(ORDERS) is old) == (b"late", False)
    api.wait(1)
    assert old.closed


def test_until_something_is_issued_it_is_unavailable_with_a_fixed_retry(api):
    api.store(None)
    for second in range(50):
        api.now = second
        with pytest.raises(ClientUnavailableError, match="prod/orders-operator-client-tls does not exist") as error:
            api.resolver.client(ORDERS)
        assert (error.value.retry_after, api.reads) == (10, second // 10 + 1)
    api.store(CLIENT)
    api.now = 50
    assert api.resolver.client(ORDERS).credentials


def test_plaintext_is_shared_and_never_given_to_a_tls_cluster(api):
    api.store(None)
    plain = api.resolver.client(replace(ORDERS, tls=False))
    assert (plain, api.reads) == (api.resolver.client(ClusterTarget("prod", "billing", tls=False)), 0)
    with pytest.raises(ClientUnavailableError):
        api.resolver.client(ORDERS)


@pytest.mark.parametrize("gone", [lambda resolver: resolver.forget(ORDERS), lambda resolver: None])
def test_a_cluster_that_is_made_again_inherits_nothing(api, gone):
    old = api.resolver.client(ORDERS)
    gone(api.resolver)
    api.store(None)
    with pytest.raises(ClientUnavailableError):
        api.resolver.client(replace(ORDERS, uid="second"))
    api.wait(60)
    assert old.closed


def test_threads_that_ask_at_once_share_one_read_and_one_channel(api):
    barrier, read = threading.Barrier(16), api.get
    # The read lasts until every thread has had time to ask.
    api.get = lambda *place: threading.Event().wait(0.05) or read(*place)

    def ask(_):
        barrier.wait()
        return api.resolver.channel(replace(ORDERS, address="127.0.0.1:1"))

    with ThreadPoolExecutor(16) as pool:
        assert (len(set(pool.map(ask, range(16)))), api.reads) == (1, 1)


@pytest.mark.parametrize("change", BROKEN)
def test_an_unusable_secret_leaves_the_last_good_client(api, change):
    good = api.resolver.client(ORDERS)
    api.store(BROKEN[change])
    api.wait(300)
    assert (api.resolver.client(ORDERS), bool(api.resolver.fault(ORDERS))) == (good, True)


def test_two_uids_that_are_asked_for_in_turn_keep_two_clients(api):
    clients = {api.resolver.client(replace(ORDERS, uid="ab"[number % 2])) for number in range(200)}
    assert (len(clients), api.reads, any(client.closed for client in clients)) == (2, 2, False)


def test_replaced_clients_are_bounded_for_each_cluster_and_in_all(api, monkeypatch):
    monkeypatch.setattr(retired, "IN_ALL", 20)
    clients = [api.resolver.client(replace(ORDERS, uid=str(number))) for number in range(50)]
    assert [client for client in clients if not client.closed] == clients[-5:]
    for target in (ClusterTarget("prod", f"db-{number}") for number in range(50)):
        clients.append(api.resolver.client(target))
        api.resolver.forget(target)
    assert sum(not client.closed for client in clients) == 21


def is_closed(channel):
    try:
        channel.unary_unary(HEALTH_CHECK)(b"", timeout=0)
    except (ValueError, grpc.RpcError) as error:
        return "closed channel" in str(error)
    return False  # A reply can beat even a deadline of zero.


@pytest.mark.parametrize("tls", [True, False])
def test_channels_close_when_the_address_changes_or_the_cluster_is_forgotten(api, tls):
    with GrpcServer(SERVER) as one, GrpcServer(SERVER) as other:
        first, second = (replace(ORDERS, address=server.address, tls=tls) for server in (one, other))
        channels = [api.resolver.channel(first), api.resolver.channel(second)]
        assert list(map(is_closed, channels)) == [False, False]
        api.wait(60)
        assert list(map(is_closed, channels)) == [True, False]
        api.resolver.forget(second)
        api.wait(60)
        assert is_closed(channels[1])


def test_a_plaintext_address_that_another_cluster_uses_stays_open(api):
    with GrpcServer(SERVER) as server:
        one, other = (ClusterTarget("prod", name, address=server.address, tls=False) for name in "ab")
        channel = api.resolver.channel(one)
        assert api.resolver.channel(other) is channel
        api.resolver.forget(one)
        api.wait(60)
        assert not is_closed(channel)


def test_pods_that_are_never_released_do_not_pile_up_channels(api):
    with (
        GrpcServer(SERVER) as a,
        GrpcServer(SERVER) as b,
        GrpcServer(SERVER) as c,
        ClientResolver(api=api, max_channels=2) as resolver,
    ):
        channels = [resolver.client(ORDERS).channel(server.address) for server in (a, b, a, c)]
        assert list(map(is_closed, channels)) == [False, True, False, False]


def test_forget_returns_while_a_read_hangs_and_the_lease_is_given_up_later(api):
    entered, answer, sent = threading.Event(), threading.Event(), []

    def request(method, path, **_):
        sent.append((method, path))
        if method == "DELETE" and sent.count((method, path)) == 1:
            raise UnavailableError("no answer")

    api.request, read = request, api.get
    client = api.resolver.client(ORDERS)
    api.get = lambda *place: entered.set() or (answer.wait() and read(*place))
    with ThreadPoolExecutor() as pool:
        refresh = pool.submit(api.wait, 300)
        assert entered.wait(60)
        try:
            pool.submit(api.resolver.forget, ORDERS).result(60)
        finally:
            answer.set()
        refresh.result()
    api.wait(1)
    api.wait(60)
    api.resolver.close()
    lease = sent[1][1]
    assert (sent[1:], client.closed) == ([("PATCH", lease), ("DELETE", lease), ("DELETE", lease)], True)
