"""How the lab judges and draws what it saw."""

import asyncio

import h2.config
import h2.connection
import pytest
from hyperframe.frame import GoAwayFrame
from hypothesis import given
from hypothesis import strategies as st

from certshift_lab import timeline
from certshift_lab.client import Connection
from certshift_lab.demos.gateway import faults
from certshift_lab.errors import LabError
from certshift_lab.load import Load, Sample
from certshift_lab.pulumi_echo import PulumiEcho


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::1"])
def test_load_is_refused_beyond_loopback_and_the_lab(address, tmp_path):
    with pytest.raises(LabError, match="only to loopback or into the lab"):
        Load(address, ["a.test"], tmp_path / "ca.crt")


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ((0, [], [], 5), None),
        ((255, [], [], 5), "code 255"),
        ((0, ["wiki"], [], 5), "not on a ListenerSet: wiki"),
        ((0, [], ["wiki: status 404"], 5), "wiki: status 404"),
        ((0, [], [], 0), "the control failed no request"),
    ],
)
def test_the_demo_names_each_fault(outcome, expected):
    assert [expected in fault for fault in faults(*outcome)] == ([True] if expected else [])


def test_a_timeline_shows_when_requests_failed():
    samples = [Sample(0, "a", "", None), Sample(5, "a", "", "status 404"), Sample(10, "a", "", None)]
    assert timeline.draw(samples, [(5, "switch")], width=10).splitlines() == [
        "   0 s 10.0 s",
        "a  .    X   .  1 of 3 failed",
        "        ^ switch",
    ]


@given(st.lists(st.tuples(st.floats(0, 1000), st.booleans()), min_size=1))
def test_a_timeline_never_hides_a_failure(requests):
    samples = [Sample(time, "a", "", "reset" if failed else None) for time, failed in requests]
    assert (timeline.FAILED in timeline.draw(samples)) == any(failed for _, failed in requests)


class StandInTransport:
    """Plays a TLS transport whose handshake chose `alpn`."""

    def __init__(self, alpn):
        self.written = b""
        self.selected_alpn_protocol = lambda: alpn

    def get_extra_info(self, name):
        return {"ssl_object": self, "peercert": {"serialNumber": "2A"}}[name]

    def write(self, data):
        self.written += data


def exchange(alpn, reply):
    """Send a request, feed the client `reply(request)` byte by byte, then close."""

    async def converse():
        connection, transport = Connection("a.test"), StandInTransport(alpn)
        connection.connection_made(transport)
        answer = asyncio.ensure_future(connection.get("/"))
        await asyncio.sleep(0)
        for byte in reply(transport.written):
            connection.data_received(bytes([byte]))
        reusable = connection.reusable
        connection.connection_lost(None)
        return await answer, reusable

    return asyncio.run(converse())


def http2_reply(goaway_after_stream):
    def reply(request):
        server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        server.initiate_connection()
        server.receive_data(request)
        opening = server.data_to_send() + GoAwayFrame(last_stream_id=goaway_after_stream).serialize()
        server.send_headers(1, [(":status", "200")])
        server.send_data(1, b"ok", end_stream=True)
        return opening + server.data_to_send()

    return reply


def test_an_answer_after_a_graceful_goaway_counts_and_ends_the_connection():
    response, reusable = exchange("h2", http2_reply(2**31 - 1))
    assert (response.status, response.body, response.serial, reusable) == (200, "ok", 42, False)


def test_a_request_that_a_goaway_refuses_is_a_failure():
    with pytest.raises(ConnectionError, match="GOAWAY"):
        exchange("h2", http2_reply(0))


@pytest.mark.parametrize(("header", "reusable"), [(b"", True), (b"connection: close\r\n", False)])
def test_connection_close_is_honoured(header, reusable):
    response, kept = exchange("http/1.1", lambda _: b"HTTP/1.1 200 OK\r\n%scontent-length: 2\r\n\r\nok" % header)
    assert (response.body, kept) == ("ok", reusable)


def test_a_body_cut_short_is_a_failure():
    with pytest.raises(ConnectionError):
        exchange("http/1.1", lambda _: b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nok")


def test_the_echo_shows_each_message_once_and_hides_no_error(capsys):
    echo = PulumiEcho()
    for line in [
        "@ updating....",
        " +  pulumi:pulumi:Stack certshift-lab creating (0s) ",
        " +  pulumi:pulumi:Stack certshift-lab creating (7s) apps.wiki: done",
        "Diagnostics:",
        "  pulumi:pulumi:Stack (certshift-lab):",
        "    apps.wiki: done",
        "    error: only in the summary",
    ]:
        echo(line)
    assert [line.strip() for line in capsys.readouterr().out.splitlines()] == [
        "+  pulumi:pulumi:Stack certshift-lab creating (0s)",
        "apps.wiki: done",
        "error: only in the summary",
    ]
