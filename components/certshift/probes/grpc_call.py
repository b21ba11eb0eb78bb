"""One gRPC call on a new connection."""

from contextlib import closing, suppress
from dataclasses import dataclass, replace

from certshift.planning import Reason
from certshift.probes.grpc_channel import Credentials, GrpcClient
from certshift.probes.reach import Reached
from certshift.probes.tls import (
    CLIENT_REFUSED,
    REPLY_SECONDS,
    Chain,
    TlsProbe,
    TlsResult,
    connect,
    presented_chain,
    refused,
)

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
# gRPC makes these up itself when no server was heard.
_LOCAL_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


@dataclass(frozen=True)
class GrpcProbe(TlsProbe):
    method: str = HEALTH_CHECK
    request: bytes = b""

    def ask(self, place: Reached, credentials: Credentials) -> TlsResult:
        served, turned_away = _greet(place, self.server_name, credentials) if self.server_name else ((), False)
        if not turned_away:
            result = self._call(place, credentials)
            if result.reason not in _LOCAL_CODES:
                return replace(result, served=served)
            if result.reason == "DEADLINE_EXCEEDED":
                return TlsResult("down", Reason.NO_REPLY, f"no reply came in {REPLY_SECONDS} s", served)
        refusal = refused(place, served, self.server_name, credentials)
        if refusal.reason in CLIENT_REFUSED and not turned_away:
            # It let this client in, so the failure is no evidence about what it trusts.
            detail = f"the server took the connection, and the call failed: {result.detail}"
            return TlsResult("down", Reason.NO_REPLY, detail, served)
        return refusal

    def _call(self, place: Reached, credentials: Credentials) -> TlsResult:
        import grpc

        with closing(GrpcClient(self.server_name, credentials if self.server_name else None)) as client:
            try:
                reply = client.channel(place.target).unary_unary(self.method)(self.request, timeout=REPLY_SECONDS)
            except grpc.RpcError as error:
                code = error.code().name
                return TlsResult("down" if code in _LOCAL_CODES else "answered", code, error.details() or "")
        return TlsResult("answered", "OK", reply=reply)


def _greet(place: Reached, server_name: str, credentials: Credentials) -> tuple[Chain, bool]:
    """The served chain, and whether the server then turned this client away: by an alert, a reset or a bare close."""
    with suppress(OSError, ValueError), connect(place, server_name, credentials) as secured:
        try:
            secured.do_handshake()
            secured.sendall(_HTTP2_PREFACE)
            turned_away = not secured.recv(1)
        except OSError as error:
            turned_away = not isinstance(error, TimeoutError)
        return presented_chain(secured), turned_away
    return (), False
