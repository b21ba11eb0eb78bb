"""What certshift notes on a Valkey object. An annotation outlives a change of CRD, and the TLS field does not."""

from collections.abc import Iterable
from datetime import datetime

from cryptography import x509

from certshift.certs.material import to_pem
from certshift.planning.records import Record, Stored


class Loadout(Stored):
    """The public half of what servers load at start-up, as PEM."""

    chains: tuple[str, ...]
    """The server's first."""
    roots: str

    @classmethod
    def of(cls, chains: Iterable[Iterable[x509.Certificate]], roots: Iterable[x509.Certificate]) -> "Loadout":
        return cls(chains=tuple(to_pem(chain).decode() for chain in chains), roots=to_pem(roots).decode())


class TlsRecord(Record):
    annotation = "certshift.io/valkey-tls"
    stack: str
    generation: int
    """Of the fields in which `secrets` were last seen."""
    secrets: dict[str, str]
    """By slot. Empty once TLS was turned off on purpose."""
    owns_reload: bool = False
    """Whether the reload key in `spec.config` is certshift's."""
    loaded: Loadout | None = None
    """Kept for servers that do not reload, since their Secret forgets what they started with."""
    written_at: datetime | None = None
    """When certshift last changed the spec."""
