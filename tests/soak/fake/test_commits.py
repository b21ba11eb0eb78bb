"""Many random layouts, moved and moved back by commits that arrive piece by piece."""

import pytest

from tests.support.commit_journeys import commit_journey


@pytest.mark.parametrize("seed", range(5, 150))
def test_no_order_of_arrival_fails_a_request(seed):
    commit_journey(seed)


@pytest.mark.parametrize("seed", [*range(60), 122, 193])
def test_nor_does_it_where_one_route_has_all_the_hosts(seed):
    commit_journey(seed, one_route=True)
