"""The certificates by which the lab's API server and its clients know each other."""

import base64
import ipaddress
import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

_AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "certshift lab API")])


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )


def _certify(subject: x509.Name, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey) -> bytes:
    now, is_ca = datetime.now(UTC), key is signer
    usage = x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False)
    names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
    certificate = (
        x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.BasicConstraints(is_ca, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)


def _write_private(file: Path, content: bytes) -> Path:
    file.touch(0o600)
    file.write_bytes(content)
    return file


class Credentials:
    """A CA, kept in a folder so that any process can mint a user."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ca_file = folder / "ca.crt"
        self.key_file = folder / "ca.key"
        self.server_file = folder / "server.pem"

    def create(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        key = ec.generate_private_key(ec.SECP256R1())
        _write_private(self.key_file, _key_pem(key))
        self.ca_file.write_bytes(_certify(_AUTHORITY, key, key))
        _write_private(self.server_file, b"".join(self._issue("kube-apiserver")))

    def write_kubeconfig(self, server: str, user: str, *groups: str, file: Path | None = None) -> Path:
        def encoded(pem: bytes) -> str:
            return base64.b64encode(pem).decode()

        certificate, key = self._issue(user, *groups)
        cluster = {"server": server, "certificate-authority-data": encoded(self.ca_file.read_bytes())}
        identity = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": identity}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
        }
        file = file or self.folder / f"{uuid.uuid4().hex}.kubeconfig"
        return _write_private(file, json.dumps(config, indent=2).encode())

    def _issue(self, name: str, *groups: str) -> tuple[bytes, bytes]:
        signer = serialization.load_pem_private_key(self.key_file.read_bytes(), None)
        assert isinstance(signer, ec.EllipticCurvePrivateKey)
        key = ec.generate_private_key(ec.SECP256R1())
        organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        subject = x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])
        return _certify(subject, key, signer), _key_pem(key)
