"""A thousand moves on messy clusters. `CERTSHIFT_SEEDS="3 17"` plays only those scenarios."""

import os

import pytest

from tests.support.messy.on_fake import play_by_commit, play_on_fake
from tests.support.messy.sabotage import GUARDS, first_complaint
from tests.support.messy.scenario import HELD_ON_THE_SET, play_all, summary

CHOSEN = [int(each) for each in os.environ.get("CERTSHIFT_SEEDS", "").split()]


@pytest.mark.parametrize(("play", "count", "moves"), [(play_on_fake, 620, 1000), (play_by_commit, 100, 120)])
def test_no_answer_changes_and_no_report_is_untrue(play, count, moves):
    tally, faults = play_all(play, CHOSEN or range(count), os.cpu_count())
    print(f"\n{play.__name__}: {summary(tally)}", *faults.values(), sep="\n")
    assert not list(faults)
    assert CHOSEN or tally["moved"] >= max(moves, 0.9 * tally["movable"])
    assert CHOSEN or tally[HELD_ON_THE_SET] < 0.01 * tally["scenarios"]


@pytest.mark.parametrize("guard", () if CHOSEN else GUARDS)
def test_the_judge_notices_a_guard_that_is_taken_out(monkeypatch, guard):
    complaint = first_complaint(monkeypatch, guard, range(200))
    assert complaint
    print(f"\nWithout {guard}, seed {complaint[0]}: {complaint[1][:160]}")
