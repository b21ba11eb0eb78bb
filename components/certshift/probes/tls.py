"""One request on a new connection. Only a reply counts: under TLS 1.3 a refused client still ends its handshake."""

import ssl
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from cryptography import x509

from certshift.errors import ClusterError
from certshift.kube.kinds import SECRET
from certshift.planning import Reason
from certshift.probes.grpc_channel import Credentials, read_credentials
from certshift.probes.reach import Endpoint, Reached, Unreachable, reach

if TYPE_CHECKING:
    from certshift.kube.client import Client

REPLY_SECONDS = 10


@dataclass(frozen=True)
class TlsResult:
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


NO_TLS = TlsResult("down", Reason.NO_TLS, "the server does not speak TLS, or is not up")


@dataclass(frozen=True)
class TlsProbe:
    endpoint: Endpoint
    server_name: str
    """What the server's certificate must be for. Empty means plaintext."""
    client_secret: tuple[str, str] | None = None
    """The namespace and name of a Secret with the client's certificate and key. None presents no certificate."""
    roots: bytes = field(default=b"", repr=False, kw_only=True)
    """PEM to verify the server against. The default is the Secret's `ca.crt`."""
    epoch: str = field(default="", kw_only=True)
    """Anything that changes when earlier results no longer count."""

    def ask(self, place: Reached, credentials: Credentials) -> TlsResult:
        """Speak the server's protocol."""
        raise NotImplementedError

    def run(self, client: "Client") -> TlsResult:
        try:
            secret = client.get(SECRET, *self.client_secret) if self.client_secret else None
            if self.client_secret and secret is None:
                return TlsResult("down", "SecretNotFound", f"Secret {'/'.join(self.client_secret)} does not exist")
            credentials = read_credentials(secret, self.roots)
            with reach(client, self.endpoint) as place:
                return not_reached(place) if isinstance(place, Unreachable) else self.ask(place, credentials)
        except ClusterError as error:
            return not_reached(Unreachable(str(error)))
        except (ValueError, ssl.SSLError) as error:
            return TlsResult("down", "SecretInvalid", str(error))


def not_reached(failure: Unreachable) -> TlsResult:
    return TlsResult(failure.outcome, Reason.UNREACHABLE, failure.why)
