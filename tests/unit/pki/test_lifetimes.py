from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from certshift.errors import InputError
from certshift.pki.lifetimes import Lifetime, chain_faults, in_words, outlives, overlap_too_short
from certshift.pki.model import IssuerSpec
from certshift.stack.load import build_stack
from certshift.values import parse_duration


def life(duration, renew_before=None):
    return Lifetime.of("it", parse_duration(duration), renew_before and parse_duration(renew_before))


@st.composite
def lifetimes(draw):
    hours = draw(st.integers(2, 30))
    return life(f"{hours}h", f"{draw(st.integers(1, hours - 1))}h")


@given(lifetimes(), lifetimes())
def test_the_rules_agree_with_trying_every_hour_of_signing(parent, child):
    signings = [timedelta(hours=hour) for hour in range(parent.in_use // timedelta(hours=1) + 1)]
    assert bool(outlives(parent, child)) == any(at + child.duration > parent.duration for at in signings)
    assert bool(overlap_too_short(parent, child)) == any(at + child.in_use > parent.duration for at in signings)


@pytest.mark.parametrize(
    ("chain", "strict", "reasons"),
    [
        ([life("2h", "55m"), life("1h30m", "55m"), life("1h", "55m")], False, []),
        ([life("2h", "55m"), life("1h30m", "55m")], True, ["ChildOutlivesParent"]),
        ([life("43830h", "720h"), life("8766h", "720h")], False, ["OverlapTooShort"]),
        ([life("30d"), life("90d")], False, ["ChildOutlivesParent"]),
        ([life("59m")], True, ["DurationTooShort"]),
        ([life("1h", "4m")], True, ["RenewBeforeTooShort"]),
        ([life("1h", "1h")], True, ["RenewBeforeTooLong"]),
    ],
)
def test_each_fault_has_its_reason(chain, strict, reasons):
    assert [fault.reason for fault in chain_faults(*chain, strict=strict)] == reasons


@given(st.integers(0, 10**7).map(lambda count: timedelta(seconds=count * 30)))
def test_a_duration_in_a_message_can_be_pasted_into_the_stack_file(duration):
    assert parse_duration(in_words(duration)) == duration


def test_the_defaults_leave_room_for_multigres():
    ref = IssuerSpec.model_validate({"privateCA": {}}).intent("internal").ref
    assert ref.longest_leaf >= timedelta(days=1860)


def stack(issuer=None, key="orders", **cluster):
    entry = {"namespace": "prod", "issuer": "internal"} | cluster
    return {"issuers": {"internal": {"privateCA": {}} if issuer is None else issuer}, "clusters": {key: entry}}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (stack({}), "exactly one of existing and privateCA"),
        (stack({"privateCA": {"generation": 0}}), "generation"),
        (stack({"privateCA": {"root": {"duration": "365d"}}}), "make the root last longer than the intermediate"),
        (stack({"privateCA": {"root": {"renewBefore": "30d"}}}), "give the root a renewBefore of 3650d or more"),
        (stack({"privateCA": {"intermediate": {"duration": "100d"}}}), "the server certificate lasts 90d"),
        (stack(client={"duration": "2000d"}), "could outlive the intermediate of issuers.internal"),
        (stack(key="Orders DB"), "the entry needs `name`"),
        (stack(server={"name": "*.prod.svc"}), "is a wildcard"),
        (stack(server={"secretName": "a"}, client={"secretName": "a"}), "must differ"),
        (stack(method="Check"), "not a full gRPC method name"),
        (stack(probe={"address": "db.example.com"}), "needs a port"),
        (stack(probe={"address": "db:1", "statusOnly": True}), "only one of"),
        ({"issuers": {"a": {"privateCA": {"name": "b"}}, "b": {"privateCA": {}}}}, "already claims ClusterIssuer b"),
    ],
)
def test_a_mistake_is_refused_before_any_run(config, message):
    with pytest.raises(InputError, match=message):
        build_stack(config, Path())
