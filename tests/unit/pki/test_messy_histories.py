"""A few of the histories that `make soak` plays by the thousand, and proof that their judge can fail."""

import pytest

from certshift.pki import rotation
from certshift.pki.authority import Loaded
from tests.support.messy_ca import play


@pytest.mark.parametrize("seed", [*range(5), 11, 14, 27, 189, 256, 271])
def test_no_client_is_cut_off_and_the_advice_leads_to_ready(seed):
    assert play(seed)["Ready"]


def test_control_a_rotation_that_asks_no_consumer_is_caught(monkeypatch):
    monkeypatch.setattr(rotation, "ask_consumers", lambda ca, authority: (Loaded(True), ""))
    with pytest.raises(AssertionError, match=r"can no longer connect|is still needed"):
        for seed in range(20):
            play(seed)
