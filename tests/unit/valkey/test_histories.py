"""Whatever the stack file asks and wherever a run dies, a cluster without `allowDataLoss` keeps TLS and its data."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.planning import Done
from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.fake_valkey import ISSUED, OLDER, OWN, RELOADING, FakeValkey

images = st.sampled_from([OLDER, RELOADING])
wishes = st.fixed_dictionaries(
    {
        "certificates": st.sampled_from([ISSUED, OWN]),
        "issuer": st.sampled_from(["first", "second"]),
        "bridgeRoots": st.booleans(),
        # A Secret of one's own has fewer names. With no volume, this accepts no roll that loses the data.
        "allowDisruption": st.just("always"),
    }
)


def assert_unharmed(fake):
    assert all(node.secret for node in fake.nodes.values()), fake.acts
    assert fake.has_data(), fake.acts
    assert fake.linked(), fake.acts


def run_and_die(fake, rounds, chance):
    """The operator and each pod's kubelet are sometimes quick and sometimes late."""
    for _ in range(rounds):
        fake.step()
        for event in (fake.operate, lambda: fake.reload(0), lambda: fake.reload(1)):
            if chance.random() < 0.5:
                event()
            assert_unharmed(fake)


@settings(max_examples=30)
@given(
    st.sampled_from([1, 2, 3]),
    images,
    st.booleans(),
    st.lists(st.tuples(wishes, st.integers(1, 20), st.sampled_from(["", "renew", "upgrade"])), min_size=1, max_size=4),
    st.integers(),
)
def test_every_history_of_sources_renewals_and_upgrades_can_be_finished(generation, image, reachable, runs, seed):
    fake, chance = FakeValkey(generation, image=image), random.Random(seed)
    fake.reachable = reachable
    for wish, rounds, afterwards in runs:
        fake.want(**wish)
        run_and_die(fake, rounds, chance)
        if afterwards == "renew":
            fake.renew()
        elif afterwards == "upgrade" and fake.generation < 3:
            fake.run_operator(None)
            fake.install(3)
            fake.up(**wish)
            fake.run_operator(3)
    wish = wish | {"bridgeRoots": "for-the-last"}
    report = fake.up(**wish).report()
    assert_unharmed(fake)
    assert (report["state"], report["probed"]) == ("ready", reachable), report
    assert (fake.up(**wish).report(), fake.acts) == (report, [])


@settings(max_examples=6)
@given(images, st.lists(st.tuples(st.sampled_from([1, 2]), st.integers(5, 40)), min_size=1, max_size=3), st.integers())
def test_every_history_of_a_rotation_can_be_finished(image, runs, seed):
    fake, chance = FakeValkey(image=image), random.Random(seed)
    fake.up(issuer={"generation": 1}, bridgeRoots=True)
    for generation, rounds in runs:
        fake.want(issuer={"generation": generation})
        run_and_die(fake, rounds, chance)
    decision = fake.up(issuer={"generation": 2})
    assert_unharmed(fake)
    assert (type(decision.step), fake.issuer.details["phase"]) == (Done, "stable"), decision
    assert {len(node.roots) for node in fake.nodes.values()} == {1}


def test_control_a_jump_to_another_root_is_seen_as_harm():
    fake = FakeValkey()
    fake.put_secret("next", fake.leaf("second"))
    fake.patch({"spec": tls_fields(3, "next")})
    fake.operate(times=3)
    with pytest.raises(AssertionError):
        assert_unharmed(fake)
