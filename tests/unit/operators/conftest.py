import pytest

from tests.support.etcd import reuse_one_key
from tests.support.fake_operators import seed_quick_keys


@pytest.fixture(scope="module", autouse=True)
def quick_keys():
    with pytest.MonkeyPatch.context() as patch:
        reuse_one_key(patch)
        seed_quick_keys(patch)
        yield
