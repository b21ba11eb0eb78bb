"""Secrets stay out of messages and of the records on cluster objects."""

import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from certshift.kube.objects import annotations_of, merge_patch
from certshift.planning.secrets import HIDDEN, conceal, leaves, redact, reveal
from certshift.stack.model import StackFile
from tests.support.fake_operators import FakeMultigres
from tests.support.fake_valkey import OWN, FakeValkey

MARKER = "marker-7f3a"
TREES = st.recursive(
    st.text("abc", min_size=1) | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("xy", min_size=1), inner, max_size=3),
)


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("Shop.Example.COM.", "https://shop.example.com answers", "https://[secret] answers"),
        ("*.bücher.test", "set wildcard.xn--bcher-kva.test", "set wildcard.[secret]"),
        ('pa"ss\\', 'refused "pa\\"ss\\\\"', 'refused "[secret]"'),
        ("one line\nanother", "at 'another'", "at '[secret]'"),
        ("secret", "a [secret] secret", "a [secret] [secret]"),
        ("1", "1 of 12", "1 of 12"),
    ],
)
def test_a_message_loses_a_secret_however_it_is_quoted(secret, text, shown):
    assert redact(text, [secret]) == shown


@given(TREES, TREES)
def test_a_concealed_spec_has_no_value_and_still_shows_each_change(old, new):
    concealed = conceal({"spec": old}, set(leaves(old)))
    assert all(leaf.startswith(HIDDEN) for leaf in leaves(concealed))
    assert bool(merge_patch(reveal(concealed, {"spec": new}), {"spec": new})) == (old != new)


def multigres():
    fake = FakeMultigres(issuer_name=False)
    return fake, "postgresPasswordSecretRef", fake.up


def valkey():
    fake = FakeValkey()
    fake.patch({"metadata": {"labels": {"certshift.io/stack": "test"}}})
    return fake, "config", partial(fake.up, OWN)


@pytest.mark.parametrize("subject", [multigres, valkey])
def test_the_applied_spec_loses_a_secret_that_an_earlier_run_recorded(subject, monkeypatch):
    fake, field, run = subject()

    def up(value):
        run(spec={field: {"name": value}})

    up(MARKER)
    assert MARKER in json.dumps(annotations_of(fake.cluster))

    def marking(model, project, resolve=StackFile.resolve):
        intents, problems = resolve(model, project)
        return [each.model_copy(update={"hidden": (MARKER, f"{MARKER}-2")}) for each in intents], problems

    monkeypatch.setattr(StackFile, "resolve", marking)
    for value, writes in ((MARKER, True), (MARKER, False), (HIDDEN, False), (f"{MARKER}-2", True)):
        up(value)
        assert bool(fake.acts) == writes
        assert fake.cluster["spec"][field]["name"] == (MARKER if value == HIDDEN else value)
        assert MARKER not in json.dumps(annotations_of(fake.cluster))
