"""Giving `ssl` a client certificate without leaving its key on a disk."""

import secrets
import ssl
import tempfile
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization


def present(context: ssl.SSLContext, chain: bytes, key: bytes) -> None:
    """`ssl` loads a key only from a file, so that file is encrypted under a password that never leaves memory."""
    password = secrets.token_hex(32).encode()
    try:
        private = serialization.load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("the client's private key is missing, damaged or encrypted") from None
    locked = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
    )
    # Windows cannot open a NamedTemporaryFile a second time.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "client.pem")
        file.write_bytes(chain + b"\n" + locked)
        context.load_cert_chain(file, password=password)
