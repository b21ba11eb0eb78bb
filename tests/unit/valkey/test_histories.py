"""Whatever the stack file asks and wherever a run dies, a cluster without `allowDataLoss` keeps TLS and its data."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.planning import Done
from certshift_lab.stand_ins.valkey import tls_fields
from tests.support.paper_valkey import ISSUED, OLDER, OWN, RELOADING, PaperValkey

images = st.sampled_from([OLDER, RELOADING])
wishes = st.fixed_dictionaries(
    {
        "certificates": st.sampled_from([ISSUED, OWN]),
        "issuer": st.sampled_from(["first", "second"]),
        "bridgeRoots": st.booleans(),
    }
)


def assert_unharmed(paper):
    assert all(node.secret for node in paper.nodes.values()), paper.acts
    assert paper.has_data(), paper.acts
    assert paper.linked(), paper.acts


def run_and_die(paper, rounds, chance):
    """The operator and each pod's kubelet are sometimes quick and sometimes late."""
    for _ in range(rounds):
        paper.step()
        for event in (paper.operate, lambda: paper.reload(0), lambda: paper.reload(1)):
            if chance.random() < 0.5:
                event()
            assert_unharmed(paper)


@settings(max_examples=30)
@given(
    st.sampled_from([1, 2, 3]),
    images,
    st.booleans(),
    st.lists(st.tuples(wishes, st.integers(1, 20), st.sampled_from(["", "renew", "upgrade"])), min_size=1, max_size=4),
    st.integers(),
)
def test_every_history_of_sources_renewals_and_upgrades_can_be_finished(generation, image, reachable, runs, seed):
    paper, chance = PaperValkey(generation, image=image), random.Random(seed)
    paper.reachable = reachable
    for wish, rounds, afterwards in runs:
        paper.want(**wish)
        run_and_die(paper, rounds, chance)
        if afterwards == "renew":
            paper.renew()
        elif afterwards == "upgrade" and paper.generation < 3:
            paper.run_operator(None)
            paper.install(3)
            paper.up(**wish)
            paper.run_operator(3)
    wish = wish | {"bridgeRoots": True}
    report = paper.up(**wish).report()
    assert_unharmed(paper)
    assert (report["state"], report["probed"]) == ("ready", reachable), report
    assert (paper.up(**wish).report(), paper.acts) == (report, [])


@settings(max_examples=6)
@given(images, st.lists(st.tuples(st.sampled_from([1, 2]), st.integers(5, 40)), min_size=1, max_size=3), st.integers())
def test_every_history_of_a_rotation_can_be_finished(image, runs, seed):
    paper, chance = PaperValkey(image=image), random.Random(seed)
    paper.up(issuer={"generation": 1}, bridgeRoots=True)
    for generation, rounds in runs:
        paper.want(issuer={"generation": generation})
        run_and_die(paper, rounds, chance)
    decision = paper.up(issuer={"generation": 2})
    assert_unharmed(paper)
    assert (type(decision.step), paper.issuer.details["phase"]) == (Done, "stable"), decision
    assert {len(node.roots) for node in paper.nodes.values()} == {1}


def test_control_a_jump_to_another_root_is_seen_as_harm():
    paper = PaperValkey()
    paper.put_secret("next", paper.leaf("second"))
    paper.patch({"spec": tls_fields(3, "next")})
    paper.operate(times=3)
    with pytest.raises(AssertionError):
        assert_unharmed(paper)
