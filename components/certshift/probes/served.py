"""Which certificate a server presents on a new connection."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from certshift.certs.material import fingerprint
from certshift.planning.inventory import Sighting
from certshift.probes.https import HttpsProbe
from certshift.probes.reach import Endpoint, Reached, Unreachable, reach
from certshift.probes.tls import served_chain

if TYPE_CHECKING:
    from certshift.kube.client import Client


@dataclass(frozen=True)
class ServedAt:
    """A server shows its certificate before it judges the client's, so this needs no key."""

    endpoint: Endpoint
    server_name: str

    def run(self, client: "Client") -> Sighting:
        server = str(self.endpoint)
        with reach(client, self.endpoint) as place:
            if isinstance(place, Unreachable):
                return Sighting(server, fault=place.why, down=place.closed)
            if chain := served_chain(place, self.server_name):
                return Sighting(server, fingerprint(chain[0]), chain[0].not_valid_after_utc)
            return Sighting(server, fault=place.fault() or "it does not speak TLS, or is not up", down=True)


@dataclass(frozen=True)
class ServedOverHttps:
    request: HttpsProbe
    expected: str
    """The stored certificate's fingerprint. Only another one is worth a second connection, for its dates."""
    names_origin: bool = False
    """It is not meant to name the host, as behind a CDN."""

    def run(self, client: "Client") -> Sighting:
        request = self.request
        server, answer = f"https://{request.hostname}", request.run(client)
        if answer.fingerprint and answer.fingerprint == self.expected:
            meant = self.names_origin and answer.distrust.startswith("Hostname mismatch")
            return Sighting(
                server, answer.fingerprint, fault="" if meant else answer.distrust, unrouted=answer.unrouted
            )
        chain = served_chain(Reached(request.address, request.port), request.hostname) if answer.fingerprint else ()
        ends = chain[0].not_valid_after_utc if chain and fingerprint(chain[0]) == answer.fingerprint else None
        fault = answer.error or answer.distrust
        return Sighting(server, answer.fingerprint, ends, fault, down=bool(answer.error), unrouted=answer.unrouted)
