import base64
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from certshift.certs.material import read_certificates, read_key, read_material, to_pem
from tests.support.manifests import certificate_pem, key_pem, secret

KEY, CA_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
LEAF, CA = certificate_pem("web.test", KEY, ("ca.test", CA_KEY)), certificate_pem("ca.test", CA_KEY)
EC_PARAMETERS = b"-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
FORMS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "text around": lambda text: f"Bag Attributes -- é\n{text}\nsubject=CN = a-b\n".encode("latin-1"),
    "indented": lambda text: text.replace("\n", " \n    ").encode(),
    "one line": lambda text: text.replace("\n", "").encode(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_of_one_file(form):
    pem = form((EC_PARAMETERS + key_pem(KEY, PrivateFormat.TraditionalOpenSSL) + LEAF + CA).decode())
    assert to_pem(read_certificates(pem)) == LEAF + CA
    assert read_key(pem).public_key() == KEY.public_key()


@pytest.mark.parametrize("form", [PrivateFormat.TraditionalOpenSSL, PrivateFormat.PKCS8])
def test_pkcs1_and_pkcs8(form):
    key = rsa.generate_private_key(65537, 1024)
    assert read_key(key_pem(key, form)).public_key() == key.public_key()


def test_the_leaf_of_a_chain_out_of_order_is_the_key_s():
    material = read_material(secret("a", {"tls.crt": CA + LEAF, "tls.key": key_pem(KEY)}))
    assert material.names == ("web.test",)


@pytest.mark.parametrize(
    "pem",
    [
        LEAF + CA[:-40],
        LEAF + CA.decode().encode("utf-16"),
        LEAF[:200] + b"\n" + CA,
        LEAF.replace(b"\nM", b"\n-M", 1) + CA,
    ],
)
def test_a_certificate_that_is_cut_short_is_not_skipped(pem):
    with pytest.raises(ValueError, match="damaged"):
        read_certificates(pem)


@given(st.integers(0, 250), st.binary(min_size=1, max_size=3))
def test_damage_gives_a_certificate_or_a_value_error(offset, junk):
    lines = LEAF.splitlines()
    der = base64.b64decode(b"".join(lines[1:-1]))
    damaged = base64.encodebytes(der[:offset] + junk + der[offset + len(junk) :])
    with suppress(ValueError):
        assert len(read_certificates(b"\n".join([lines[0], damaged, lines[-1]]))) == 1
