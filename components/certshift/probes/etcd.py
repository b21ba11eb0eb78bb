"""Signing a client certificate for etcd, and trying it against a member. Keys live in memory, and never print."""

import http.client
import socket
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from certshift.certs.material import Material, read_key, read_material, to_pem
from certshift.errors import ClusterError
from certshift.kube.client_key import present
from certshift.kube.kinds import SECRET
from certshift.kube.objects import secret_value
from certshift.probes.reach import CONNECT_SECONDS
from certshift.probes.tls import presented_chain

if TYPE_CHECKING:
    from certshift.kube.client import Client

_CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True)
class ClientPair:
    certificate: bytes = field(repr=False)
    key: bytes = field(repr=False)


@dataclass(frozen=True)
class NewClientPair:
    """Not evidence, but as impure as evidence: a new key, certified by the CA in a Secret. A failure is a sentence."""

    namespace: str
    ca_secret: str
    ca_fingerprint: str
    common_name: str
    organizations: tuple[str, ...]
    duration: timedelta

    def run(self, client: "Client") -> ClientPair | str:
        try:
            secret = client.get(SECRET, self.namespace, self.ca_secret)
        except ClusterError as error:
            return str(error)
        ca = read_material(secret) if secret else None
        if secret is None or not isinstance(ca, Material) or ca.fingerprint != self.ca_fingerprint:
            return "the CA changed while it was being read"
        return self.sign(ca.leaf, secret_value(secret, "tls.key"), datetime.now(UTC))

    def sign(self, ca: x509.Certificate, ca_key_pem: bytes, now: datetime) -> ClientPair | str:
        """As etcdadm does: RSA 2048 in PKCS#1, for client authentication, with no alternative name."""
        ca_key = read_key(ca_key_pem)
        edwards = (ed25519.Ed25519PrivateKey, ed448.Ed448PrivateKey)
        if not isinstance(ca_key, (rsa.RSAPrivateKey, ec.EllipticCurvePrivateKey, *edwards)):
            return "the CA's key is of a type that cannot sign for TLS"
        key = _new_key()
        names = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, name) for name in self.organizations]
        subject = x509.Name([*names, x509.NameAttribute(NameOID.COMMON_NAME, self.common_name)])
        builder = (
            x509.CertificateBuilder(ca.subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(min(now + self.duration, ca.not_valid_after_utc))
            .add_extension(x509.BasicConstraints(False, None), critical=True)
            .add_extension(x509.KeyUsage(True, False, True, False, False, False, False, False, False), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
        )
        # Tools compute key identifiers differently, so the CA's own is copied.
        for extension in ca.extensions:
            if isinstance(extension.value, x509.SubjectKeyIdentifier):
                identifier = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
                builder = builder.add_extension(identifier, critical=False)
        certificate = builder.sign(ca_key, None if isinstance(ca_key, edwards) else hashes.SHA256())
        key_pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        return ClientPair(to_pem([certificate] if ca.issuer == ca.subject else [certificate, ca]), key_pem)


def _new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


@dataclass(frozen=True)
class Answer:
    outcome: Literal["accepted", "refused", "untrusted", "unreachable"]
    detail: str = ""


@dataclass(frozen=True)
class EtcdHealth:
    """`GET /health` on a new connection. Under TLS 1.3 a refusal comes after the handshake, so only a reply counts."""

    host: str
    port: int
    roots: bytes = field(repr=False)
    pair: ClientPair

    def run(self, client: "Client") -> Answer:
        try:
            context = self._context()
        except (ssl.SSLError, ValueError):
            return Answer("refused", "this machine's OpenSSL cannot load the certificate")
        try:
            with (
                socket.create_connection((self.host, self.port), CONNECT_SECONDS) as plain,
                context.wrap_socket(plain, do_handshake_on_connect=False) as connection,
            ):
                return _ask(connection)
        except (OSError, UnicodeError) as error:
            return Answer("unreachable", str(error))

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # The CA serves this etcd alone, and a tunnel's address is in no member's certificate.
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=self.roots.decode())
        present(context, self.pair.certificate, self.pair.key)
        return context


def _ask(connection: ssl.SSLSocket) -> Answer:
    try:
        connection.do_handshake()
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: etcd\r\nConnection: close\r\n\r\n")
        with http.client.HTTPResponse(connection) as response:
            response.begin()
    except ssl.SSLCertVerificationError as error:
        return Answer("untrusted", error.verify_message)
    except TimeoutError:
        return Answer("unreachable", "no answer in time")
    except (OSError, http.client.HTTPException):
        if not presented_chain(connection):
            # A tunnel or a load balancer with no member behind it takes the connection, and drops it.
            return Answer("unreachable", "the connection ended before any server showed a certificate")
        # The same refusal shows as an alert, an empty read or a failed write, so its form says nothing.
        return Answer("refused")
    return Answer("accepted")
