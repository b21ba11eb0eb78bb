import pytest

from certshift.temporal import seeding


@pytest.fixture(scope="module", autouse=True)
def quick_keys():
    """RSA 4096 takes seconds for each key. The lab tests use it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(seeding, "_KEY", seeding._KEY | {"algorithm": "ECDSA", "size": 256})
        yield
