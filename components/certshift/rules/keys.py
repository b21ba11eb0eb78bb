"""Rules about private keys."""

import base64
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from certshift.certs.kinds import CERTIFICATE
from certshift.certs.material import certificates_in, key_type
from certshift.files.mistakes import KeyPath
from certshift.kube.kinds import SECRET
from certshift.rules.manifest import UNKNOWN, Encrypted, Manifest, flag, get, number, text
from certshift.rules.rule import Fault, Options, rule

_DEFAULT_SIZES = {"RSA": 2048, "ECDSA": 256}
_SHORTEST_KEY_TEXT = 80
# The body must follow, because manuals and schemas quote the header alone. JSON in a string has `\n` for line ends.
_PEM_KEY = re.compile(r"-----BEGIN (?:RSA |EC |DSA |OPENSSH )?PRIVATE KEY-----(?:\s|\\+[nr]){0,200}[A-Za-z0-9+/]{32}")
_BASE64_PEM = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]*")
_BASE64 = re.compile(r"[A-Za-z0-9+/\s]+={0,2}\s*")


class KeyOptions(Options):
    min_rsa_bits: Annotated[int, Field(ge=0)] = 2048
    """The smallest RSA key."""
    min_ecdsa_bits: Annotated[int, Field(ge=0)] = 256
    """The smallest ECDSA key."""
    algorithms: tuple[Literal["RSA", "ECDSA", "Ed25519"], ...] = ("RSA", "ECDSA", "Ed25519")
    """The algorithms that may be used."""


@rule("weak-key", CERTIFICATE, SECRET, enforced=True)
def weak_key(manifest: Manifest, options: KeyOptions) -> Iterator[Fault]:
    """Keys are strong enough."""
    smallest = {"RSA": options.min_rsa_bits, "ECDSA": options.min_ecdsa_bits}
    path = ("spec", "privateKey", "size")
    if get(manifest.obj, *path) not in (None, UNKNOWN) and number(manifest.obj, *path) is None:
        yield Fault(manifest, path, "this is not a whole number, so the key's strength is not known", "give its bits")
    for algorithm_path, size_path, written, size in _keys(manifest):
        algorithm = next((each for each in options.algorithms if each.lower() == written.lower()), None)
        if algorithm is None:
            fix = f"use {' or '.join(options.algorithms)}"
            yield Fault(manifest, algorithm_path, f"{written} keys are not allowed", fix)
        elif size is not None and size < smallest.get(algorithm, 0):
            cause = f"an {algorithm} key of {size} bits is too weak"
            yield Fault(manifest, size_path, cause, f"use at least {smallest[algorithm]} bits")


def _keys(manifest: Manifest) -> Iterator[tuple[KeyPath, KeyPath, str, int | None]]:
    if manifest.type[1] == SECRET.name:
        at, pem = manifest.secret_bytes("tls.crt")
        yield from ((at, at, *key) for key in dict.fromkeys(map(key_type, certificates_in(pem))) if key[0] != "unknown")
        return
    key, path = get(manifest.obj, "spec", "privateKey"), ("spec", "privateKey")
    if algorithm := text(key, "algorithm", default=manifest.default("RSA")):
        absent = get(key, "size") in (None, 0)
        size = manifest.default(_DEFAULT_SIZES.get(algorithm.upper())) if absent else number(key, "size")
    elif (size := number(key, "size")) and size > 521:
        # No curve is that large.
        algorithm = "RSA"
    if algorithm:
        yield (*path, "algorithm"), (*path, "size"), algorithm, size


@rule("ca-key-changes", CERTIFICATE, enforced=True)
def ca_key_changes(certificate: Manifest, options: Options) -> Iterator[Fault]:
    """A CA keeps its key when it is renewed."""
    path = ("spec", "privateKey", "rotationPolicy")
    policy = text(certificate.obj, *path, default=certificate.default("Always"))
    renewed = text(certificate.obj, "spec", "renewal", "policy", default="RenewBefore") not in (None, "Disabled")
    if flag(certificate.obj, "spec", "isCA") and renewed and policy not in (None, "Never"):
        default = "" if get(certificate.obj, *path) else " (cert-manager's default from 1.18)"
        cause = f"this CA gets a new key at each renewal{default}, and nothing that it signed is reissued"
        yield Fault(certificate, path, cause, "set it to Never")


@rule("plain-private-key", enforced=True)
def plain_private_key(manifest: Manifest, options: Options) -> Iterator[Fault]:
    """No private key is written in the clear."""
    # A Secret that was read from a cluster is where a key belongs.
    if manifest.type == ("", SECRET.name) and text(manifest.obj, "metadata", "uid"):
        return
    for path in _key_paths(manifest.obj):
        fix = "have cert-manager issue it, or encrypt it (as a Pulumi secret, or with SOPS); and replace this key"
        yield Fault(manifest, path, "a private key is written here in the clear", fix)


def _key_paths(value: Any) -> list[KeyPath]:
    found: list[KeyPath] = []
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, str):
            if len(item) >= _SHORTEST_KEY_TEXT and not isinstance(item, Encrypted) and _holds_key(item):
                found.append((key,))
        elif isinstance(item, dict | list) and (below := _key_paths(item)):
            found += [(key, *path) for path in below]
    return found


def _holds_key(value: str, encodings: int = 2) -> bool:
    """Also under base64, and under it twice, as a kubeconfig's key is in a Secret."""
    if _PEM_KEY.search(value):
        return True
    if not encodings:
        return False
    parts = ["".join(value.split()).rstrip("=")] if _BASE64.fullmatch(value) else _BASE64_PEM.findall(value)
    return any(
        _holds_key(base64.b64decode(part[: len(part) // 4 * 4]).decode("latin-1"), encodings - 1) for part in parts
    )
