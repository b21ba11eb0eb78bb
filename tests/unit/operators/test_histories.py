"""A few of the seeded histories that `make soak` plays, and controls which show that their judge can object."""

from collections import Counter

from certshift.pki.consent import Consent
from certshift.planning.targets import Target
from tests.support.messy_subjects.play import play


def test_no_client_key_or_data_is_lost():
    tally = sum(map(play, range(10)), Counter())
    assert all(tally[f"event: {event}"] for event in ("commit", "deletion", "edit", "kill"))


def objections(seeds):
    for seed in seeds:
        try:
            play(seed)
        except AssertionError as error:
            yield str(error).splitlines()[0]


def test_control_a_consent_that_never_ends_is_seen_to_do_harm(monkeypatch):
    monkeypatch.setattr(Consent, "given", property(lambda consent: bool(consent.value)))
    assert "data is lost" in objections(seed for seed in range(200) if seed % 10 > 3)


def test_control_a_write_to_an_object_in_git_is_seen(monkeypatch):
    monkeypatch.setattr(Target, "other_writer", lambda *_: None)
    assert any("would undo this" in each for each in objections(range(4, 10)))
