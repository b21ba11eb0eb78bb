"""A wait that only time ends."""

from datetime import UTC, datetime, timedelta

import pytest

from certshift.kube.kinds import TLS_SECRET
from certshift.kube.writes import Create, manifest
from certshift.pki.adoption import not_yet_seen
from certshift.planning import Act, Decision, Done, Entry
from tests.support.fake_edges import FakeEdges, Rounds
from tests.support.snapshot import Snapshot

SECRET = manifest(TLS_SECRET, "shop", "copy")


@pytest.mark.parametrize("write_seconds", [0, 0.4, 5])
def test_a_head_start_counts_from_when_the_write_landed_and_the_loop_rests_no_longer(write_seconds):
    times, rests = [datetime.now(UTC)], []

    def planner(world):
        first = None if world.memory.changed else Act("Copied", "", [Create(TLS_SECRET, SECRET)])
        yield Decision(Entry("apps", "shop"), first or not_yet_seen([None, SECRET], world) or Done("Seen", ""))

    def let_pass(seconds):
        times.append(times[-1] + timedelta(seconds=seconds))
        return True

    edges = FakeEdges(lambda: Snapshot([]), lambda write: let_pass(write_seconds), None, lambda: times[-1])
    edges.rest = lambda idle, at_most: rests.append(at_most) if idle else None
    rounds, reasons = Rounds([planner], edges), []
    for _ in range(4):
        reasons.append(rounds.next()[0].step.reason)
        let_pass(0.4)
    assert (reasons, rests) == (["Copied", "SecretUnseen", "SecretUnseen", "Seen"], pytest.approx([0.6, 0.2]))
