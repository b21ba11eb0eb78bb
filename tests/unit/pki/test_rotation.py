"""The order of a rotation, whatever the user changes and however late the files arrive."""

from datetime import timedelta
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.planning import Hold
from tests.support.paper_pki import FILES, PaperPki

PHASE_ACTS = ("WideningTrust", "MovingLeaves", "NarrowingTrust", "Rotated", "GoingBack")
TRUST = ("ConfigMap", "cert-manager", "internal-trust")


def running(**entry):
    paper = PaperPki(**entry)
    assert [decision.step.reason for decision in paper.settle()] == ["Ready", "Ready"]
    paper.acts.clear()
    return paper


def rotate(paper, loading=FILES, **ca):
    paper.want(**ca)
    return paper.settle(loading)[0]


def phases(paper):
    return [act for act in paper.acts if act in PHASE_ACTS]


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
    paper, random = running(), Random(seed)
    for wish, rounds_until_killed in [({"generation": 2}, random.randrange(8, 35)), *runs]:
        paper.want(**wish)
        for _ in range(rounds_until_killed):
            paper.step()
            paper.load(*random.choice(FILES))
            assert paper.calls_work()
    assert rotate(paper, generation=4).step.reason == "Ready"
    assert paper.calls_work()
    assert paper.ca_keys() == {"internal-root-4", "internal-intermediate-4-1"}


def test_the_phases_come_in_order_and_old_keys_go_last():
    paper = running()
    rotate(paper, generation=2)
    assert phases(paper) == ["WideningTrust", "MovingLeaves", "NarrowingTrust", "Rotated"]
    assert paper.acts.index("DeletingOldKeys") > paper.acts.index("Rotated")
    assert paper.acts.count("Reissuing") == 2


@pytest.mark.parametrize(
    ("stuck", "phase"),
    [(("server", "roots"), "widen"), (("client", "roots"), "widen"), (FILES[0], "move"), (FILES[2], "move")],
)
def test_one_file_that_is_not_loaded_keeps_the_phase(stuck, phase):
    paper = running()
    paper.want(generation=2)
    for _ in range(40):
        for file in set(FILES) - {stuck}:
            paper.load(*file)
        issuer = paper.step()[0]
    assert (issuer.step.reason, issuer.details["phase"], paper.calls_work()) == ("ConsumerPending", phase, True)


def test_old_keys_stay_while_a_server_trusts_the_old_root():
    paper = running(server={"reloadTime": "5s"})
    rotate(paper, generation=2, stopAfter="move")
    issuer = rotate(paper, set(FILES) - {("server", "roots")}, generation=2)
    assert (issuer.step.reason, "internal-root-1" in paper.ca_keys()) == ("TrustNotLoaded", True)
    assert "Pod prod/orders-0 port 443 still trusts the other root" in issuer.step.message


def test_going_back_from_widen_reissues_nothing():
    paper = running()
    rotate(paper, generation=2, stopAfter="widen")
    assert rotate(paper, generation=1).step.reason == "Ready"
    assert (phases(paper), "Reissuing" in paper.acts) == (["WideningTrust", "GoingBack", "Rotated"], False)


def test_preview_names_all_that_is_to_come():
    paper = running()
    paper.want(generation=2)
    assert paper.step()[0].forecast.startswith(
        "Rotate from generation 1 to generation 2: have every consumer trust both roots, then reissue every leaf, then "
        "have every consumer drop the other root, then delete"
    )


def test_servers_that_cannot_be_seen_hold_unless_status_is_accepted():
    paper = running()
    paper.reachable = False
    paper.want()
    report = paper.settle()[1].report()
    assert (report["state"], report["probed"], "no port forward" in report["message"]) == ("ready", False, True)
    assert rotate(paper, generation=2).step.reason == "ServersUnseen"

    paper.entry |= {"probe": {"statusOnly": True}, "server": {"reloadTime": "20s"}}
    started = paper.now
    stopped = rotate(paper, generation=2, stopAfter="move")
    assert (stopped.step.reason, stopped.probed) == ("Stopped", False)
    assert paper.now - started > timedelta(seconds=40)


def test_a_client_whose_lease_ran_out_is_not_believed():
    paper = running()
    paper.reporting, paper.now = False, paper.now + timedelta(hours=2)
    assert rotate(paper, generation=2).step.reason == "ClientsUnseen"


def test_a_deleted_bundle_is_written_again_only_for_the_generation_that_signs():
    paper = running()
    before = paper.objects.pop(TRUST)["data"]
    assert rotate(paper, generation=2).step.reason == "TrustBundleLost"
    assert rotate(paper).step.reason == "Ready"
    assert paper.objects[TRUST]["data"] == before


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
    paper = PaperPki()
    paper.put(*taken, {"generation": 1})
    before = paper.objects[taken[1:]]["metadata"]
    holds = [decision.step for decision in paper.settle() if isinstance(decision.step, Hold)]
    assert (holds[0].reason, taken[3] in holds[0].cause) == ("NameTaken", True)
    assert paper.objects[taken[1:]]["metadata"] == before


def test_an_operators_secret_is_never_taken():
    paper = PaperPki()
    owner = {"kind": "Database", "name": "orders", "controller": True}
    paper.put("v1", "Secret", "prod", "orders-operator-client-tls", {"ownerReferences": [owner]})
    assert paper.settle()[1].step.reason == "OwnedByController"


def test_a_server_that_missed_a_renewal_is_reported():
    paper = running()
    del paper.objects["Secret", "prod", "orders-server-tls"]
    paper.want()
    (warning,) = paper.settle(loading=())[1].warnings
    assert "still presents a certificate" in warning
