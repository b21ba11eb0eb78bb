"""Many seeded sequences of edits to the stack file."""

import pytest

from tests.support.edit_journeys import edit_journey


@pytest.mark.parametrize("first", range(20, 1020, 100))
def test_no_sequence_of_edits_takes_a_host_down_or_past_its_guard(first):
    for seed in range(first, first + 100):
        edit_journey(seed)
