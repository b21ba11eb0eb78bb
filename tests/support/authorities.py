"""Certificates made on the spot, as the files of a Secret."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from certshift.kube.objects import encode_data

USAGES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}


def _pem(key):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def new_key(algorithm, size=None):
    """As PEM, from cert-manager's words for it."""
    if algorithm == "Ed25519":
        return _pem(ed25519.Ed25519PrivateKey.generate())
    if algorithm == "RSA":
        return _pem(rsa.generate_private_key(65537, size or 2048))
    return _pem(ec.generate_private_key({256: ec.SECP256R1, 384: ec.SECP384R1, 521: ec.SECP521R1}[size or 256]()))


def issue(name, signer=None, *, ca=False, hosts=(), usages=(), days=90, key_pem=None):
    """As cert-manager does it: `tls.crt` has the chain less the root, and `ca.crt` the root."""
    key = serialization.load_pem_private_key(key_pem, None) if key_pem else ec.generate_private_key(ec.SECP256R1())
    subject, now = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name[:64])]), datetime.now(UTC)
    issuer = x509.load_pem_x509_certificate(signer["tls.crt"]).subject if signer else subject
    signing_key = serialization.load_pem_private_key(signer["tls.key"], None) if signer else key
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca, None), critical=True)
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
    if usages:
        builder = builder.add_extension(x509.ExtendedKeyUsage([USAGES[usage] for usage in usages]), critical=False)
    digest = None if isinstance(signing_key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    pem = builder.sign(signing_key, digest).public_bytes(serialization.Encoding.PEM)
    return {
        "tls.crt": pem + (signer["tls.crt"] if signer and signer["tls.crt"] != signer["ca.crt"] else b""),
        "tls.key": _pem(key),
        "ca.crt": signer["ca.crt"] if signer else pem,
    }


def authority(name):
    return issue(f"{name} intermediate", issue(f"{name} root", ca=True), ca=True)


def secret(files, name="client", namespace="prod", version=1):
    metadata = {"namespace": namespace, "name": name, "uid": name, "resourceVersion": str(version)}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encode_data(files)}
