"""The order of a rotation, whatever the user changes and however late the files arrive."""

from datetime import timedelta
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.planning import Hold
from tests.support.fake_pki import FILES, FakePki

PHASE_ACTS = ("WideningTrust", "MovingLeaves", "NarrowingTrust", "Rotated", "GoingBack")
TRUST = ("ConfigMap", "cert-manager", "internal-trust")


def running(**entry):
    fake = FakePki(**entry)
    assert [decision.step.reason for decision in fake.settle()] == ["Ready", "Ready"]
    fake.acts.clear()
    return fake


def rotate(fake, loading=FILES, **ca):
    fake.want(**ca)
    return fake.settle(loading)[0]


def phases(fake):
    return [act for act in fake.acts if act in PHASE_ACTS]


wishes = st.fixed_dictionaries(
    {
        "generation": st.integers(1, 3),
        "intermediate": st.fixed_dictionaries({"generation": st.integers(1, 2)}),
        "stopAfter": st.sampled_from([None, None, "widen", "move", "narrow"]),
    }
)


@settings(max_examples=8)
@given(st.lists(st.tuples(wishes, st.integers(5, 35)), min_size=1, max_size=3), st.integers())
def test_no_call_ever_fails_and_every_history_can_be_finished(runs, seed):
    fake, random = running(), Random(seed)
    for wish, rounds_until_killed in [({"generation": 2}, random.randrange(8, 35)), *runs]:
        fake.want(**wish)
        for _ in range(rounds_until_killed):
            fake.step()
            fake.load(*random.choice(FILES))
            assert fake.calls_work()
    assert rotate(fake, generation=4).step.reason == "Ready"
    assert fake.calls_work()
    assert fake.ca_keys() == {"internal-root-4", "internal-intermediate-4-1"}


def test_the_phases_come_in_order_and_old_keys_go_last():
    fake = running()
    rotate(fake, generation=2)
    assert phases(fake) == ["WideningTrust", "MovingLeaves", "NarrowingTrust", "Rotated"]
    assert fake.acts.index("DeletingOldKeys") > fake.acts.index("Rotated")
    assert fake.acts.count("Reissuing") == 2


@pytest.mark.parametrize(
    ("stuck", "phase"),
    [(("server", "roots"), "widen"), (("client", "roots"), "widen"), (FILES[0], "move"), (FILES[2], "move")],
)
def test_one_file_that_is_not_loaded_keeps_the_phase(stuck, phase):
    fake = running()
    fake.want(generation=2)
    for _ in range(40):
        for file in set(FILES) - {stuck}:
            fake.load(*file)
        issuer = fake.step()[0]
    assert (issuer.step.reason, issuer.details["phase"], fake.calls_work()) == ("ConsumerPending", phase, True)


def test_old_keys_stay_while_a_server_trusts_the_old_root():
    fake = running(server={"reloadTime": "5s"})
    rotate(fake, generation=2, stopAfter="move")
    issuer = rotate(fake, set(FILES) - {("server", "roots")}, generation=2)
    assert (issuer.step.reason, "internal-root-1" in fake.ca_keys()) == ("TrustNotLoaded", True)
    assert "Pod prod/orders-0 port 443 still trusts the other root" in issuer.step.message


def test_going_back_from_widen_reissues_nothing():
    fake = running()
    rotate(fake, generation=2, stopAfter="widen")
    assert rotate(fake, generation=1).step.reason == "Ready"
    assert (phases(fake), "Reissuing" in fake.acts) == (["WideningTrust", "GoingBack", "Rotated"], False)


def test_preview_names_all_that_is_to_come():
    fake = running()
    fake.want(generation=2)
    assert fake.step()[0].preview.startswith(
        "Rotate from generation 1 to generation 2: have every consumer trust both roots, then reissue every leaf, then "
        "have every consumer drop the other root, then delete"
    )


def test_servers_that_cannot_be_seen_hold_unless_status_is_accepted():
    fake = running()
    fake.reachable = False
    fake.want()
    report = fake.settle()[1].report()
    assert (report["state"], report["probed"], "no port forward" in report["message"]) == ("ready", False, True)
    assert rotate(fake, generation=2).step.reason == "ServersUnseen"

    fake.entry |= {"probe": {"statusOnly": True}, "server": {"reloadTime": "20s"}}
    started = fake.now
    stopped = rotate(fake, generation=2, stopAfter="move")
    assert (stopped.step.reason, stopped.probed) == ("Stopped", False)
    assert fake.now - started > timedelta(seconds=40)


@pytest.mark.parametrize(
    "taken",
    [
        ("cert-manager.io/v1", "ClusterIssuer", "", "internal"),
        ("v1", "ConfigMap", *TRUST[1:]),
        ("v1", "Secret", "cert-manager", "internal-root-1"),
        ("v1", "Secret", "prod", "orders-server-tls"),
    ],
)
def test_a_strangers_object_is_never_taken(taken):
    fake = FakePki()
    fake.put(*taken, {"generation": 1})
    before = fake.objects[taken[1:]]["metadata"]
    holds = [decision.step for decision in fake.settle() if isinstance(decision.step, Hold)]
    assert (holds[0].reason, taken[3] in holds[0].cause) == ("NameTaken", True)
    assert fake.objects[taken[1:]]["metadata"] == before


def test_an_operators_secret_is_never_taken():
    fake = FakePki()
    owner = {"kind": "Database", "name": "orders", "controller": True}
    fake.put("v1", "Secret", "prod", "orders-operator-client-tls", {"ownerReferences": [owner]})
    assert fake.settle()[1].step.reason == "OwnedByController"


def test_a_server_that_missed_a_renewal_is_reported():
    fake = running()
    del fake.objects["Secret", "prod", "orders-server-tls"]
    fake.want()
    (warning,) = fake.settle(loading=())[1].warnings
    assert "still presents a certificate" in warning
