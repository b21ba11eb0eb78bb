"""A tunnel that leads nowhere takes each connection and drops it. That is no word from the server."""

import socketserver
import threading

import pytest

from certshift.certs.material import read_certificates
from certshift.probes.etcd import ClientPair, EtcdHealth
from certshift.probes.grpc_channel import Credentials
from certshift.probes.https import HttpsProbe
from certshift.probes.reach import Endpoint, ProbeSettings, Reached
from certshift.probes.valkey import ValkeyProbe
from tests.support.authorities import authority, issue

CA = authority("own")


@pytest.fixture(scope="module")
def tunnel():
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address
        server.shutdown()


def test_it_is_not_taken_for_an_etcd_that_refuses(tunnel):
    files = issue("client", CA)
    probe = EtcdHealth(*tunnel, CA["ca.crt"], ClientPair(files["tls.crt"], files["tls.key"]))
    assert probe.run(None).outcome == "unreachable"


@pytest.mark.parametrize(
    ("fault", "outcome"), [("port forwarding is not supported", "unreachable"), ("connection refused", "down")]
)
def test_only_a_closed_port_says_that_valkey_is_down(tunnel, fault, outcome):
    probe = ValkeyProbe(Endpoint(ProbeSettings(), "data", 6379), "cache")
    result = probe.ask(Reached(*tunnel, lambda: fault), Credentials(read_certificates(CA["ca.crt"])))
    assert (result.outcome, result.detail) == (outcome, fault)


def test_an_error_with_no_words_is_named_by_its_type(monkeypatch):
    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr("socket.create_connection", time_out)
    assert HttpsProbe("127.0.0.1", 443, "shop.test").run().error == "127.0.0.1:443: TimeoutError"
