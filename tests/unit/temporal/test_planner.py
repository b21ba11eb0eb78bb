"""Temporal's decisions, on a fake cluster."""

from datetime import timedelta
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certshift.certs.material import fingerprint, read_certificates
from certshift.errors import CertshiftError
from certshift.kube.objects import annotations_of, dig, encode_data, name_of
from certshift.kube.writes import Delete
from certshift.stack.load import build_stack
from certshift_lab.manifests import CERTIFICATE, DEPLOYMENT, SECRET, manifest
from certshift_lab.stand_ins.temporal import TEMPORAL_CLIENT, cluster_spec
from tests.support.fake_operators import FakeTemporal

ROOT = "flow-root-ca-certificate"
BOTH = {"internode": True, "frontend": True}
SHORT = {"rootCACertificate": "2h", "intermediateCAsCertificates": "1h30m"} | dict.fromkeys(
    ("internodeCertificate", "frontendCertificate", "clientCertificates"), "1h"
)


def plaintext(cluster=None, **entry):
    fake = FakeTemporal(**BOTH | {"allowDisruption": True} | entry)
    fake.start(cluster_spec(**cluster or {}))
    return fake


def secured(**entry):
    fake = plaintext(**entry)
    assert fake.up().step.reason == "MtlsOn"
    fake.up(allowDisruption=False)
    fake.cert_manager.issued.clear()
    return fake


def secrets(fake):
    return {name_of(each): each["data"] for each in fake.kube.list(*SECRET, "prod")}


def assert_held(fake, reason, words, **changes):
    step = fake.up(**changes).step
    assert (step.reason, fake.acts) == (reason, [])
    assert words in step.message


wishes = st.fixed_dictionaries(
    {
        "frontend": st.booleans(),
        "allowDisruption": st.booleans(),
        "generation": st.integers(1, 2),
        "intermediateGeneration": st.integers(1, 2),
    }
)


@settings(max_examples=8)
@given(st.lists(st.tuples(wishes, st.integers(3, 50)), min_size=1, max_size=3), st.booleans(), st.integers())
def test_no_pod_waits_no_root_moves_outside_a_window_and_every_history_can_be_finished(runs, begins_on, seed):
    fake, random, had_window = (secured if begins_on else plaintext)(frontend=False), Random(seed), False
    roots, mtls = fake.roots_in_use(), dig(fake.cluster, "spec", "mTLS", "internode")
    for wish, rounds_until_killed in runs:
        fake.begin(**wish)
        had_window |= wish["allowDisruption"]
        for _ in range(rounds_until_killed):
            fake.step(writes=1)
            random.choice((fake.operator, fake.cert_manager)).reconcile()
            assert had_window or (fake.roots_in_use(), dig(fake.cluster, "spec", "mTLS", "internode")) == (
                roots,
                mtls,
            )
    decision = fake.up(frontend=True, allowDisruption="for-the-last", generation=2, intermediateGeneration=2)
    assert (decision.step.reason, decision.probed) == ("MtlsOn", True)
    assert (fake.operator.pods.failed_mounts, fake.outdated_pods()) == (set(), [])
    assert fake.roots_in_use() == {fake.kube.secret("prod", ROOT)["tls.crt"]}
    assert not fake.roots_in_use() & roots
    assert (fake.up().report(), fake.acts) == (decision.report(), [])


@pytest.mark.parametrize(
    ("cluster", "clients"),
    [
        ({}, {"worker"}),
        ({"ui": {"enabled": True}, "admintools": {"enabled": True}}, {"worker", "ui", "admintools"}),
        ({"services": {"internalFrontend": {"enabled": True}}}, set()),
    ],
)
def test_exactly_the_secrets_in_use_are_seeded_and_the_operator_keeps_them(cluster, clients):
    fake = plaintext(cluster, extraDnsNames=["flow.example.com"])
    assert fake.up().step.reason == "MtlsOn"
    assert {name.split("-")[1] for name in secrets(fake) if "mtls" in name} == clients
    assert len(secrets(fake)) == len(fake.cert_manager.issued) == 5 + len(clients)
    assert all(name.startswith("certshift.") for name in fake.cert_manager.issued)
    assert fake.operator.pods.failed_mounts == set()


def test_cert_manager_has_a_second_to_see_the_secrets_before_the_operator_names_them():
    fake, written = plaintext(), {}
    fake.begin()
    while "TemporalCluster" not in written:
        fake.kube.now -= timedelta(seconds=1.9)  # Rounds as quick as real ones.
        before = len(fake.acts)
        assert fake.step().pending
        written |= {write.kind.name: fake.kube.now for _, write in fake.acts[before:] if not isinstance(write, Delete)}
        fake.cert_manager.reconcile()
    assert written["TemporalCluster"] - written["Secret"] >= timedelta(seconds=1)


def test_the_naive_order_makes_pods_wait():
    fake = plaintext()
    fake.patch(mTLS={"internode": {"enabled": True}})
    fake.idle()
    assert len({pod for pod, _ in fake.operator.pods.failed_mounts}) == 4


