"""A thousand moves on messy clusters. `CERTSHIFT_SEEDS="3 17"` plays only those scenarios."""

import os

from tests.support.messy.on_fake import play_on_fake
from tests.support.messy.scenario import play_all, summary

CHOSEN = [int(each) for each in os.environ.get("CERTSHIFT_SEEDS", "").split()]


def test_no_answer_changes_and_no_report_is_untrue():
    tally, faults = play_all(play_on_fake, CHOSEN or range(600), os.cpu_count())
    print(f"\nOn the fake cluster: {summary(tally)}", *faults.values(), sep="\n")
    assert not list(faults)
    assert CHOSEN or tally["moved"] >= max(1000, 0.9 * tally["movable"])
