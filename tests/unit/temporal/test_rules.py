from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from certshift.temporal import rules
from certshift.temporal.rules import mtls_faults, overlap_faults, refresh_warnings

BOTH = {"internode": {"enabled": True}, "frontend": {"enabled": True}}


def block(root, intermediates, leaves, **more):
    durations = dict.fromkeys((rules.INTERNODE, rules.FRONTEND, rules.CLIENTS), leaves)
    durations |= {rules.ROOT: root, rules.INTERMEDIATES: intermediates}
    return BOTH | {"certificatesDuration": durations} | more


@pytest.mark.parametrize(
    "mtls",
    [
        None,
        {},
        BOTH,
        block("2h", "1h30m", "1h", renewBefore="55m"),
        block("87600h0m0s", "43830h0m0s", "8766h0m0s"),
        {"provider": "istio", "frontend": {"enabled": True}, "renewBefore": "1s"},
        {
            "internode": {"enabled": True},
            "certificatesDuration": {rules.ROOT: "8h", rules.INTERMEDIATES: "4h", rules.INTERNODE: "1h"},
        },
    ],
)
def test_valid(mtls):
    assert mtls_faults(mtls) == []


@pytest.mark.parametrize(
    ("mtls", "reason", "words"),
    [
        ({"frontend": {"enabled": True}}, "FrontendNeedsInternode", "not mounted"),
        (BOTH | {"renewBefore": "720h"}, "RenewalOverlap", "renewed 720h before it expires"),
        (block("2h", "1h30m", "1h"), "RenewalOverlap", "at least twice as long"),
        (block("2h", "1h30m", "1h", renewBefore="30m"), "RenewalOverlap", "raise renewBefore to 45m"),
        (BOTH | {"renewBefore": "9000h"}, "RenewBeforeTooLong", "(8766h)"),
        (BOTH | {"renewBefore": "4m"}, "RenewBeforeTooShort", "5m"),
        (BOTH | {"renewBefore": "0s"}, "RenewBeforeTooShort", "is 0s"),
        (block("8h", "4h", "59m"), "DurationTooShort", "59m"),
        (block("4h", "4h", "1h"), "ChildOutlivesParent", "outlives rootCACertificate (4h)"),
        (block("8h", "4h", "90d"), "DurationInvalid", "no unit for days"),
        (BOTH | {"refreshInterval": ["1h"]}, "DurationInvalid", "refreshInterval"),
    ],
)
def test_refused(mtls, reason, words):
    faults = mtls_faults(mtls)
    assert {fault.reason for fault in faults} == {reason}
    assert words in faults[0].message


def test_slow_refresh_is_advice_only():
    short = block("2h", "1h30m", "1h", renewBefore="55m")
    assert [warning.reason for warning in refresh_warnings(short)] == ["RefreshTooSlow"]
    assert refresh_warnings(short | {"refreshInterval": "5m"}) == refresh_warnings(BOTH) == []


@given(st.lists(st.integers(60, 600), min_size=3, max_size=3, unique=True), st.none() | st.integers(5, 59))
def test_overlap_agrees_with_a_child_issued_just_before_its_parent_is_renewed(minutes, renew_before):
    leaf, intermediate, root = sorted(3 * each for each in minutes)
    lead = renew_before and renew_before * 3
    mtls = block(f"{root}m", f"{intermediate}m", f"{leaf}m", **({"renewBefore": f"{lead}m"} if lead else {}))

    def renewal(life):
        return timedelta(minutes=life - (lead or life // 3))

    pairs = ((root, intermediate), (intermediate, leaf))
    served_expired = any(renewal(parent) + renewal(child) > timedelta(minutes=parent) for parent, child in pairs)
    assert bool(overlap_faults(mtls)) == served_expired


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["1h", "-1h", "0", "x"]),
    lambda inner: st.dictionaries(
        st.sampled_from(["enabled", "internode", "frontend", "renewBefore", "certificatesDuration", rules.ROOT]), inner
    ),
    max_leaves=6,
)


@given(junk)
def test_any_manifest_gets_findings_and_never_an_exception(mtls):
    assert all(fault.field and fault.fix for fault in mtls_faults(mtls) + refresh_warnings(mtls))
