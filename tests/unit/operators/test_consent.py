"""`allowDisruption`, `allowDataLoss` and `allowDelete` cover what they were set for, and nothing later."""

import re
from pathlib import Path

import pytest

from certshift.errors import CertshiftError
from certshift.planning import Entry, Settings, World
from certshift.stack.load import build_stack, resolve_stack
from certshift.temporal.model import TemporalSpec
from tests.support.fake_valkey import FakeValkey
from tests.support.snapshot import Snapshot
from tests.support.subjects import MARKS, merge, plaintext_multigres, plaintext_temporal, valkey_on_its_own_secret


def advised(step):
    return re.search(r"allow\w+: ([\w-]+)", step.fix)[1]


def test_a_value_that_is_left_set_is_pointed_out_and_covers_no_later_change():
    fake = plaintext_temporal()
    assert "allowDisruption is still set" in fake.up().warnings[0]
    roots, step = fake.roots_in_use(), fake.up(generation=2).step
    assert (step.reason, "earlier change" in step.cause, fake.acts) == ("RootChangeNeedsWindow", True, [])
    assert fake.up(allowDisruption=advised(step)).step.reason == "MtlsOn"
    assert not roots & fake.roots_in_use()
    assert fake.up(generation=3, allowDisruption=True).step.reason == "RootChangeNeedsWindow"
    fake.up(allowDisruption=False)
    assert fake.up(allowDisruption=True).step.reason == "MtlsOn"


def test_a_value_covers_no_other_change_although_its_own_never_ended():
    fake = plaintext_temporal()
    fake.demands_certificate = False
    assert fake.up(rounds=40).step.reason == "StillAccepted"
    assert fake.up(generation=2).step.reason == "RootChangeNeedsWindow"


@pytest.mark.parametrize("lost", [["root-ca"], ["root-ca", "internode-intermediate-ca", "frontend-intermediate-ca"]])
def test_a_lost_temporal_root_is_named_and_not_followed(lost):
    fake = plaintext_temporal(generation=2)
    fake.up()
    roots = fake.roots_in_use()
    for name in lost:
        fake.kube.delete(None, "Secret", "prod", f"flow-{name}-certificate")
    fake.idle()
    step = fake.up().step
    assert (step.reason, "root in use was lost" in step.cause) == ("RootChangeNeedsWindow", True)
    assert (fake.acts, fake.roots_in_use()) == ([], roots)
    assert (fake.up(allowDisruption=advised(step)).step.reason, fake.outdated_pods()) == ("MtlsOn", [])


def test_a_switch_that_something_undid_is_not_made_again_unasked():
    fake = plaintext_multigres()
    fake.up()
    fake.patch(internalTLS=None)
    assert fake.up().step.reason == "DisruptionNotAllowed"
    decision = fake.up(allowDisruption="always")
    assert (decision.step.reason, "always" in decision.warnings[0]) == ("MtlsOn", True)


def test_a_rotation_that_stops_between_its_phases_is_one_change():
    fake = plaintext_multigres()
    fake.up()
    fake.ca.update(generation=2, stopAfter="widen")
    fake.up()
    assert fake.decisions["issuers.internal"].step.reason == "RootChangeNeedsWindow"
    fake.up(allowDisruption="for-new-root")
    del fake.ca["stopAfter"]
    fake.up(rounds=300)
    assert fake.roots_in_use() == {fake.kube.secret("cert-manager", "internal-root-2")["tls.crt"]}


def test_allow_data_loss_from_turning_tls_on_does_not_cover_a_jump_of_root():
    fake = FakeValkey(secret=None)
    assert fake.up(allowDataLoss=True).step.reason == "Serving"
    fake.fill()
    step = fake.up(issuer="second", allowDataLoss=True).step
    assert (step.reason, fake.starts) == ("RootChange", 0)
    assert (fake.up(issuer="second", allowDataLoss=advised(step)).step.reason, fake.has_data()) == ("Serving", False)


def test_a_value_is_bound_to_the_commit_that_it_was_offered_for():
    fake = valkey_on_its_own_secret(MARKS["Flux"], secret=None)
    merge(fake, fake.up(allowDataLoss=True).step)
    fake.operate(times=3)
    step = fake.up(issuer="second", allowDataLoss=True).step
    assert step.reason == "RootChange"
    assert "which empties it" in fake.up(issuer="second", allowDataLoss="for-the-root").step.message


def test_bridge_roots_vouches_for_one_root():
    fake = FakeValkey()
    assert "bridgeRoots is still set" in fake.up(issuer="second", bridgeRoots=True).warnings[0]
    step = fake.up(bridgeRoots=True).step
    assert step.reason == "RootChange"
    value = re.search(r"bridgeRoots: (for-\w+)", step.fix)[1]
    assert (fake.up(bridgeRoots=value).step.reason, fake.has_data()) == ("Serving", True)


@pytest.mark.parametrize(("text", "value"), [("false", False), ("no", False), ("true", True), ("for-x", "for-x")])
def test_a_word_for_no_is_no_consent(text, value):
    assert TemporalSpec(namespace="prod", internode=True, allow_disruption=text).allow_disruption == value


def test_a_misspelt_word_is_an_error():
    with pytest.raises(ValueError, match="'flase' is none of"):
        TemporalSpec(namespace="prod", internode=True, allow_disruption="flase")


NAMESAKES = {"issuers": {"orders": {"privateCA": {}}}, "temporal": {"orders": {"namespace": "a", "internode": True}}}


def test_a_bare_name_that_fits_two_entries_is_an_error():
    with pytest.raises(CertshiftError, match=r"fits issuers\.orders and temporal\.orders"):
        build_stack(NAMESAKES | {"allowDelete": ["orders"]}, Path())


@pytest.mark.parametrize(("listed", "allowed"), [("orders", []), ("temporal.orders", ["temporal"])])
def test_a_name_covers_one_of_the_entries_that_have_left(listed, allowed):
    dropped = resolve_stack(NAMESAKES, Path()).intents
    world = World(Snapshot(), None, settings=Settings(allow_delete=[listed]), dropped_intents=dropped)
    assert [each for each in NAMESAKES if not world.deletion_hold(Entry(each, "orders"), "it")] == allowed
