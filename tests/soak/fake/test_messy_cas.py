"""A thousand histories of a private CA. `CERTSHIFT_SEEDS="3 17"` plays only those."""

import os

from tests.support.messy.scenario import play_all
from tests.support.messy_ca import play

CHOSEN = [int(each) for each in os.environ.get("CERTSHIFT_SEEDS", "").split()]


def test_no_client_is_cut_off_and_no_needed_key_is_deleted():
    tally, faults = play_all(play, CHOSEN or range(1000), os.cpu_count())
    print(f"\nHistories of a CA: {dict(tally.most_common())}", *faults.values(), sep="\n")
    assert not list(faults)
    # The judge rests once a history has started anew or was harmed from outside, so those must stay the few.
    assert CHOSEN or tally["started anew"] + tally["harmed from outside"] < 250
