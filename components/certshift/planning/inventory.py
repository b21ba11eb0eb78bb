"""What a subject tells `certshift status`: its certificates, how to see the served ones, and changes under way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from certshift.kube.kinds import SECRET, Kind
from certshift.planning.steps import Entry, Probe

if TYPE_CHECKING:
    from certshift.probes.served import Sighting


@dataclass(frozen=True)
class Kept:
    """A certificate in a Secret."""

    entry: Entry
    role: str
    namespace: str
    secret: str
    kind: Kind = SECRET
    """`TLS_SECRET` reads all such Secrets in one list."""
    in_use: bool = True
    """Otherwise it is still to come, and its absence is no fault."""
    has_key: bool = True
    """Otherwise the Secret only gives trust, in `tls.crt` or `ca.crt`."""
    hostnames: Sequence[str] = ()
    """Names that it must cover."""
    issuers: bytes = field(default=b"", repr=False)
    """PEM of CA certificates with which to complete the chain, beside the Secret's own."""
    issued: datetime | None = None
    """Where its life starts, if NotBefore does not say."""
    servers: Sequence["Probe[Sighting]"] = ()
    unseen: str = "no server presents it"
    """Why there are no `servers`."""
    siblings: Sequence[str] = ()
    """Fingerprints of other certificates that its servers may rightly present."""
    behind: Sequence[str] = ()
    """Users that are known, without a connection, to have an older certificate."""


@dataclass(frozen=True)
class Activity:
    entry: Entry
    kind: Literal["move", "rotation", "pause"]
    message: str
    fix: str = ""
    """Given if it should not be left as it is."""


Item = Kept | Activity
