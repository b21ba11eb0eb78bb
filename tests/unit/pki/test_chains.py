"""Which chains lead to a root."""

from datetime import UTC, datetime, timedelta

import pytest

from certshift.certs.material import chain_fault, read_certificates
from tests.support.authorities import authority, issue, new_key


def fault(files, *roots, days=0):
    chain = read_certificates(files["tls.crt"])
    trusted = read_certificates(b"".join(roots) or files["ca.crt"])
    return chain_fault(chain[0], chain, trusted, datetime.now(UTC) + timedelta(days=days))


@pytest.mark.parametrize("key", [("Ed25519",), ("ECDSA", 256), ("ECDSA", 384), ("ECDSA", 521), ("RSA", 2048)])
def test_a_ca_may_have_any_key_that_the_stack_file_accepts(key):
    root, twin = (issue("root", ca=True, key_pem=new_key(*key)) for _ in range(2))
    leaf = issue("leaf", issue("intermediate", root, ca=True, key_pem=new_key(*key)))
    assert fault(leaf) is fault(leaf, twin["ca.crt"], root["ca.crt"]) is None
    assert "signature failure" in fault(leaf, twin["ca.crt"])


def test_each_fault_names_its_certificate():
    root = issue("root", ca=True)
    assert "CN=own root, which is not trusted" in fault(issue("leaf", authority("own")), root["ca.crt"])
    assert "expired (CN=short)" in fault(issue("leaf", issue("short", root, ca=True, days=5)), days=6)
    assert "(CN=no CA)" in fault(issue("leaf", issue("no CA", root)))
    assert "CN=weak is too weak" in fault(issue("leaf", issue("weak", ca=True, key_pem=new_key("RSA", 1024))))