def test_short_lifetimes_are_accepted_and_written_as_go_does():
    fake = plaintext(certificatesDuration=SHORT, renewBefore="55m")
    assert_held(fake, "RefreshTooSlow", "set refreshInterval well below 55m")
    decision = fake.up(refreshInterval="5m")
    assert (decision.step.reason, fake.cluster["spec"]["mTLS"]["renewBefore"]) == ("MtlsOn", "55m0s")
    assert ("new key" in decision.warnings[0], "refreshInterval" in str(decision.warnings)) == (True, False)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (BOTH | {"renewBefore": "720h"}, "expired CA certificate"),
        ({"frontend": True}, "turn internode mTLS on too"),
        ({}, "say `internode: true`"),
        ({"internode": True, "clients": {"billing": None}}, "need `frontend: true`"),
        (BOTH | {"clients": {"worker": None}}, "rename it"),
        (BOTH | {"clients": {"c" * 46: None}}, "45 characters fit"),
        (BOTH | {"spec": {"mTLS": {}}}, "move its settings"),
    ],
)
def test_a_wrong_entry_is_an_error_with_its_place(entry, words):
    with pytest.raises(CertshiftError, match=r"temporal\.flow") as error:
        build_stack({"temporal": {"flow": {"namespace": "prod", **entry}}}, Path())
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("cluster", "entry", "reason", "words"),
    [
        ({}, {"allowDisruption": False}, "DisruptionNotAllowed", "until each caller has switched"),
        ({"mTLS": {"provider": "istio"}}, {}, "OtherProvider", "istio"),
        ({"mTLS": {"renewBefore": "720h"}}, {}, "RenewalOverlap", "already has"),
        ({}, {"name": "other"}, "ClusterNotFound", "prod/other"),
        ({}, {"spec": cluster_spec()}, "NameTaken", "leave out spec"),
    ],
)
def test_what_can_be_known_is_held_before_any_write(cluster, entry, reason, words):
    assert_held(plaintext(cluster, **entry), reason, words)


def test_a_strangers_secret_or_certificate_under_the_operators_name_is_never_overwritten():
    fake = plaintext()
    fake.kube.create(manifest(*SECRET, "prod", ROOT, data=encode_data(fake.kube.certify({"commonName": "mine"}))))
    assert_held(fake, "SecretInTheWay", "its names are not")
    fake.kube.create(manifest(*CERTIFICATE, "prod", "rival", spec={"secretName": ROOT}))
    assert_held(fake, "SecretInTheWay", "Certificate prod/rival")


def test_a_client_name_that_another_namespace_has_is_refused():
    fake = plaintext(clients={"billing": {"namespace": "apps"}})
    reference = {"clusterRef": {"name": "flow", "namespace": "prod"}}
    fake.kube.create(manifest(*TEMPORAL_CLIENT, "other", "billing", spec=reference))
    assert_held(fake, "ClientNameTaken", "share one certificate")


def test_turning_off_needs_the_same_consent_and_turning_on_again_keeps_the_root():
    fake = secured()
    before = secrets(fake)
    assert_held(fake, "DisruptionNotAllowed", "turn off internode and frontend", internode=False, frontend=False)
    assert (fake.up(allowDisruption=True).step.reason, fake.roots_in_use()) == ("MtlsOff", set())
    assert (fake.up(**BOTH, allowDisruption="for-on-again").step.reason, secrets(fake)) == ("MtlsOn", before)


def test_a_new_root_is_issued_from_the_top_down_and_the_restart_comes_last():
    fake = secured(clients={"billing": {"namespace": "apps"}})
    assert_held(fake, "RootChangeNeedsWindow", "generation was raised", generation=2)
    assert fake.up(allowDisruption=True).step.reason == "MtlsOn"
    tiers = [0 if "root" in name else 1 if "intermediate" in name else 2 for name in fake.cert_manager.issued]
    assert tiers == [0, 1, 1, 2, 2, 2, 2]
    assert [reason for reason, _ in fake.acts][-4:] == ["Reissuing", "Restarting", "Reissued", "NotingConsent"]
    assert {fake.kube.secret("apps", "flow-billing-mtls-certificate")["ca.crt"]} == fake.roots_in_use()
    assert_held(fake, "GenerationLowered", "generation: 2", generation=1)


def test_a_window_that_closes_stops_a_change_of_root_only_while_no_pods_trust_has_moved():
    fake = secured()
    fake.up(generation=2, allowDisruption=True, rounds=2)
    assert fake.cert_manager.issued == [ROOT]
    fake.up(allowDisruption=False)
    assert_held(fake, "RootChangeNeedsWindow", "was begun")
    fake.up(allowDisruption=True, rounds=1)
    assert (fake.up(allowDisruption=False).step.reason, fake.outdated_pods()) == ("MtlsOn", [])


