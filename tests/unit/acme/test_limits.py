import re
from datetime import UTC, datetime, timedelta

import pytest

from certshift.acme.limits import Budget, Order, registered_domain
from certshift.acme.orders import order_times
from tests.support.fake_acme import acme_issuer, stack_of
from tests.support.layouts import Layout
from tests.support.scene import all_in, outcomes

NOW = datetime(2026, 6, 1, tzinfo=UTC)


def order(name, number=0, server="acme-v02.api.letsencrypt.org"):
    return Order(f"{name} {number}", frozenset([name]), server, "ClusterIssuer le")


@pytest.mark.parametrize(
    ("name", "domain"),
    [("*.a.example.com", "example.com"), ("a.b.co.uk", "b.co.uk"), ("a.me.github.io", "me.github.io")],
)
def test_a_registered_domain_goes_by_the_public_suffix_list(name, domain):
    assert registered_domain(name) == domain


def test_fifty_fit_under_a_domain_and_then_one_more_every_202_minutes():
    budget = Budget([(NOW - timedelta(days=80), order("old.example.com"))], NOW)
    holds = [budget.ask([order(f"h{number}.example.com")]) for number in range(60)]
    assert holds[:50] == [None] * 50
    assert [holds[50].fix[-20:], holds[59].fix[-20:]] == ["2026-06-01 03:22 UTC", "2026-06-02 09:37 UTC"]
    assert budget.ask([order("old.example.com", 1)]) is None, "a renewal is free of this limit"
    assert budget.ask([order("a.example.org")]) is None
    assert budget.ask([order("b.example.com", server="other.test")]) is None


def test_the_same_names_are_issued_five_times_a_week():
    past = [(NOW - timedelta(hours=1), order("a.example.com"))] * 5
    assert (
        "limit of 5 certificates for exactly a.example.com" in Budget(past, NOW).ask([order("a.example.com", 1)]).cause
    )
    assert Budget(past, NOW + timedelta(hours=33)).ask([order("a.example.com", 1)]) is None


def test_an_adopted_secret_is_no_order_of_this_week():
    def times(**status):
        return list(order_times({"metadata": {"creationTimestamp": NOW.isoformat()}, "status": status}))

    assert times() == times(notBefore=(NOW - timedelta(hours=1)).isoformat(), revision=1) == [NOW]
    assert max(times(notBefore=NOW.isoformat())) < NOW - timedelta(days=7)
    assert len(times(notBefore=(NOW + timedelta(days=1)).isoformat(), revision=3)) == 3


def test_a_wave_moves_what_fits_and_the_rest_when_their_time_has_come():
    layout = Layout()
    layout.add(acme_issuer({"dns01": {}}))
    layout.config["issuers"]["lab"]["existing"]["certificatesPerDomain"] = 2
    layout.shared_listener()
    layout.keep_http2()
    layout.app("kept")
    for name in "abc":
        layout.app(name, on="https")
    stack = stack_of(layout)
    assert stack.preview()["public"].warnings == ["This run will place 2 ACME orders (2 under lab.test)."]
    reports = stack.up()
    assert outcomes(reports) == dict.fromkeys(("kept", "a", "b"), "onListenerSet") | {"c": "RateLimited"}
    assert len(stack.cluster.issuances) == 2
    later = stack.up()
    assert (outcomes(later), stack.writes) == (outcomes(reports), [])
    back = datetime.fromisoformat(re.search(r"after (.+) UTC", later["c"]["message"])[1]).replace(tzinfo=UTC)
    assert timedelta(days=3) < back - stack.cluster.now < timedelta(days=4)
    stack.cluster.now = back
    all_in(stack.up(), "onListenerSet")
