from datetime import UTC, datetime, timedelta

import pytest

from tests.support.authorities import issue
from tests.support.statuses import CA, ROOT, certificate, issued_object, issuer, judged, said, stored, verdicts

SIGNER = stored(CA, "ca")
WAITING = certificate(said("Ready", "False", "DoesNotExist", "no Secret yet"), said("Issuing", "True"))
BROKEN = issuer(said("Ready", "False", "ErrGetKeyPair", "no key pair"))
APPROVED, PENDING = said("Approved", "True"), said("Ready", "False", "Pending", "waiting")


def request(*conditions, name="web-1", made="2030-01-01T00:00:00Z"):
    annotations = {"cert-manager.io/certificate-name": "web"}
    return issued_object("CertificateRequest", name, {}, *conditions, annotations=annotations, creationTimestamp=made)


def acme(kind, name, owner, reason):
    owners, status = [{"name": owner, "controller": True}], {"state": "pending", "reason": reason}
    return issued_object(kind, name, {}, api_version="acme.cert-manager.io/v1", status=status, ownerReferences=owners)


def test_a_sound_issuer_is_named_and_is_no_finding():
    status = judged(stored(), certificate(), issuer(), SIGNER)
    assert (status.certificate, status.issuer, status.findings) == ("web", "Issuer ca", ())


def test_one_finding_leads_from_the_symptom_to_the_issuer_s_secret():
    [finding] = judged(WAITING, request(APPROVED, PENDING), BROKEN).findings
    assert (finding.severity, finding.reason) == ("critical", "IssuerSecretMissing")
    assert finding.cause == "Secret app/ca, the CA of Issuer app/ca, is missing"
    assert finding.trail == (
        "There is no Secret app/web",
        "Certificate app/web has Ready=False (DoesNotExist: no Secret yet)",
        "CertificateRequest app/web-1 has Ready=False (Pending: waiting)",
        "Issuer app/ca has Ready=False (ErrGetKeyPair: no key pair)",
    )


@pytest.mark.parametrize(
    ("objects", "reason", "words"),
    [
        ([issuer(), SIGNER], "CertificateNotReady", "no Secret yet"),
        ([], "IssuerNotFound", "Issuer ca does not exist"),
        ([BROKEN, SIGNER], "IssuerNotReady", "no key pair"),
        ([BROKEN, stored(CA | {"tls.key": ROOT["tls.key"]}, "ca")], "IssuerSecretInvalid", "not the key of tls.crt"),
        ([issuer(), stored(issue("old", ca=True, days=-1), "ca")], "IssuerExpired", "expired on"),
        ([issuer(), request()], "RequestNotApproved", "app/web-1"),
        ([issuer(), request(APPROVED)], "RequestPending", "No issuer has answered"),
        ([issuer(), request(said("Denied", "True", "Policy", "too long"))], "RequestDenied", "too long"),
        ([issuer(), request(said("InvalidRequest", "True", "", "bad CSR"))], "RequestInvalid", "bad CSR"),
        ([issuer(), request(APPROVED, said("Ready", "False", "Failed", "rate limit"))], "RequestFailed", "rate limit"),
        (
            [
                issuer(),
                request(APPROVED, PENDING),
                acme("Order", "order", "web-1", ""),
                acme("Challenge", "challenge", "order", "wrong status code 404"),
            ],
            "ChallengeUnfinished",
            "wrong status code 404",
        ),
    ],
)
def test_the_deepest_cause(objects, reason, words):
    [finding] = judged(WAITING, *objects).findings
    assert finding.reason == reason and words in finding.cause and finding.fix


def test_only_the_latest_request_counts():
    denied = request(said("Denied", "True"), name="web-9")
    for latest in (request(APPROVED, name="web-10"), request(APPROVED, name="web-2", made="2031-01-01T00:00:00Z")):
        assert verdicts(judged(WAITING, issuer(), denied, latest)) == [("critical", "RequestPending")]


def test_a_broken_issuer_is_a_warning_until_the_certificate_runs_out():
    [early], [late] = (judged(stored(), certificate(), BROKEN, day=day).findings for day in (0, 95))
    assert (early.severity, late.severity) == ("warning", "critical")
    assert early.reason == late.reason == "IssuerSecretMissing" and "app/web cannot be renewed" in early.cause
    assert "3% of its lifetime left" in late.trail[0]


@pytest.mark.parametrize(("minutes", "expected"), [(1, []), (60, [("warning", "RenewalOverdue")])])
def test_a_renewal_gets_some_minutes(minutes, expected):
    due = f"{datetime.now(UTC) - timedelta(minutes=minutes):%FT%TZ}"
    assert verdicts(judged(stored(), certificate(renewalTime=due), issuer(), SIGNER)) == expected


def test_a_condition_of_an_older_generation_counts_for_nothing():
    stale = certificate(said("Ready", "True", observedGeneration=0))
    assert verdicts(judged(stored(), stale, issuer(), SIGNER)) == [("warning", "CertificatePending")]


def test_an_issuer_that_now_has_another_ca():
    other = stored(issue("new", ca=True), "ca")
    assert verdicts(judged(stored(), certificate(), issuer(), other)) == [("warning", "SignerChanged")]


@pytest.mark.parametrize(("hidden", "reason"), [("Issuer", "CertificateNotReady"), ("Secret", "IssuerNotReady")])
def test_what_the_user_may_not_read_is_not_called_missing(hidden, reason):
    assert verdicts(judged(WAITING, BROKEN, hidden=[hidden])) == [("critical", reason)]
