"""The request that an ACME server sends for HTTP-01: plain HTTP, then any redirect to HTTPS, with nothing verified."""

import http.client
import socket
import ssl
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

MARKER = "certshift.invalid"
"""The host to which the rehearsal's route redirects. It is never asked."""
_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Reply:
    status: int | None = None
    location: str = ""
    error: str = ""

    @property
    def arrived(self) -> bool:
        return urlsplit(self.location).hostname == MARKER

    def __str__(self) -> str:
        return self.error or f"the answer was {self.status}" + (f", to {self.location}" if self.location else "")


@dataclass(frozen=True)
class ChallengeProbe:
    plain: tuple[str, int]
    secure: tuple[str, int]
    """Where a redirect to the same host leads. No other is followed."""
    hostname: str
    path: str

    def run(self, client: Any = None) -> Reply:
        first = self._request(self.plain, None)
        target = urlsplit(first.location)
        if (target.scheme, target.hostname, target.path) != ("https", self.hostname, self.path):
            return first
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return self._request(self.secure, context)

    def _request(self, address: tuple[str, int], context: ssl.SSLContext | None) -> Reply:
        try:
            with closing(http.client.HTTPConnection(self.hostname)) as connection:
                connection.sock = socket.create_connection(address, _TIMEOUT_SECONDS)
                if context:
                    connection.sock = context.wrap_socket(connection.sock, server_hostname=self.hostname)
                connection.request("GET", self.path, headers={"User-Agent": "certshift-probe", "Connection": "close"})
                with connection.getresponse() as response:
                    return Reply(response.status, urlsplit(response.getheader("Location", "")).geturl())
        except (OSError, http.client.HTTPException, ValueError) as error:
            return Reply(error=f"{address[0]}:{address[1]}: {str(error) or type(error).__name__}")
