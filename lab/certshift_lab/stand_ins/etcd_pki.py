"""Certificates in the form that etcdadm makes them. It shares nothing with the product, whose work it checks."""

import ipaddress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CLIENT, SERVER = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH


@cache
def key_named(name: str) -> rsa.RSAPrivateKey:
    """RSA keys are slow to make, so a process makes one for each name."""
    return rsa.generate_private_key(65537, 2048)


@dataclass(frozen=True)
class Pair:
    certificate: x509.Certificate
    key: rsa.RSAPrivateKey = field(repr=False)

    @property
    def serial(self) -> str:
        return f"{self.certificate.serial_number:x}"

    @property
    def data(self) -> dict[str, bytes]:
        """As in a Secret."""
        pem, pkcs1 = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        key = self.key.private_bytes(pem, pkcs1, serialization.NoEncryption())
        return {"tls.crt": self.certificate.public_bytes(pem), "tls.key": key}


def write_files(data: dict[str, bytes], folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for name, content in data.items():
        (folder / name).write_bytes(content)
    return folder


def serial_of(data: dict[str, bytes]) -> str:
    return f"{x509.load_pem_x509_certificate(data['tls.crt']).serial_number:x}"


def make_ca(key_name: str = "ca", days_left: float = 3000, now: datetime | None = None) -> Pair:
    key, ends = key_named(key_name), (now or datetime.now(UTC)) + timedelta(days=days_left)
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "kubernetes")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(ends - timedelta(days=3650))
        .not_valid_after(ends)
        .add_extension(x509.BasicConstraints(True, 0), critical=True)
        .add_extension(x509.KeyUsage(True, False, True, False, False, True, False, False, False), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return Pair(certificate, key)


def issue(
    ca: Pair,
    common_name: str,
    days_left: float = 365,
    usages: tuple[x509.ObjectIdentifier, ...] = (CLIENT,),
    now: datetime | None = None,
) -> Pair:
    """NotBefore is the CA's, so only NotAfter tells the certificate's age."""
    key = key_named("server" if SERVER in usages else "client")
    names = [(NameOID.ORGANIZATION_NAME, "system:masters"), (NameOID.COMMON_NAME, common_name)]
    subject = x509.Name([x509.NameAttribute(*name) for name in names])
    builder = (
        x509.CertificateBuilder(ca.certificate.subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(ca.certificate.not_valid_before_utc)
        .not_valid_after((now or datetime.now(UTC)) + timedelta(days=days_left))
        .add_extension(x509.KeyUsage(True, False, True, False, False, False, False, False, False), critical=True)
        .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key()), critical=False)
    )
    if SERVER in usages:
        loopback = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
        builder = builder.add_extension(x509.SubjectAlternativeName([loopback]), critical=False)
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)
