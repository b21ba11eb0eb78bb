"""Where a name leads, by this machine's resolver."""

import socket
from dataclasses import dataclass


@dataclass(frozen=True)
class Lookup:
    name: str
    """A hostname, or an address, which leads to itself."""

    def run(self, client: object = None) -> frozenset[str]:
        """Empty if it leads nowhere."""
        try:
            return frozenset(str(each[4][0]) for each in socket.getaddrinfo(self.name, None, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError):
            return frozenset()
