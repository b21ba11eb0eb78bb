import pytest

from tests.support.etcd import reuse_one_key


@pytest.fixture(scope="module", autouse=True)
def one_key():
    with pytest.MonkeyPatch.context() as monkeypatch:
        reuse_one_key(monkeypatch)
        yield
