"""One PING on a new TLS connection."""

import socket
import ssl
from dataclasses import dataclass

from certshift.certs.material import to_pem
from certshift.kube.client_key import present
from certshift.planning import Reason
from certshift.probes.grpc_channel import Credentials
from certshift.probes.reach import CONNECT_SECONDS, Reached
from certshift.probes.tls import REPLY_SECONDS, TlsProbe, TlsResult, presented_chain, refused, served_chain


@dataclass(frozen=True)
class ValkeyProbe(TlsProbe):
    """It sends no password, since `-NOAUTH` proves the transport as well as `+PONG` does."""

    def ask(self, place: Reached, credentials: Credentials) -> TlsResult:
        if not credentials.roots:
            raise ValueError("there is no CA certificate to verify the server against")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=to_pem(credentials.roots).decode())
        if credentials.identity:
            present(context, credentials.chain, credentials.key)
        try:
            with (
                socket.create_connection((place.host, place.port), CONNECT_SECONDS) as plain,
                context.wrap_socket(plain, server_hostname=self.server_name) as secured,
            ):
                served = presented_chain(secured)
                secured.settimeout(REPLY_SECONDS)
                secured.sendall(b"*1\r\n$4\r\nPING\r\n")
                if reply := secured.recv(256):
                    if reply[:1] in b"+-":
                        return TlsResult("answered", "Answered", served=served)
                    return TlsResult("down", "NotValkey", "the reply is not in Valkey's protocol", served)
        except TimeoutError:
            # A plaintext server takes the TLS greeting for the start of a command, and waits for the rest.
            return TlsResult("down", Reason.NO_REPLY, "no reply came over TLS; the server may be in plaintext")
        except OSError:
            pass
        return refused(place, served_chain(place, self.server_name), self.server_name, credentials)
