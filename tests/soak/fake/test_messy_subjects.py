"""A thousand histories of the operators' subjects. `CERTSHIFT_SEEDS="3 17"` plays only those."""

import os

from tests.support.messy.scenario import play_all
from tests.support.messy_subjects.play import play

CHOSEN = [int(each) for each in os.environ.get("CERTSHIFT_SEEDS", "").split()]


def test_no_client_key_or_data_is_lost():
    tally, faults = play_all(play, CHOSEN or range(1000), os.cpu_count())
    print("", *(f"{key}: {count}" for key, count in sorted(tally.items())), *faults.values(), sep="\n")
    assert not list(faults)
