"""Giving `ssl` a client certificate without leaving its key on a disk."""

import secrets
import ssl
import tempfile

from cryptography.hazmat.primitives import serialization

from certshift.certs.material import read_key


def present(context: ssl.SSLContext, chain: bytes, key: bytes) -> None:
    """`ssl` loads a key only from a file, so that file is encrypted under a password that never leaves memory."""
    password = secrets.token_hex(32).encode()
    locked = read_key(key).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(chain + b"\n" + locked)
        context.load_cert_chain(file.name, password=password)
