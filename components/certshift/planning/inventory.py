"""What a subject tells `certshift status`: its certificates, how to see the served ones, and changes under way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from certshift.kube.kinds import SECRET, Kind
from certshift.planning.steps import Entry, Probe


@dataclass(frozen=True)
class Sighting:
    """What a server presented on a new connection."""

    server: str
    fingerprint: str = ""
    """Empty if none was presented."""
    not_after: datetime | None = None
    fault: str = ""
    """Why none was presented, or why a client would not trust the one that was."""
    down: bool = False
    """The server should have answered. Otherwise there was only no way to it."""
    unrouted: bool = False
    """It answered that no route takes the request."""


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
    servers: Sequence[Probe[Sighting]] = ()
    unseen: str = "no server presents it"
    """Why there are no `servers`."""
    siblings: Sequence[str] = ()
    """Fingerprints of other certificates that its servers may rightly present."""
    behind: Sequence[str] = ()
    """Users that are known, without a connection, to have an older certificate."""
    no_route: str = ""
    """Why the cluster leads one to expect that its servers answer 404 for a host that they should serve."""


@dataclass(frozen=True)
class Activity:
    entry: Entry
    kind: Literal["move", "rotation", "pause"]
    message: str
    fix: str = ""
    """Given if it should not be left as it is."""


Item = Kept | Activity
