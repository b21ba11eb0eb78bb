"""One gRPC call on a new connection."""

from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from certshift.planning import Reason
from certshift.probes.grpc_causes import CLIENT_REFUSED, refusal_cause
from certshift.probes.grpc_channel import Credentials, GrpcClient
from certshift.probes.grpc_greeting import greet
from certshift.probes.reach import Reached
from certshift.probes.tls import NO_TLS, REPLY_SECONDS, TlsProbe, TlsResult, not_reached

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
# gRPC makes these up itself when no server was heard.
_LOCAL_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


@dataclass(frozen=True)
class GrpcProbe(TlsProbe):
    method: str = HEALTH_CHECK
    request: bytes = b""

    def ask(self, place: Reached, credentials: Credentials) -> TlsResult:
        return call(place, self.server_name, credentials, self.method, self.request)


def call(place: Reached, server_name: str, credentials: Credentials, method: str, request: bytes = b"") -> TlsResult:
    served, turned_away = greet(place, server_name, credentials) if server_name else ((), False)
    if not turned_away:
        result = _call(place, server_name, credentials, method, request)
        if result.reason not in _LOCAL_CODES:
            return replace(result, served=served)
        if result.reason == "DEADLINE_EXCEEDED":
            return TlsResult("down", Reason.NO_REPLY, f"no reply came in {REPLY_SECONDS} s", served)
    if failure := place.failure():
        return not_reached(failure)
    if not server_name:
        return TlsResult("refused", "PlaintextRefused", "the server does not answer in plaintext")
    if not served:
        return NO_TLS
    reason, cause = refusal_cause(served, server_name, credentials, datetime.now(UTC))
    if reason in CLIENT_REFUSED and not turned_away:
        # It let this client in, so the failure is no evidence about what it trusts.
        return TlsResult(
            "down", Reason.NO_REPLY, f"the server took the connection, and the call failed: {result.detail}", served
        )
    return TlsResult("refused", reason, cause, served)


def _call(place: Reached, server_name: str, credentials: Credentials, method: str, request: bytes) -> TlsResult:
    import grpc

    with closing(GrpcClient(server_name, credentials if server_name else None)) as client:
        try:
            reply = client.channel(place.target).unary_unary(method)(request, timeout=REPLY_SECONDS)
        except grpc.RpcError as error:
            code = error.code().name
            return TlsResult("down" if code in _LOCAL_CODES else "answered", code, error.details() or "")
    return TlsResult("answered", "OK", reply=reply)
