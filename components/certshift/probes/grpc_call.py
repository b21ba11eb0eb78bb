"""One gRPC call on a new connection. Only a reply counts: under TLS 1.3 a refused client still ends its handshake."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

from cryptography import x509

from certshift.errors import ClusterError
from certshift.kube.kinds import SECRET
from certshift.probes.grpc_causes import CLIENT_REFUSED, refusal_cause
from certshift.probes.grpc_channel import Credentials, GrpcClient, read_credentials
from certshift.probes.grpc_greeting import greet
from certshift.probes.reach import Endpoint, Reached, Unreachable, reach

if TYPE_CHECKING:
    from certshift.kube.client import Client

HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_CALL_SECONDS = 10
# gRPC makes these up itself when no server was heard.
_LOCAL_CODES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


@dataclass(frozen=True)
class GrpcResult:
    outcome: Literal["answered", "refused", "down", "unreachable"]
    """`down`: the way there works and no server answers. `unreachable`: no way gets through, so nothing is known."""
    reason: str
    """For an answer its status code, such as `OK` or `UNIMPLEMENTED`. For a refusal its cause, such as `WrongName`."""
    detail: str = ""
    served: tuple[x509.Certificate, ...] = ()
    """The chain that the server presents, leaf first."""
    reply: bytes = field(default=b"", repr=False)

    @property
    def answered(self) -> bool:
        return self.outcome == "answered"


@dataclass(frozen=True)
class GrpcProbe:
    endpoint: Endpoint
    server_name: str
    """What the server's certificate must be for. Empty means a plaintext call."""
    client_secret: tuple[str, str] | None = None
    """The namespace and name of a Secret with the client's certificate and key. None presents no certificate."""
    method: str = HEALTH_CHECK
    roots: bytes = field(default=b"", repr=False)
    """PEM to verify the server against. The default is the Secret's `ca.crt`."""
    request: bytes = b""
    epoch: str = ""
    """Anything that changes when earlier results no longer count."""

    def run(self, client: "Client") -> GrpcResult:
        try:
            secret = client.get(SECRET, *self.client_secret) if self.client_secret else None
            if self.client_secret and secret is None:
                return GrpcResult("down", "SecretNotFound", f"Secret {'/'.join(self.client_secret)} does not exist")
            credentials = read_credentials(secret, self.roots)
            with reach(client, self.endpoint) as place:
                if isinstance(place, Unreachable):
                    return GrpcResult(place.outcome, "Unreachable", place.why)
                return call(place, self.server_name, credentials, self.method, self.request)
        except ClusterError as error:
            return GrpcResult("unreachable", "Unreachable", str(error))
        except ValueError as error:
            return GrpcResult("down", "SecretInvalid", str(error))


def call(place: Reached, server_name: str, credentials: Credentials, method: str, request: bytes = b"") -> GrpcResult:
    served, turned_away = greet(place, server_name, credentials) if server_name else ((), False)
    if not turned_away:
        result = _call(place, server_name, credentials, method, request)
        if result.reason not in _LOCAL_CODES:
            return replace(result, served=served)
        if result.reason == "DEADLINE_EXCEEDED":
            return GrpcResult("down", "NoReply", f"no reply came in {_CALL_SECONDS} s", served)
    if failure := place.failure():
        return GrpcResult(failure.outcome, "Unreachable", failure.why)
    if not server_name:
        return GrpcResult("refused", "PlaintextRefused", "the server does not answer in plaintext")
    if not served:
        return GrpcResult("down", "NoTls", "the server does not speak TLS, or is not up")
    reason, cause = refusal_cause(served, server_name, credentials, datetime.now(UTC))
    if reason in CLIENT_REFUSED and not turned_away:
        # It let this client in, so the failure is no evidence about what it trusts.
        return GrpcResult(
            "down", "NoReply", f"the server took the connection, and the call failed: {result.detail}", served
        )
    return GrpcResult("refused", reason, cause, served)


def _call(place: Reached, server_name: str, credentials: Credentials, method: str, request: bytes) -> GrpcResult:
    import grpc

    with closing(GrpcClient(server_name, credentials if server_name else None)) as client:
        try:
            reply = client.channel(place.target).unary_unary(method)(request, timeout=_CALL_SECONDS)
        except grpc.RpcError as error:
            code = error.code().name
            return GrpcResult("down" if code in _LOCAL_CODES else "answered", code, error.details() or "")
    return GrpcResult("answered", "OK", reply=reply)
