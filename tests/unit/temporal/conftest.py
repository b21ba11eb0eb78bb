import pytest

from tests.support.fake_operators import seed_quick_keys


@pytest.fixture(scope="module", autouse=True)
def quick_keys():
    """RSA 4096 takes seconds for each key. The lab tests use it."""
    with pytest.MonkeyPatch.context() as patch:
        seed_quick_keys(patch)
        yield
