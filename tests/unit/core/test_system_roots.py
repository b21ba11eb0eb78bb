import pytest

from certshift.certs.material import read_certificates
from certshift.probes.https import system_roots
from tests.support.fake_cluster import ROOT


@pytest.mark.parametrize("place", ["cert.pem", "certs/0123abcd.0"], ids=["in one file", "in a folder"])
def test_the_roots_are_found_wherever_openssl_looks(tmp_path, monkeypatch, place):
    (tmp_path / "certs").mkdir()
    (tmp_path / place).write_bytes(ROOT["tls.crt"])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "certs"))
    assert read_certificates(system_roots.__wrapped__()) == read_certificates(ROOT["tls.crt"])
