"""Seeded histories of the operators' subjects: syncs, edits, deleted Secrets and kills, judged after every write."""

import pytest

from tests.support.etcd import reuse_one_key
from tests.support.fake_operators import seed_quick_keys
from tests.support.messy_subjects.etcd import EtcdHistory
from tests.support.messy_subjects.mtls import MultigresHistory, TemporalHistory
from tests.support.messy_subjects.valkey import ValkeyHistory

# Valkey alone can lose data, and its histories are short.
_TURNS = (TemporalHistory, MultigresHistory, EtcdHistory, EtcdHistory, *[ValkeyHistory] * 6)


def play(seed):
    """Returns a tally. Raises with the history's story if the judge objects."""
    with pytest.MonkeyPatch.context() as patch:
        reuse_one_key(patch)
        seed_quick_keys(patch)
        history = _TURNS[seed % len(_TURNS)](seed)
        try:
            step = history.play()
        except Exception as error:
            error.add_note("\n".join([f"Seed {seed}, {type(history).__name__}:", *history.story[-45:]]))
            raise
    history.tally[f"{type(history).__name__}: {step.reason}"] += 1
    return history.tally
