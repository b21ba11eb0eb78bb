"""The probe against a real gRPC server on loopback."""

import socket

import pytest

from certshift.probes.grpc_call import HEALTH_CHECK, GrpcProbe
from certshift.probes.reach import Endpoint, ProbeSettings
from certshift_lab.grpc_server import SERVING, GrpcServer
from tests.support.authorities import authority, issue, secret

NAME = "orders.prod.svc"
CA, FOREIGN = authority("own"), authority("foreign")
SERVER, CLIENT = issue("server", CA, hosts=[NAME]), issue("client", CA, usages=["client"])


class StandInApi:
    def __init__(self, files):
        self.files = files

    def get(self, kind, namespace, name):
        return secret(self.files)


def probe(address, files=CLIENT, method=HEALTH_CHECK, name=NAME):
    endpoint = Endpoint(ProbeSettings(address=address), "prod", 0)
    return GrpcProbe(endpoint, name, files and ("prod", "client"), method, roots=CA["ca.crt"]).run(StandInApi(files))


@pytest.mark.parametrize(
    ("method", "reason", "reply"), [(HEALTH_CHECK, "OK", SERVING), ("/a.B/C", "UNIMPLEMENTED", b"")]
)
def test_any_reply_counts(method, reason, reply):
    with GrpcServer(SERVER) as server:
        result = probe(server.address, method=method)
    assert (result.outcome, result.reason, result.reply, len(result.served)) == ("answered", reason, reply, 2)


@pytest.mark.parametrize(
    ("served", "client", "reason"),
    [
        (SERVER, None, "NoClientCertificate"),
        (SERVER, issue("client", FOREIGN), "ClientUntrusted"),
        (SERVER, issue("client", CA, days=-1), "ClientExpired"),
        (SERVER, issue("client", CA, usages=["server"]), "ClientWrongUsage"),
        (SERVER | {"ca.crt": FOREIGN["ca.crt"]}, CLIENT, "ClientRefused"),
        (issue("server", CA, hosts=["billing.prod.svc"]), CLIENT, "WrongName"),
        (issue("server", FOREIGN, hosts=[NAME]), CLIENT, "ServerUntrusted"),
        (issue("server", CA, hosts=[NAME], days=-1), CLIENT, "ServerExpired"),
        (issue("server", CA, hosts=[NAME], usages=["client"]), CLIENT, "ServerWrongUsage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_is_given_its_cause(served, client, reason):
    with GrpcServer(served) as server:
        result = probe(server.address, client)
    assert (result.outcome, result.reason) == ("refused", reason)


def test_each_probe_opens_a_new_connection():
    with GrpcServer(SERVER) as server:
        assert probe(server.address).answered
        server.files = SERVER | {"ca.crt": FOREIGN["ca.crt"]}
        assert not probe(server.address).answered


def test_tls_and_plaintext_never_stand_in_for_each_other():
    with GrpcServer(None) as plain, GrpcServer(SERVER) as secured:
        assert probe(plain.address).reason == "NoTls"
        assert probe(plain.address, name="").answered
        assert probe(secured.address, name="").reason == "PlaintextRefused"


def test_a_closed_port_is_down_and_not_unknown():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        assert probe(f"127.0.0.1:{holder.getsockname()[1]}").outcome == "down"


def test_a_broken_secret_is_named_and_not_quoted():
    result = probe("127.0.0.1:1", CLIENT | {"tls.key": SERVER["tls.key"]})
    assert (result.reason, "prod/client" in result.detail, "BEGIN" in result.detail) == ("SecretInvalid", True, False)
