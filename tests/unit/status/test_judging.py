import base64
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.certs.material import fingerprint, read_certificates
from certshift.planning.inventory import Sighting
from certshift.status.chains import time_left
from certshift.status.report import Thresholds
from tests.support.authorities import issue
from tests.support.statuses import CA, HOST, LEAF, ROOT, judged, stored, verdicts

STORED = fingerprint(read_certificates(LEAF["tls.crt"])[0])


def names(status):
    return [link.name for link in status.chain]


def test_a_sound_certificate():
    status = judged(stored(), hostnames=[HOST])
    assert (names(status), status.issuer, status.findings) == (["web", "intermediate", "root"], "intermediate", ())
    assert (status.expires, round(status.life_left, 2)) == (status.chain[0].not_after, 0.98)


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        (-3, ("critical", "NotYetValid")),
        (72, None),
        (74, ("warning", "Expiring")),
        (89, ("critical", "Expiring")),
        (99, ("critical", "Expired")),
    ],
)
def test_dates(day, expected):
    assert next(iter(verdicts(judged(stored(), day=day))), None) == expected


def test_thresholds_are_a_share_of_the_lifetime_and_not_a_number_of_days():
    short, long = (issue("web", ROOT, days=days) for days in (5, 1000))
    assert verdicts(judged(stored(short))) == []
    assert verdicts(judged(stored(long), day=800)) == [("warning", "Expiring")]
    assert verdicts(judged(stored(short), thresholds=Thresholds(warning=0.9, critical=0.8))) == [
        ("critical", "Expiring")
    ]


def test_the_earliest_expiry_may_be_the_ca_s():
    signer = issue("brief", ROOT, ca=True, days=8)
    status = judged(stored(issue("web", signer)), day=7.5)
    assert (status.expires, verdicts(status)) == (status.chain[1].not_after, [("critical", "ChainExpiring")])
    assert "The CA brief, above Secret app/web, expires on" in status.findings[0].cause


def test_the_chain_follows_signatures_whatever_the_order_and_the_company():
    leaf = LEAF["tls.crt"].removesuffix(CA["tls.crt"])
    namesake, old = issue("root", ca=True, days=9999), issue("stranger", ca=True, days=-1)
    files = LEAF | {"tls.crt": CA["tls.crt"] + leaf, "ca.crt": old["tls.crt"] + namesake["tls.crt"] + ROOT["tls.crt"]}
    assert judged(stored(files)).chain == judged(stored()).chain


def test_of_a_ca_and_its_renewal_the_later_one_counts():
    expired = issue("root", ca=True, days=-1, key_pem=ROOT["tls.key"])
    assert judged(stored(LEAF | {"ca.crt": expired["tls.crt"] + ROOT["tls.crt"]})).findings == ()
    assert verdicts(judged(stored(LEAF | {"ca.crt": expired["tls.crt"]}))) == [("critical", "ChainExpired")]


def test_roots_from_outside_the_secret_complete_the_chain():
    bare = stored(LEAF | {"ca.crt": b""})
    assert (names(judged(bare))[-1], names(judged(bare, issuers=ROOT["tls.crt"]))[-1]) == ("intermediate", "root")


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([], "SecretMissing"),
        ([stored(LEAF | {"tls.crt": b"text"})], "SecretInvalid"),
        ([stored(LEAF | {"tls.key": ROOT["tls.key"]})], "SecretKeyMismatch"),
        ([stored(issue("web", CA, hosts=["other.example.com"]))], "SecretWrongHost"),
    ],
)
def test_a_secret_that_cannot_serve(objects, reason):
    assert verdicts(judged(*objects, hostnames=[HOST])) == [("critical", reason)]


def test_one_that_is_still_to_come_is_left_out():
    assert judged(in_use=False) is None


def test_a_bundle_of_trust_needs_no_key():
    status = judged(stored({"ca.crt": ROOT["tls.crt"]}), has_key=False)
    assert (names(status), status.findings) == (["root"], ())


@pytest.mark.parametrize(
    ("sightings", "state", "probed", "reasons"),
    [
        ([], "notSeen", False, []),
        ([Sighting("a", STORED), Sighting("b", STORED)], "same", True, []),
        ([Sighting("a", STORED), Sighting("b", "older")], "different", True, ["ServedDiffers"]),
        ([Sighting("a", STORED), Sighting("b", fault="refused", down=True)], "down", True, ["NotServed"]),
        ([Sighting("a", fault="refused", down=True)], "down", False, ["NotServed"]),
        ([Sighting("a", fault="port forwarding is forbidden")], "notSeen", False, []),
        ([Sighting("a", STORED, fault="unknown issuer")], "same", True, ["NotTrusted"]),
        ([Sighting("a", "sibling")], "notSeen", False, []),
    ],
)
def test_served_against_stored(sightings, state, probed, reasons):
    status = judged(stored(), sightings=sightings, siblings=["sibling"])
    assert (status.served.state, status.served.probed) == (state, probed)
    assert [each.reason for each in status.findings] == reasons


@settings(max_examples=300)
@given(st.sampled_from(["tls.crt", "ca.crt"]), st.integers(0, 330), st.integers(1, 255))
def test_a_damaged_certificate_is_judged_and_never_raises(key, offset, flip):
    first, *lines = LEAF[key].splitlines()
    end = lines.index(b"-----END CERTIFICATE-----")
    der = bytearray(base64.b64decode(b"".join(lines[:end])))
    der[offset % len(der)] ^= flip
    status = judged(stored(LEAF | {key: b"\n".join([first, base64.b64encode(der), *lines[end:]])}), hostnames=[HOST])
    assert status.findings or status.chain


@pytest.mark.parametrize(
    ("hours", "words"),
    [
        (0.02, "in 1 minute"),
        (47, "in 47 hours"),
        (24 * 400, "in 400 days"),
        (24 * 800, "in 2 years"),
        (-72, "3 days ago"),
    ],
)
def test_time_left(hours, words):
    now = datetime.now(UTC)
    assert time_left(now + timedelta(hours=hours), now) == words
