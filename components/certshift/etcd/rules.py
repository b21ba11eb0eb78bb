"""An etcd CA that etcdadm cannot read. The planner, the policy pack and `check` all judge it here."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from certshift.certs.kinds import CA_SECRET_SUFFIX
from certshift.kube.objects import dig
from certshift.planning.steps import Fault

_REASON = "CAUnreadable"
_FIRST_BLOCK = re.compile(rb"-----BEGIN ([A-Z0-9 ]{1,40})-----")
_KEY_FORMS = {
    b"PRIVATE KEY": "a PKCS#8 key",
    b"EC PRIVATE KEY": "an ECDSA key",
    b"EC PARAMETERS": "an ECDSA key",
    b"ENCRYPTED PRIVATE KEY": "an encrypted key",
}


def unreadable_ca(manifest: Mapping[str, Any]) -> list[Fault]:
    """Judge a Secret named `<cluster>-managed-etcd`, or a Certificate that fills one. Other objects pass.

    The manifest is made of plain dictionaries. A value of an unexpected type, such as an unknown one, is not judged.
    """
    obj = dict(manifest)
    if obj.get("kind") == "Secret" and _names_ca(dig(obj, "metadata", "name")):
        return _secret_faults(obj)
    if obj.get("kind") == "Certificate" and _names_ca(dig(obj, "spec", "secretName")):
        return _certificate_faults(obj["spec"])
    return []


def unreadable_key(pem: bytes) -> str | None:
    """What a CA key is, unless it is what etcdadm reads: PKCS#1 RSA, unencrypted, in the first PEM block."""
    first = _FIRST_BLOCK.search(pem)
    if first is None:
        return "no PEM key"
    if first[1] != b"RSA PRIVATE KEY":
        return _KEY_FORMS.get(first[1], "something else before its key")
    return "an encrypted key" if b"Proc-Type: 4,ENCRYPTED" in pem else None


def _names_ca(name: object) -> bool:
    return isinstance(name, str) and name.endswith(CA_SECRET_SUFFIX)


def _secret_faults(secret: dict[str, Any]) -> list[Fault]:
    if not all(isinstance(secret.get(part), dict | None) for part in ("data", "stringData")):
        return []
    faults = []
    for key in ("tls.crt", "tls.key"):
        part = "stringData" if dig(secret, "stringData", key) is not None else "data"
        value = dig(secret, part, key)
        if value is None:
            faults.append(Fault(_REASON, f"the etcd CA has no {key}", f"store the CA's {key} in it", (part, key)))
        elif key == "tls.key" and isinstance(value, str) and (form := unreadable_key(_decoded(part, value))):
            cause = f"the etcd CA holds {form}, and etcdadm reads only PKCS#1 RSA"
            fix = "use an RSA key, and convert it with `openssl rsa -traditional`"
            faults.append(Fault(_REASON, cause, fix, (part, key)))
    return faults


def _decoded(part: str, value: str) -> bytes:
    try:
        return value.encode() if part == "stringData" else base64.b64decode(value)
    except ValueError:
        return b""


def _certificate_faults(spec: dict[str, Any]) -> list[Fault]:
    faults = []
    for name, wanted in (("algorithm", "RSA"), ("encoding", "PKCS1")):
        value = dig(spec, "privateKey", name)
        if isinstance(value, str) and value.upper() not in ("", wanted):
            cause = f"the etcd CA's key would be {value}, and etcdadm reads only PKCS#1 RSA"
            faults.append(Fault(_REASON, cause, f"set it to {wanted}", ("spec", "privateKey", name)))
    if spec.get("isCA") in (None, False):
        cause = "etcdadm signs with this certificate, which is no CA"
        faults.append(Fault(_REASON, cause, "set it to true", ("spec", "isCA")))
    return faults