def test_a_lifetime_that_would_replace_the_root_needs_a_window():
    fake, longer = secured(), {"rootCACertificate": "100000h"}
    assert_held(fake, "RootChangeNeedsWindow", "rootCACertificate", certificatesDuration=longer)
    assert (fake.up(allowDisruption=True).step.reason, fake.outdated_pods()) == ("MtlsOn", [])
    assert fake.cert_manager.issued.count(ROOT) == 1


def test_a_leaf_that_another_ca_signed_is_replaced_although_it_is_ready():
    fake, name = secured(), "flow-frontend-certificate"
    foreign = fake.kube.certify(fake.kube.get(*CERTIFICATE, "prod", name)["spec"])
    fake.kube.patch(*SECRET, "prod", name, {"data": encode_data(foreign)})
    expiry = read_certificates(foreign["tls.crt"])[0].not_valid_after_utc
    fake.kube.patch(*CERTIFICATE, "prod", name, {"status": {"notAfter": f"{expiry:%FT%TZ}"}})
    assert (fake.up().step.reason, fake.cert_manager.issued) == ("MtlsOn", [name])


def test_the_roots_own_renewal_is_announced_a_year_ahead():
    fake = secured()
    assert fake.up().warnings == []
    renewal = fake.kube.now + timedelta(days=300)
    fake.kube.patch(*CERTIFICATE, "prod", ROOT, {"status": {"renewalTime": f"{renewal:%FT%TZ}"}})
    assert f"new key on {renewal:%F}" in fake.up().warnings[0]


def test_ready_is_not_believed_while_the_ui_has_not_rolled():
    fake = secured(cluster={"ui": {"enabled": True}})
    stuck = {"availableReplicas": 0, "conditions": [{"reason": "ProgressDeadlineExceeded"}]}
    fake.kube.patch(*DEPLOYMENT, "prod", "flow-ui", {"status": stuck})
    assert_held(fake, "RolloutStuck", "Deployment prod/flow-ui")


def test_only_a_reply_and_a_refusal_count_as_probed():
    fake = secured()
    fake.demands_certificate = False
    assert fake.up(rounds=4).step.reason == "StillAccepted"
    fake.reachable = False
    report = fake.up().report()
    assert (report["state"], report["probed"], "no port forward" in report["message"]) == ("ready", False, True)


def test_an_unlisted_client_is_kept_until_its_deletion_is_allowed():
    fake = secured(clients={"billing": None})
    assert "no longer listed" in fake.up(clients={}).warnings[0]
    fake.config["allowDelete"] = ["flow"]
    assert (fake.up().warnings, fake.kube.list(*TEMPORAL_CLIENT)) == ([], [])


def test_removal_leaves_mtls_on_and_clears_up_after_a_killed_switch():
    fake = secured()
    fake.config["allowDelete"] = ["flow"]
    assert (fake.up(removing=True).step.reason, fake.acts) == ("Removed", [])

    fake = plaintext()
    fake.config["allowDelete"] = ["flow"]
    fake.up(rounds=6)
    assert ROOT in secrets(fake)
    assert (fake.up(removing=True).step.reason, secrets(fake), fake.kube.list(*CERTIFICATE)) == ("Removed", {}, [])


class TestVersion1Records:
    """Clusters carry these texts. Add to this class, and change nothing in it."""

    def test_what_is_written(self):
        fake = FakeTemporal(internode=True, allowDisruption=True, spec={"numHistoryShards": 1})
        fake.up()
        assert annotations_of(fake.cluster) == {
            "certshift.io/applied-spec": '{"version":1,"spec":{"numHistoryShards":1}}'
        }
        middle = fake.kube.secret("prod", "flow-internode-intermediate-ca-certificate")["tls.crt"]
        fake.up(intermediateGeneration=2, rounds=1)
        assert annotations_of(fake.kube.get(*SECRET, "prod", ROOT))["certshift.io/temporal-ca"] == (
            '{"version":1,"generation":1,"intermediateGeneration":2,'
            f'"retired":["{fingerprint(read_certificates(middle)[0])}"],"changesRoot":false}}'
        )

    def test_a_rotation_that_version_1_began_is_finished(self):
        fake = secured()
        text = '{"version":1,"generation":4,"intermediateGeneration":3,"retired":["ab","cd"],"changesRoot":true}'
        fake.kube.patch(*SECRET, "prod", ROOT, {"metadata": {"annotations": {"certshift.io/temporal-ca": text}}})
        assert fake.up(generation=4, intermediateGeneration=3).step.reason == "MtlsOn"
        assert annotations_of(fake.cluster) == {"certshift.io/restarted-for": "956a04a7ea"}

    def test_a_later_version_is_refused(self):
        fake, marks = secured(), {"certshift.io/temporal-ca": '{"version":2}'}
        fake.kube.patch(*SECRET, "prod", ROOT, {"metadata": {"annotations": marks}})
        with pytest.raises(CertshiftError, match="newer certshift"):
            fake.up()
