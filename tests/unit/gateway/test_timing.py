from types import SimpleNamespace

import pytest

from certshift.gateway.schedule.timing import still_arriving
from certshift.planning import Settings


def asking_for(seconds):
    return SimpleNamespace(waited=lambda reason: seconds, world=SimpleNamespace(settings=Settings(timeout="8m")))


@pytest.mark.parametrize(
    ("waits", "coming", "waits_for_more"),
    [
        pytest.param([30, 1], 400, True, id="a queue that moves"),
        pytest.param([30, 5], 400, False, id="a queue that has stalled"),
        pytest.param([61, 1], 400, False, id="the first has waited an eighth of the timeout"),
        pytest.param([30, 1], 3, False, id="too few to be a queue"),
        pytest.param([1] * 400, 0, False, id="all have arrived"),
    ],
)
def test_a_write_waits_for_a_crowd_only_while_it_keeps_arriving(waits, coming, waits_for_more):
    assert still_arriving([asking_for(each) for each in waits], coming, "NamespaceAdmitted") == waits_for_more
